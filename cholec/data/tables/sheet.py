"""One video's rows under their header, from whatever file holds them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cholec.data.forms import Column, TableForm
from cholec.data.names import video_in_cell
from cholec.data.procedure import plain
from cholec.data.tables import headers
from cholec.data.tables.grid import Grid
from cholec.data.tables.json_file import read_json
from cholec.data.tables.text_file import read_text_table
from cholec.data.tables.workbook import read_workbook
from cholec.errors import InputError, suggestion

PICTURE_NAME = re.compile(r".*?(\d+)\D*\.(?:png|jpe?g)\s*", re.IGNORECASE)
_NUMBER = re.compile(r"\s*[-+]?\.?\d[\d.,:' \xa0\u202f]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_TABLE_OF_ALL = re.compile(  # names of files that do not name a video
    r"(all|train|val|test|gt|ground|truth|data|phases?|tools?|annotations?|labels?|segments?|predictions?|results?)+"
)
_HEADER_SEARCH_ROWS = 50
_SAMPLED_CELLS = 200


def is_number(cell: str) -> bool:
    """Return whether `cell` looks like a number, a time or the name of a numbered picture."""
    return bool(_NUMBER.fullmatch(cell[:60]) or PICTURE_NAME.fullmatch(cell[-60:]))


@dataclass(frozen=True)
class Sheet:
    """A table's columns as text. Columns are known by their index, and keep their places in the file."""

    path: Path
    header: tuple[str, ...]  # a name for each column, which is empty where it has none
    columns: list[Sequence[str]]
    lines: np.ndarray  # each row's line in the file
    video: str | None  # None where the file's name gives the video
    chosen: dict[str, str]  # the worksheet or JSON field, where the file has others

    def place(self, row: int) -> str:
        """Return where the user finds `row`."""
        return f"{'record' if self.path.suffix.lower() == '.json' else 'line'} {self.lines[row]}"

    def error(self, row: int, message: str) -> InputError:
        """Return the refusal of `row`, which `message` explains."""
        return InputError(f"{self.path}, {self.place(row)}: {message}")

    def name(self, column: int) -> str:
        """Return the name of `column`, without its letter case and punctuation."""
        return plain(self.header[column])

    def reference(self, column: int) -> Column:
        """Return how a user refers to `column`: by its name if no other has it, or else by its place."""
        names = list(map(plain, self.header))
        return self.header[column] if names[column] and names.count(names[column]) == 1 else column + 1

    def find(self, reference: Column) -> int:
        """Return the column that a user's `reference` means."""
        if isinstance(reference, int):
            if not 0 < abs(reference) <= len(self.columns):
                raise InputError(f"{self.path}: has no column {reference}. Its {len(self.columns)} count from 1.")
            return reference - 1 if reference > 0 else len(self.columns) + reference
        found = [column for column in range(len(self.columns)) if self.name(column) == plain(reference)]
        if len(found) != 1:
            hint = "Give its place, from 1." if found or not any(self.header) else suggestion(reference, self.header)
            raise InputError(f"{self.path}: has {len(found) or 'no'} columns named '{reference}'. {hint}")
        return found[0]

    def sample(self, column: int) -> list[str]:
        """Return some cells from all over `column`, without the empty ones."""
        cells = self.columns[column]
        return [cell.strip() for cell in cells[:: 1 + len(cells) // _SAMPLED_CELLS] if cell.strip()]

    def examples(self, column: int) -> str:
        """Return a few cells of `column`, to quote in a question."""
        return f"{', '.join(list(dict.fromkeys(self.sample(column)))[:3])!r:.80}"

    def is_numeric(self, column: int) -> bool:
        """Return whether at least half of `column` is numbers or times, so that a bad cell does not hide its role."""
        cells = self.sample(column)
        return bool(cells) and 2 * sum(map(is_number, cells)) >= len(cells)

    def only(self, rows: Sequence[int]) -> "Sheet":
        """Return the sheet with just these `rows`."""
        columns: list[Sequence[str]] = [[cells[row] for row in rows] for cells in self.columns]
        return replace(self, columns=columns, lines=self.lines[list(rows)])


def _find_header(grid: Grid, labels: Collection[str], names: Collection[str]) -> tuple[tuple[str, ...], int]:
    """Return the header, if there is one, and the first row of data. Anything above them is a title."""
    top = list(zip(*(cells[:_HEADER_SEARCH_ROWS] for cells in grid.columns), strict=True))
    last_numbers = [is_number(cells[-1]) for cells in grid.columns]

    def is_data(row: Sequence[str]) -> bool:
        numbers = list(map(is_number, row))
        return numbers[0] or any(plain(cell) in labels for cell in row) or (any(numbers) and numbers == last_numbers)

    def spans_columns(row: Sequence[str]) -> bool:
        filled = sum(bool(cell.strip()) for cell in row)
        return not any(map(is_number, row)) and (filled > 1 or not row[0].strip() or len(row) == 1)

    def is_header(row: Sequence[str]) -> bool:
        named = any(plain(cell) in names or headers.is_column_name(cell) for cell in row)
        return named and spans_columns(row) and not all(plain(cell) in labels for cell in row if cell.strip())

    first_data = next((index for index, row in enumerate(top) if is_data(row) and not is_header(row)), len(top))
    found = [index for index, row in enumerate(top) if is_header(row)]
    if len(grid.columns) == 1:  # each line is a label, and one that was taken for a title would shift the rest
        return (top[0], 1) if 0 in found else ((), 0)
    if found:
        above_data = [index for index in found if index < first_data]
        index = max(above_data, key=lambda row: (sum(map(bool, top[row])), row)) if above_data else found[0]
        if grid.spaced and above_data:  # a title has more words than the header has
            index = above_data[-1]
        return top[index], index + 1
    if first_data and spans_columns(top[first_data - 1]) and not grid.spaced:
        return top[first_data - 1], first_data
    return (), first_data


def _joined(columns: Sequence[Sequence[str]]) -> list[str]:
    return [" ".join(words).strip() for words in zip(*columns, strict=True)]


def _is_one_label(words: Sequence[str], labels: Collection[str]) -> bool:
    """Whether a line that was split at spaces is only a label, such as `Step 2`, with no frame number."""
    has_letters = any(word and not is_number(word) for word in words)
    return has_letters and (plain("".join(words)) in labels or not any(map(is_number, words)))


def _rejoin_names(sheet: Sheet, labels: Collection[str]) -> Sheet:
    """Where spaces separate the columns, the last column may be a name of several words."""
    width = len(sheet.columns)
    first_text = next((column for column in range(width) if not sheet.is_numeric(column)), width)
    first = sum(map(bool, sheet.header)) - 1 if any(sheet.header) else first_text
    if first >= width - 1:
        return sheet
    joined = _joined(sheet.columns[first:])
    if all(sheet.columns[-1]) and plain(joined[0]) not in labels:
        return sheet
    return replace(sheet, header=sheet.header[: first + 1], columns=[*sheet.columns[:first], joined])


def _sheet(path: Path, grid: Grid, labels: Collection[str], names: Collection[str]) -> Sheet:
    if grid.spaced and _is_one_label([cells[-1] for cells in grid.columns], labels):
        grid = Grid([_joined(grid.columns)], grid.lines)
    header, first = (grid.header, 0) if grid.header or not grid.columns else _find_header(grid, labels, names)
    if first >= len(grid.lines):
        raise InputError(f"{path}: found no rows of labels.")
    if grid.spaced and header[:1] == ("#",):  # as numpy writes it
        header = header[1:]
    columns = [cells[first:] for cells in grid.columns]
    padded = [name.strip() for name in header] + [""] * (len(columns) - len(header))
    while len(columns) > 1 and not padded[-1] and not any(map(str.strip, columns[-1])):
        del columns[-1], padded[-1]
    sheet = Sheet(
        path, tuple(padded), columns, grid.lines[first:], grid.video and video_in_cell(grid.video), grid.chosen
    )
    return _rejoin_names(sheet, labels) if grid.spaced else sheet


def _filtered(sheet: Sheet, form: TableForm) -> Sheet:
    for reference, value in form.where.items():
        cells = sheet.columns[sheet.find(reference)]
        rows = [row for row, cell in enumerate(cells) if plain(cell) == plain(value)]
        if not rows:
            raise InputError(f"{sheet.path}: no row has '{value}' under {reference}. {suggestion(value, set(cells))}")
        sheet = sheet.only(rows)
    return sheet


def _pictures_of_several_videos(cells: Sequence[str]) -> bool:
    """Whether `cells` name pictures, and different ones have the same number."""
    if not PICTURE_NAME.fullmatch(cells[0][-60:]):
        return False
    pictures = [found for found in (PICTURE_NAME.fullmatch(cell[-60:]) for cell in set(cells)) if found]
    return 1 < len({picture[1] for picture in pictures}) < len(pictures)


def _video_column(sheet: Sheet, form: TableForm) -> int | None:
    """The column that divides the rows among videos. One that repeats a single name leaves that to the file's name."""
    if form.video is not None:
        return sheet.find(form.video)
    for column, cells in enumerate(sheet.columns):
        if not headers.VIDEO.fullmatch(sheet.name(column)) or PICTURE_NAME.fullmatch(cells[0][-60:]):
            continue
        videos = {cell.strip() for cell in set(cells)} - {""}
        if 1 < len(videos) < len(cells) or (videos and _TABLE_OF_ALL.fullmatch(plain(sheet.path.stem))):
            return column
    return next((column for column, cells in enumerate(sheet.columns) if _pictures_of_several_videos(cells)), None)


def _video_names(cells: Collection[str]) -> dict[str, str]:
    """The video in each of `cells`: its file's name without a picture's number, or its folder's if all are alike."""
    names = {}
    for cell in cells:
        name = video_in_cell(cell)
        picture = PICTURE_NAME.fullmatch(name[:255])
        names[cell] = name[: picture.start(1)].rstrip("-_ .") if picture else name
    if len(set(names.values())) > 1:
        return names
    folders = {cell: video_in_cell(re.sub(r"[/\\]?[^/\\]*$", "", cell[-255:], count=1)) for cell in cells}
    return folders if len(set(folders.values())) > 1 else names


def _by_video(sheet: Sheet, form: TableForm) -> list[Sheet]:
    column = _video_column(sheet, form)
    if column is None:
        return [sheet]
    names = _video_names(set(sheet.columns[column]))
    rows = defaultdict(list)
    for row, cell in enumerate(sheet.columns[column]):
        if not names[cell]:
            raise sheet.error(row, f"names no video under {sheet.reference(column)}. Every row needs one.")
        rows[names[cell]].append(row)
    return [replace(sheet.only(own), video=video) for video, own in rows.items()]


def _grids(path: Path, form: TableForm) -> list[Grid]:
    if path.suffix.lower() == ".xlsx":
        return read_workbook(path, form)
    if path.suffix.lower() == ".json":
        return read_json(path, form)
    return [read_text_table(path)]


def read_sheets(path: Path, form: TableForm, labels: Collection[str] = (), names: Collection[str] = ()) -> list[Sheet]:
    """Read a text table, workbook or JSON file, and return a sheet for each video that it holds.

    Args:
        path: The file.
        form: What the user stated about it.
        labels: The values that are expected in its cells, which tell data from a title.
        names: Column names that are expected besides the usual ones, which tell the header from a title.
    """
    stated = [value for value in dict(form).values() if isinstance(value, str)]
    known_labels, known_names = set(map(plain, labels)), set(map(plain, [*names, *stated])) - {""}
    sheets = []
    for grid in _grids(path, form):
        sheet = _sheet(path, grid, known_labels, known_names)
        sheets += _by_video(_filtered(sheet, form), form)
    if not sheets:
        raise InputError(f"{path}: found no rows of labels.")
    return sheets
