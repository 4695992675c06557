"""One video's rows under their header, from whatever file holds them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cholec.data.forms import Column
from cholec.data.procedure import plain
from cholec.errors import InputError, suggestion

_PICTURE_NAME = re.compile(r".*?(\d+)\D*\.(?:png|jpe?g)\s*", re.IGNORECASE)
_NUMBER = re.compile(r"\s*[-+]?\.?\d[\d.,:' \xa0\u202f]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_SAMPLED_CELLS = 200


def picture_number(cell: str) -> str | None:
    """Return the digits that number the picture which `cell` names, or None if it names none."""
    picture = _PICTURE_NAME.fullmatch(cell[-60:])
    return picture[1] if picture else None


def is_number(cell: str) -> bool:
    """Return whether `cell` looks like a number, a time or the name of a numbered picture."""
    return bool(_NUMBER.fullmatch(cell[:60]) or picture_number(cell))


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
