"""Sampling a folder of numbered pictures by time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cholec.data.forms import PictureForm, Unit
from cholec.data.frames import decode_image
from cholec.data.names import files_in, telling_numbers
from cholec.data.video import sample_times
from cholec.errors import InputError

SUFFIXES = {".jpg", ".jpeg", ".png"}
_COPY = re.compile(r" \(\d+\)$")  # what a second download adds to a name
_HOLE = 1.5  # pictures that are more than so many samples apart leave samples without one


@dataclass(frozen=True)
class FrameFolder:
    """One video's pictures, in the order of the numbers in their names."""

    path: Path
    form: PictureForm
    files: list[Path]
    numbers: np.ndarray  # rising, counted from 0
    copies: int  # files such as `30 (1).png` beside `30.png`, which are passed over
    unit: Unit = "seconds"
    fps: float = 1.0  # the rate that the numbers count in

    @classmethod
    def scan(cls, path: Path, form: PictureForm | None = None) -> "FrameFolder":
        """List the pictures in the folder at `path`. They count from 0 or from 1, unless `form` gives their origin."""
        form = form or PictureForm()
        files = files_in(path, SUFFIXES)
        marks_copies = not all(_COPY.search(file.stem) for file in files)  # else the mark is the frame's number
        names = {file: _COPY.sub("", file.stem) if marks_copies else file.stem for file in files}
        number_of = telling_numbers(set(names.values()))
        numbered: dict[int, Path] = {}
        for file in sorted(files, key=lambda file: len(file.stem)):
            number = number_of[names[file]]
            if number is None:
                raise InputError(f"{file}: a frame's name must hold its frame number or second.")
            if number in numbered and names[file] == file.stem:
                raise InputError(f"{numbered[number]} and {file} have the same number.")
            numbered.setdefault(number, file)
        if len(numbered) < 2:
            raise InputError(f"{path}: holds fewer than two JPEG or PNG frames.")
        numbers = np.array(sorted(numbered))
        origin = int(numbers[0] == 1) if form.origin is None else form.origin
        return cls(path, form, [numbered[number] for number in numbers], numbers - origin, len(files) - len(numbered))

    @property
    def step(self) -> float:
        """The usual distance between its numbers."""
        return float(np.sort(np.diff(self.numbers))[(len(self.numbers) - 2) // 2])

    @property
    def extent(self) -> float:
        """The number that the next picture would have."""
        return float(self.numbers[-1]) + (1 if self.form.partial else self.step)

    def missing(self, times: np.ndarray, rate: float) -> np.ndarray:
        """Return which of the samples at `times`, taken at `rate` a second, fall in a gap among the pictures."""
        positions, spacing = times * self.fps, self.fps / rate
        # A complete folder may end a moment before its labels do, and then its last picture stands in.
        bounds = np.r_[-spacing / 2, self.numbers, np.inf if self.form.partial else self.numbers[-1]]
        following = np.searchsorted(self.numbers, positions) + 1
        before, after = bounds[following - 1], bounds[following]
        is_near = (after - positions <= spacing / 2) | ((following > 1) & (positions - before <= spacing / 2))
        return (after - before > _HOLE * spacing) & ~is_near

    def sampled(self, rate: float) -> list[Path]:
        """Return the nearest file to each sample at `rate` a second. In a gap it is the last before, to stay causal."""
        times = sample_times(self.numbers[-1] / self.fps + 0.5 / rate, rate)
        midpoints = (self.numbers[1:] + self.numbers[:-1]) / 2
        nearest = np.searchsorted(midpoints, times * self.fps)
        earlier = (np.searchsorted(self.numbers, times * self.fps) - 1).clip(0)
        return [self.files[index] for index in np.where(self.missing(times, rate), earlier, nearest)]

    def pictures(self, rate: float) -> Iterator[np.ndarray]:
        """Yield (H, W, 3) BGR for each sample, at `rate` a second."""
        return (decode_image(file.read_bytes(), file) for file in self.sampled(rate))
