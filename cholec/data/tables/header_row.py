"""Telling a table's header from a title above it, and from its first row of data."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from cholec.data.names import video_in_cell
from cholec.data.procedure import plain
from cholec.data.tables import headers
from cholec.data.tables.grid import Grid
from cholec.data.tables.sheet import Sheet, is_number
from cholec.errors import InputError

_HEADER_SEARCH_ROWS = 50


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


def sheet_of(path: Path, grid: Grid, labels: Collection[str], names: Collection[str]) -> Sheet:
    """Return a file's rows under their header, without any title.

    Args:
        path: The file.
        grid: Its cells.
        labels: The values that mark a row as data, without their letter case and punctuation.
        names: Column names, written likewise, that mark a row as the header besides the usual ones.
    """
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
