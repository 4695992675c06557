"""Features that were extracted elsewhere: one (samples, width) `.npy` file a video."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cholec.data.alignment import SLACK
from cholec.errors import InputError

MAX_WIDTH = 65_536


def _mapped(path: Path) -> np.ndarray:
    try:
        features = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError):
        raise InputError(f"{path}: not a readable .npy array of numbers.") from None
    if features.ndim != 2 or not features.size or features.shape[1] > MAX_WIDTH or features.dtype.kind not in "fiub":
        raise InputError(f"{path}: expected numbers in shape (samples, width <= {MAX_WIDTH:,}); got {features.shape}.")
    return features


def check_length(path: Path, samples: int, rate: float) -> None:
    if abs((rows := len(_mapped(path))) - samples) > max(1, SLACK * rate):
        raise InputError(
            f"{path}: has {rows} rows, but the labels have {samples} samples at {rate:g} a second. "
            "For another rate, set sample_rate in dataset.yaml."
        )


def check_widths(paths: Sequence[Path]) -> None:
    if len(widths := {_mapped(path).shape[1]: path for path in paths}) > 1:
        raise InputError(f"Features differ in width: {', '.join(f'{p} has {w}' for w, p in widths.items())}.")


def read_features(path: Path, samples: int | None = None) -> np.ndarray:
    """As float16. The last row stands in for samples just past the end."""
    features = _mapped(path)
    with np.errstate(over="ignore"):
        stored = features[np.arange(samples or len(features)).clip(max=len(features) - 1)].astype(np.float16, order="C")
    if not np.isfinite(stored).all():
        raise InputError(f"{path}: holds NaN, or values past 65,504, the limit of 16-bit storage.")
    return stored
