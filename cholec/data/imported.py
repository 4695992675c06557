"""Features that were extracted elsewhere: one `.npy` file for each video, of (samples, width) or (width, samples)."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cholec.data.forms import FeatureForm
from cholec.data.units import SLACK
from cholec.errors import InputError

MAX_WIDTH = 65_536


def _mapped(path: Path) -> np.ndarray:
    try:
        features = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError):
        raise InputError(f"{path}: not a readable .npy array of numbers.") from None
    if features.ndim != 2 or not features.size or features.dtype.kind not in "fiub":
        raise InputError(f"{path}: expected numbers in shape (samples, width); got {features.shape}.")
    return features


@dataclass(frozen=True)
class FeatureFile:
    """One video's features, and which way round they are stored."""

    path: Path
    width_first: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array as it is stored."""
        return _mapped(self.path).shape

    def mapped(self) -> np.ndarray:
        """Return the (samples, width) array without reading it."""
        features = _mapped(self.path).T if self.width_first else _mapped(self.path)
        if features.shape[1] > MAX_WIDTH:
            raise InputError(f"{self.path}: its width of {features.shape[1]:,} is past the limit of {MAX_WIDTH:,}.")
        return features

    def read(self, samples: int | None = None) -> np.ndarray:
        """Return `samples` rows, or all, as float16. The last row stands in for samples just past the end."""
        features = self.mapped()
        rows = np.arange(samples or len(features)).clip(max=len(features) - 1)
        with np.errstate(over="ignore"):
            stored = features[rows].astype(np.float16, order="C")
        if not np.isfinite(stored).all():
            raise InputError(f"{self.path}: holds NaN, or values past 65,504, the limit of 16-bit storage.")
        return stored


def lengths_agree(rows: int, samples: int, rate: float) -> bool:
    """Return whether so many `rows` of features fit so many `samples` of labels, at `rate` samples a second."""
    return abs(rows - samples) <= max(1, SLACK * rate)


def are_width_first(samples: Mapping[Path, int], rate: float, form: FeatureForm) -> bool:
    """Tell which way round a dataset's features are stored. The width is the axis that all files share.

    Args:
        samples: The number of samples in the labels of each file's video.
        rate: Samples a second.
        form: What the user stated.
    """
    if form.shape:
        return form.shape == "width-first"
    shapes = {path: _mapped(path).shape for path in samples}
    sizes, agreeing = [], []
    for axis in (0, 1):
        sizes.append(len({shape[axis] for shape in shapes.values()}))
        agreeing.append(sum(lengths_agree(shapes[path][axis], samples[path], rate) for path in samples))
    return agreeing[1] > agreeing[0] or (agreeing[1] == agreeing[0] == 0 and sizes[0] == 1 < sizes[1])


def check_widths(files: list[FeatureFile]) -> None:
    """Refuse `files` unless their features all have one width."""
    examples = {file.mapped().shape[1]: file.path for file in files}
    if len(examples) > 1:
        found = ", ".join(f"{path} has {width}" for width, path in examples.items())
        raise InputError(f"Features differ in width: {found}.")
