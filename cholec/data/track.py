"""One video's phases or tools, as labelled intervals on an axis of frames or seconds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from cholec.data.forms import SECONDS_IN, Column, Rows, TableForm, Unit
from cholec.data.procedure import UNLABELLED
from cholec.data.tables.times import Counting

ROUNDING = 1e-6


@dataclass(frozen=True)
class Provenance:
    """Where a track came from, and how it was read."""

    path: Path
    video: str | None  # None where the file's name gives the video
    form: TableForm
    rows: Rows
    columns: dict[str, Column]  # by role
    counting: Counting
    fps: float | None = None  # the rate of its frame numbers, where the file itself shows it
    inclusive: bool = False  # a segment's end names its last frame or second

    def __str__(self) -> str:
        return f"{self.path} (video {self.video})" if self.video else str(self.path)


@dataclass(frozen=True)
class Track:
    """`values[i]` holds from `starts[i]` up to, not including, `ends[i]`. Anything between is unlabelled."""

    provenance: Provenance
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray  # (R,) phases or (R, tools)
    step: float = 0.0  # the usual distance between rows; 0 for segments
    has_ids: bool = False  # values are the file's own ids, not yet counted from 0
    open_ended: bool = False  # the last row holds until the video ends
    unit: Unit | None = None  # what the file's numbers count, once that is settled

    @property
    def extent(self) -> float:
        """Where the last row ends."""
        return float(self.ends[-1])

    @property
    def in_seconds(self) -> bool:
        """Whether the axis has been converted to seconds. Otherwise it is in the file's own numbers."""
        return self.unit in SECONDS_IN

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Return the values at `positions` on the track's own axis."""
        rows = np.searchsorted(self.starts, positions + ROUNDING, side="right") - 1
        values = self.values[rows]
        values[(rows < 0) | (positions + ROUNDING >= self.ends[rows])] = UNLABELLED
        return values

    def merged(self) -> Self:
        """Return the same phases with equal neighbouring rows joined."""
        first = np.r_[True, (self.values[1:] != self.values[:-1]) | (self.starts[1:] != self.ends[:-1])]
        last = np.r_[first[1:], True]
        return replace(self, starts=self.starts[first], ends=self.ends[last], values=self.values[first])

    def counted_in(self, unit: Unit) -> Self:
        """Return the track on an axis of frames or seconds, given the `unit` of the file's numbers."""
        scale = SECONDS_IN.get(unit, 1)
        return replace(self, starts=self.starts * scale, ends=self.ends * scale, step=self.step * scale, unit=unit)

    def closed_at(self, end: float) -> Self:
        """Return the track with its last row running until `end`, if that row was left open."""
        if not self.open_ended:
            return self
        return replace(self, ends=np.r_[self.ends[:-1], max(end, self.extent)], open_ended=False)
