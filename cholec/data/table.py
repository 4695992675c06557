"""Annotation and prediction files as columns of text, however they were saved."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from operator import itemgetter
from pathlib import Path

import numpy as np

from cholec.data.procedure import plain
from cholec.errors import InputError
from cholec.files.reading import read_text

MAX_BYTES = 200_000_000
MAX_COLUMNS = 200
MAX_POSITION = 100_000_000
POSITION_HEADER = re.compile(r"(start|begin|from|end|stop|to)?(frame|time|sec)\w{0,9}|start\w{0,9}|begin|from")
_NUMBER_FIRST = re.compile(r"""[\s"']*\d[\d.:]*["']?([\s,;|]|$)""")
_UNIT = re.compile(r" ?[(\[]s[)\]]|_s\b")  # as in "Start (s)"
_HEADER_SEARCH_LINES = 50


@dataclass(frozen=True)
class Table:
    path: Path
    header: tuple[str, ...]  # plain names, one a column; empty where the file has none
    columns: list[Sequence[str]]
    lines: np.ndarray  # each row's line in the file
    spaced: bool  # cells were split at spaces, so a name may span several columns

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {message}")

    def find(self, pattern: str | re.Pattern[str]) -> int | None:
        """The first column whose name matches."""
        return next((i for i, name in enumerate(self.header) if re.fullmatch(pattern, name)), None)

    def numbers(self, column: int) -> np.ndarray:
        """A column of frame numbers or times. `h:m:s` and `m:s` become seconds."""
        cells = self.columns[column]
        try:
            values = np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            values = np.array([_clock_seconds(cell) for cell in cells])
        for row in np.flatnonzero(~((values >= 0) & (values <= MAX_POSITION)))[:1]:
            raise self.error(row, f"'{cells[row][:40]}' is not a plain number or time from 0 to {MAX_POSITION}.")
        return values


def _clock_seconds(cell: str) -> float:
    cell = re.sub(r"(?<=\d)\s(?=\d{3})", "", cell)  # "1 500"
    cell = re.sub(r"^(\s*[\d:]+),(\d{1,2})\s*$", r"\1.\2", cell)  # "1,500" could be either, and is refused
    try:
        return sum(float(part) * 60**power for power, part in enumerate(reversed(cell.split(":"))))
    except ValueError:
        return np.nan


def read_table(path: Path, column_names: Collection[str] = ()) -> Table:
    """Title rows and empty rows are dropped; the separator is the one that the last data rows use."""
    lines = read_text(path, MAX_BYTES).splitlines()
    tail = [line for line in lines[-1000:] if re.search(r"\d", line)][-20:]
    separator = next((mark for mark in "\t;,|" if 2 * sum(mark in line for line in tail) > len(tail)), " ")
    filler = separator + " \t\"'"
    numbers = np.arange(1, len(lines) + 1)
    if not all(kept := list(map(str.strip, lines, repeat(filler)))):
        lines, numbers = list(compress(lines, kept)), numbers[list(map(bool, kept))]
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]

    def split(chosen: list[str]) -> list[list[str]]:
        try:
            return list(csv.reader(chosen, delimiter=separator, skipinitialspace=True, strict=False))
        except csv.Error as error:
            raise InputError(f"{path}: not a table ({error}). Look for an unclosed quote.") from None

    top = [
        tuple(map(plain, split([_UNIT.sub("sec", line.removeprefix("# "))])[0]))
        for line in lines[:_HEADER_SEARCH_LINES]
    ]
    headers = [
        i
        for i, names in enumerate(top)
        if len(names) > 1
        and any(name in column_names or POSITION_HEADER.fullmatch(name) for name in names)
        and not any(map(str.isdigit, names))
        and (sum(map(bool, names)) > 1 or not names[0])
    ]
    first_number = next((i for i, line in enumerate(lines[: len(top)]) if _NUMBER_FIRST.match(line)), len(lines))
    headers = [i for i in headers if i < first_number] or headers[:1]
    start = headers[-1] + 1 if headers else first_number
    header = top[start - 1] if headers else ()
    rows = split(lines[start:])
    if len(rows) != len(lines) - start:
        raise InputError(f"{path}: a quote is not closed on its line.")
    widths = set(map(len, rows))
    if not 2 <= (width := max(widths, default=0)) <= MAX_COLUMNS:
        raise InputError(f"{path}: found no rows of a frame number and up to {MAX_COLUMNS - 1} labels.")
    if len(widths) > 1:
        rows = [row + [""] * (width - len(row)) for row in rows]
    columns: list[Sequence[str]] = [list(map(itemgetter(i), rows)) for i in range(width)]
    columns += [[""] * len(rows)] * (len(header) - len(columns))
    used = [i for i, column in enumerate(columns) if any(header[i : i + 1]) or any(map(str.strip, column))]
    header = tuple(header[i] if i < len(header) else "" for i in used) if header else ()
    return Table(path, header, [columns[i] for i in used], numbers[start:], separator == " ")
