"""A recognizer's answer for one video, and the files that it is written to."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cholec.cascade.rule import BASELINE
from cholec.data.runs import runs
from cholec.files.writing import atomic


def _write_rows(path: Path, rows: Iterable[Sequence[object]], delimiter: str = ",") -> None:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe, which our readers ignore."""
    with atomic(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(
            [f"'{cell}" if str(cell).lstrip().startswith(("=", "+", "-", "@")) else cell for cell in row]
            for row in rows
        )


@dataclass(frozen=True)
class Prediction:
    """One entry for each sample."""

    phase_names: Sequence[str]
    sample_rate: float
    frames: np.ndarray
    ids: np.ndarray
    confidence: np.ndarray  # the baseline's, calibrated
    deciders: np.ndarray  # BASELINE, or i for the transition model of phases i and i+1

    @property
    def phases(self) -> list[str]:
        return [self.phase_names[phase] for phase in self.ids]

    @property
    def decided_by(self) -> list[str]:
        names = self.phase_names
        return ["baseline" if i == BASELINE else f"transition {names[i]} / {names[i + 1]}" for i in self.deciders]

    def write(self, path: Path) -> None:
        """In Cholec80's form."""
        _write_rows(path, [("Frame", "Phase"), *zip(self.frames, self.phases, strict=True)], "\t")

    def write_details(self, path: Path) -> None:
        seconds = (np.arange(len(self.ids)) / self.sample_rate).round(3)
        columns = (self.frames, seconds, self.phases, self.confidence.round(4), self.decided_by)
        _write_rows(path, [("Frame", "Seconds", "Phase", "Confidence", "DecidedBy"), *zip(*columns, strict=True)])

    def write_segments(self, path: Path) -> None:
        segments = [
            (round(start / self.sample_rate, 3), round(end / self.sample_rate, 3), self.phase_names[phase])
            for phase, start, end in zip(*runs(self.ids), strict=True)
        ]
        _write_rows(path, [("StartSeconds", "EndSeconds", "Phase"), *segments])
