"""The cells of a text table, a workbook or a JSON file, before anything is known of what they mean."""

import csv
import datetime
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, repeat, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from cholec.data.forms import EACH_IS_A_VIDEO, TableForm
from cholec.data.procedure import plain
from cholec.data.tables.headers import RATE, UNIT
from cholec.errors import InputError, suggestion
from cholec.files.reading import read_bytes, read_text

MAX_BYTES = 200_000_000
MAX_COLUMNS = 200
_MS_TCN_TITLE = "### Frame level recognition"  # above its predictions, which are all on one line
_ABOUT_ALL_ROWS = re.compile(f"{RATE.pattern}|{UNIT.pattern}")  # JSON fields that become columns of its records
_WHOLE_FILE = "."
WHAT_TO_EXPORT = (
    "Export its segments as a table (.csv or .xlsx) with a row for each, under Start (s), End (s) and Phase, "
    "or under StartFrame, EndFrame and Phase."
)


@dataclass(frozen=True)
class Grid:
    """Cells as text, column by column, without empty rows."""

    columns: list[Sequence[str]]
    lines: np.ndarray  # each row's line in the file, or its place in a JSON list
    header: tuple[str, ...] = ()  # JSON's field names; other formats still have their header among the rows
    spaced: bool = False  # cells were split at spaces, so one name may fill several
    video: str | None = None  # where a worksheet or a JSON field is named after its video
    chosen: dict[str, str] = field(default_factory=dict)  # the worksheet or JSON field, where the file has others


def _grid(path: Path, rows: dict[int, list[str]]) -> Grid:
    """`rows` are keyed by their lines."""
    filled = {line: row for line, row in rows.items() if "".join(row).strip()}
    if max(map(len, filled.values()), default=0) > MAX_COLUMNS:
        raise InputError(f"{path}: has more than the limit of {MAX_COLUMNS} columns.")
    return Grid(list(zip_longest(*filled.values(), fillvalue="")), np.array(list(filled)))


def _separator(lines: list[str]) -> str:
    """The one that most of the last rows use, since a title may hold any."""
    last_rows = [line for line in lines[-1000:] if re.search(r"\d", line)][-20:]
    for mark in "\t;,|":
        if 2 * sum(mark in line for line in last_rows) > len(last_rows):
            return mark
    return " "


def _continued_lines(row: list[str]) -> Iterator[str]:
    for cell in row:
        yield from cell.splitlines()[1:]


def _csv_rows(path: Path, lines: list[str], separator: str) -> dict[int, list[str]]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, first = {}, 1
    try:
        for row in reader:
            # A quoted cell may hold line breaks, but one that holds whole rows has lost its closing quote.
            for line in _continued_lines(row) if reader.line_num > first else ():
                if re.search(r"\d", line) and line.count(separator) >= max(1, len(row) - 2):
                    raise csv.Error("it runs on into the next row")
            rows[first] = row
            first = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {first}: not a row of a table ({error}). Look for an unclosed quote.") from None
    return rows


def _text_grid(path: Path) -> Grid:
    text = read_text(path, MAX_BYTES)
    lines = text.splitlines()
    if text.startswith(_MS_TCN_TITLE):
        lines = " ".join(lines[1:]).split()
    separator = _separator(lines)
    if separator == " ":
        lines = [" ".join(line.split()).replace(" (", "(").replace(" [", "[") for line in lines]
    filled = list(map(bool, map(str.strip, lines, repeat(separator + " \t"))))
    rows = list(compress(lines, filled))
    widths = {count + 1 for count in set(map(str.count, rows, repeat(separator)))}
    if '"' in text or len(widths) != 1 or max(widths) > MAX_COLUMNS:
        grid = _grid(path, _csv_rows(path, lines, separator))
    else:  # Cholec80 has millions of rows, and this is several times as fast as the csv module
        width, cells = widths.pop(), separator.join(rows).split(separator)
        grid = Grid([cells[column::width] for column in range(width)], np.flatnonzero(filled) + 1)
    return replace(grid, spaced=separator == " ")


def _as_shown(cell: Any) -> str:
    """A worksheet's cell as text. A time keeps only the parts that Excel shows, since it stores 5:10 as 5:10:00."""
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if not isinstance(value, datetime.timedelta):
        return "" if value is None else str(value)
    minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
    hours_and_minutes = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    if seconds or "s" in cell.number_format.lower():
        return f"{hours_and_minutes}:{seconds:09.6f}".rstrip("0").rstrip(".")
    return hours_and_minutes


def _shown_row(cells: Sequence[Any]) -> list[str]:
    """Cells that are only styled do not count towards the limit of columns."""
    row = list(map(_as_shown, cells[: MAX_COLUMNS + 1]))
    while row and not row[-1]:
        row.pop()
    return row


def _holds_numbers(grid: Grid) -> bool:
    """Whether it has several numbers or times, as a worksheet of notes has not."""
    return sum(cell[:1].isdigit() for cell in chain.from_iterable(grid.columns)) > 1


def _worksheets(path: Path) -> dict[str, dict[int, list[str]]]:
    import openpyxl

    content = io.BytesIO(read_bytes(path, MAX_BYTES))
    sheets = {}
    try:
        if sum(entry.file_size for entry in zipfile.ZipFile(content).infolist()) > MAX_BYTES:
            raise ValueError(f"unpacked, it is past the limit of {MAX_BYTES:,} bytes")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs write a wrong size, which would cut the rows short
                sheets[sheet.title] = dict(enumerate(map(_shown_row, sheet.iter_rows()), 1))
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{path}: not a readable .xlsx workbook ({error}).") from None
    return sheets


def _workbook_grids(path: Path, form: TableForm) -> list[Grid]:
    grids = {name: _grid(path, rows) for name, rows in _worksheets(path).items()}
    if len(grids) > 1 and form.sheet != EACH_IS_A_VIDEO:
        grids = {name: replace(grid, chosen={"sheet": name}) for name, grid in grids.items()}
    if form.sheet not in (None, EACH_IS_A_VIDEO):
        if form.sheet not in grids:
            raise InputError(f"{path}: has no worksheet '{form.sheet}'. {suggestion(form.sheet, grids)}")
        return [grids[form.sheet]]
    filled = {name: grid for name, grid in grids.items() if grid.columns}
    if form.sheet == EACH_IS_A_VIDEO:
        return [replace(grid, video=name) for name, grid in filled.items()]
    filled = {name: grid for name, grid in filled.items() if _holds_numbers(grid)} or filled
    if len(filled) > 1:
        choices = {form.line(sheet=name): "this one holds the labels" for name in list(filled)[:5]}
        choices[form.line(sheet=EACH_IS_A_VIDEO)] = "each is a video, and named after it"
        raise form.ask(f"{path}: has {len(filled)} worksheets.", choices)
    return list(filled.values())


def _fields(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Flatten a record. Nested names are joined by dots, and a list's entries are named by their place from 1."""
    if not isinstance(value, dict | list):
        yield name or "value", "" if value is None else str(value)
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
        yield from _fields(inner, f"{name}.{key}" if name else str(key))


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _records_grid(path: Path, records: Any, shared: dict[str, str]) -> Grid:
    """A list has a row in each entry. A mapping has one or several, and its keys become the column `key`."""
    rows: list[dict[str, str]] = []
    if isinstance(records, dict):
        for key, entry in records.items():
            for record in entry if _holds_records(entry) else [entry]:
                rows.append({**shared, "key": key, **dict(_fields(record))})
    elif isinstance(records, list):
        rows = [shared | dict(_fields(record)) for record in records]
    header = tuple({name: None for row in rows for name in row})
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path}: its records have more than the limit of {MAX_COLUMNS} fields.")
    columns: list[Sequence[str]] = [[row.get(name, "") for row in rows] for name in header]
    return Grid(columns, np.arange(len(rows)) + 1, header)


def _field_of_records(path: Path, document: dict[str, Any], form: TableForm) -> str | None:
    nested = [key for key, value in document.items() if value and isinstance(value, dict | list)]
    lists = [key for key in nested if _holds_records(document[key])]
    likeliest = [key for key in nested if key.casefold() in ("phase", "phases")] or lists or nested
    if len(likeliest) > 1:
        choices = {form.line(records=key): "this field holds the labels" for key in likeliest[:5]}
        choices[form.line(records=EACH_IS_A_VIDEO)] = "each field is a video, and named after it"
        choices[form.line(records=_WHOLE_FILE)] = "each field is a phase or a frame, and named after it"
        raise form.ask(f"{path}: several of its fields could hold the labels.", choices)
    return likeliest[0] if likeliest else None


def _json_grids(path: Path, form: TableForm) -> list[Grid]:
    text = read_text(path, MAX_BYTES)
    if re.search(r'"timelinelabels"|"from_name"', text):
        raise InputError(f"{path}: Label Studio's own format is not read. {WHAT_TO_EXPORT}")
    try:
        document = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from None
    if not isinstance(document, dict):
        return [_records_grid(path, document, {})]
    shared = {key: str(value) for key, value in document.items() if _ABOUT_ALL_ROWS.fullmatch(plain(key))}
    name = form.records or _field_of_records(path, document, form)
    if name is None or name == _WHOLE_FILE:
        return [_records_grid(path, document, shared)]
    if name == EACH_IS_A_VIDEO:
        videos = {key: value for key, value in document.items() if isinstance(value, dict | list)}
        return [replace(_records_grid(path, records, shared), video=key) for key, records in videos.items()]
    for key in [name] if name in document else name.split("."):
        if not isinstance(document, dict) or key not in document:
            raise InputError(f"{path}: has no field '{name}'.")
        document = document[key]
    return [replace(_records_grid(path, document, shared), chosen={"records": name})]


def read_grids(path: Path, form: TableForm) -> list[Grid]:
    """Return the cells at `path`: one grid, or one for each video where `form` says that the file is so divided."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return _workbook_grids(path, form)
    if suffix != ".json":
        return [_text_grid(path)]
    try:
        return _json_grids(path, form)
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply.") from None
