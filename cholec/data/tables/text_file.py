"""The cells of a text table, whichever separator it uses."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, repeat
from pathlib import Path

import numpy as np

from cholec.data.tables.grid import MAX_BYTES, MAX_COLUMNS, Grid, grid_of
from cholec.errors import InputError
from cholec.files.reading import read_text

_MS_TCN_TITLE = "### Frame level recognition"  # above its predictions, which are all on one line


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


def read_text_table(path: Path) -> Grid:
    """Return the cells of the text file at `path`."""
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
        grid = grid_of(path, _csv_rows(path, lines, separator))
    else:  # Cholec80 has millions of rows, and this is several times as fast as the csv module
        width, cells = widths.pop(), separator.join(rows).split(separator)
        grid = Grid([cells[column::width] for column in range(width)], np.flatnonzero(filled) + 1)
    return replace(grid, spaced=separator == " ")
