"""Sampling a folder of numbered pictures by time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cholec.data.frames import decode_image
from cholec.data.names import files_in, number_in
from cholec.data.video import sample_times
from cholec.errors import InputError

SUFFIXES = {".jpg", ".jpeg", ".png"}


@dataclass(frozen=True)
class FrameFolder:
    path: Path
    files: list[Path]
    numbers: np.ndarray  # rising, counted from 0
    fps: float = 1.0  # the rate that the numbers count in

    @classmethod
    def scan(cls, path: Path) -> "FrameFolder":
        numbered: dict[int, Path] = {}
        for file in files_in(path, SUFFIXES):
            if (number := number_in(file.stem)) is None:
                raise InputError(f"{file}: a frame's name must hold its frame number or second.")
            if (other := numbered.setdefault(number, file)) != file:
                raise InputError(f"{other} and {file} have the same number.")
        if len(numbered) < 2:
            raise InputError(f"{path}: holds fewer than two JPEG or PNG frames.")
        numbers = np.array(sorted(numbered))
        return cls(path, [numbered[number] for number in numbers], numbers - (numbers[0] == 1))

    @property
    def step(self) -> float:
        return float(np.sort(np.diff(self.numbers))[(len(self.numbers) - 2) // 2])

    @property
    def extent(self) -> float:
        return float(self.numbers[-1]) + self.step

    def sampled(self, rate: float) -> list[Path]:
        """The nearest file to each sample. A hole is refused, since it would pair labels with other pictures."""
        reach = self.fps / rate / 2
        hole = np.diff(self.numbers, prepend=-reach).argmax()
        if self.numbers[hole] - (self.numbers[hole - 1] if hole else -reach) > 3 * reach:
            raise InputError(f"{self.path}: frames are missing before {self.files[hole].name}, at {rate:g} a second.")
        positions = sample_times((self.numbers[-1] + reach) / self.fps, rate) * self.fps
        midpoints = (self.numbers[1:] + self.numbers[:-1]) / 2
        return [self.files[index] for index in np.searchsorted(midpoints, positions)]

    def pictures(self, rate: float) -> Iterator[np.ndarray]:
        return (decode_image(file.read_bytes(), file) for file in self.sampled(rate))
