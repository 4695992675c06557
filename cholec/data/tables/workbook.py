"""The cells of an .xlsx workbook."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from cholec.data.forms import EACH_IS_A_VIDEO, TableForm
from cholec.data.tables.grid import MAX_BYTES, MAX_COLUMNS, Grid, grid_of
from cholec.errors import InputError, suggestion
from cholec.files.reading import read_bytes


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


def read_workbook(path: Path, form: TableForm) -> list[Grid]:
    """Return the cells of the workbook at `path`: one worksheet, or all if `form` says that each is a video."""
    grids = {name: grid_of(path, rows) for name, rows in _worksheets(path).items()}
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
