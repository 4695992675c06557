"""A recognizer's answer for one video, and the files that it is written to."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cholec.cascade.rule import BASELINE
from cholec.data import frame_folder
from cholec.data.names import files_in
from cholec.data.runs import runs
from cholec.files.outputs import Outputs

_FORMULA_SIGNS = ("=", "+", "-", "@")


def _as_text(cell: object) -> object:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe, which our readers ignore."""
    return f"'{cell}" if str(cell).lstrip().startswith(_FORMULA_SIGNS) else cell


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(map(_as_text, row))
    return text.getvalue()


@dataclass(frozen=True)
class Prediction:
    """The phases of one video. Each array has one entry for each sample.

    The `write` methods raise `InputError` rather than replace a file, unless it is an unchanged earlier prediction or
    `force` is set. They never replace the input, or a workspace's own files.
    """

    phase_names: Sequence[str]
    sample_rate: float
    frames: np.ndarray
    ids: np.ndarray
    confidence: np.ndarray  # the baseline's, calibrated
    deciders: np.ndarray  # BASELINE, or i for the transition model of phases i and i+1
    source: Path | None = None  # the file or frame folder that was read

    @property
    def phases(self) -> list[str]:
        """Each sample's phase, by name."""
        return [self.phase_names[phase] for phase in self.ids]

    @property
    def decided_by(self) -> list[str]:
        """The model that decided each sample, by name."""
        names = self.phase_names
        return ["baseline" if i == BASELINE else f"transition {names[i]} / {names[i + 1]}" for i in self.deciders]

    def phases_text(self) -> str:
        """Return each sample's frame and phase, in Cholec80's form."""
        return _table(("Frame", "Phase"), zip(self.frames, self.phases, strict=True), delimiter="\t")

    def details_text(self) -> str:
        """Return a CSV table with each sample's time, phase, confidence and deciding model."""
        seconds = (np.arange(len(self.ids)) / self.sample_rate).round(3)
        columns = (self.frames, seconds, self.phases, self.confidence.round(4), self.decided_by)
        return _table(("Frame", "Seconds", "Phase", "Confidence", "DecidedBy"), zip(*columns, strict=True))

    def segments_text(self) -> str:
        """Return a CSV table with the start and end of each stretch of one phase."""
        segments = [
            (round(start / self.sample_rate, 3), round(end / self.sample_rate, 3), self.phase_names[phase])
            for phase, start, end in zip(*runs(self.ids), strict=True)
        ]
        return _table(("StartSeconds", "EndSeconds", "Phase"), segments)

    def write(self, path: str | Path, *, force: bool = False) -> None:
        """Write `phases_text` to `path`. With `force`, it replaces a file of the user's."""
        self._write(path, self.phases_text(), force)

    def write_details(self, path: str | Path, *, force: bool = False) -> None:
        """Write `details_text` to `path`. With `force`, it replaces a file of the user's."""
        self._write(path, self.details_text(), force)

    def write_segments(self, path: str | Path, *, force: bool = False) -> None:
        """Write `segments_text` to `path`. With `force`, it replaces a file of the user's."""
        self._write(path, self.segments_text(), force)

    def _write(self, path: str | Path, text: str, force: bool) -> None:
        inputs = files_read(self.source) if self.source else []
        Outputs("predict", force, inputs).write(Path(path), text.encode())


def files_read(source: Path) -> list[Path]:
    """Return the files that a prediction for `source` reads: a frame folder's pictures, or else `source` itself."""
    return files_in(source, frame_folder.SUFFIXES) if source.is_dir() else [source]
