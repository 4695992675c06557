"""A file's cells, before anything is known of what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import numpy as np

from cholec.errors import InputError

MAX_BYTES = 200_000_000
MAX_COLUMNS = 200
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


def grid_of(path: Path, rows: dict[int, list[str]]) -> Grid:
    """Return the grid of the file at `path`, whose `rows` are keyed by their lines."""
    filled = {line: row for line, row in rows.items() if "".join(row).strip()}
    if max(map(len, filled.values()), default=0) > MAX_COLUMNS:
        raise InputError(f"{path}: has more than the limit of {MAX_COLUMNS} columns.")
    return Grid(list(zip_longest(*filled.values(), fillvalue="")), np.array(list(filled)))
