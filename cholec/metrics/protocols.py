"""Per-video accuracy and per-phase scores under the field's three protocols. See docs/evaluation.md."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cholec.data.procedure import UNLABELLED
from cholec.data.runs import runs

Protocol = Literal["strict", "relaxed", "relaxed-matlab"]
_BOUNDARY_SECONDS = 10
# For each Cholec80 phase: the values of predicted id - true id that are forgiven at a run's start, and at its end.
_FORGIVEN = [([-1], [1])] * 3 + [([-1], [1, 2])] * 2 + [([-1, -2], [1, 2])] * 2


def accuracy(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The share of labelled samples that are right."""
    return float((predicted == truth).sum() / (truth != UNLABELLED).sum())


@dataclass(frozen=True)
class VideoScores:
    """Per-phase arrays hold NaN where the protocol leaves the phase out. `relaxed-matlab` can exceed 1."""

    accuracy: float
    jaccard: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray


def _forgive(predicted: np.ndarray, truth: np.ndarray, seconds: np.ndarray, matlab: bool) -> np.ndarray:
    """Which samples count as right."""
    difference = predicted - truth
    for phase, start, end in zip(*runs(truth), strict=True):
        run, times = difference[start:end], seconds[start:end]
        first = np.flatnonzero(times - times[0] < _BOUNDARY_SECONDS - 1e-6)
        last = np.flatnonzero(times[-1] - times < _BOUNDARY_SECONDS - 1e-6)
        late, early = _FORGIVEN[phase]
        run[first[np.isin(run[first], late)]] = 0
        qualifying = np.flatnonzero(np.isin(run[last], early))
        run[qualifying if matlab else last[qualifying]] = 0  # the script indexes from the wrong end
    return difference == 0


def score_video(
    predicted: np.ndarray, truth: np.ndarray, seconds: np.ndarray, classes: int, protocol: Protocol
) -> VideoScores:
    """All samples must be labelled. The relaxed protocols are defined for Cholec80's phases only."""
    right = predicted == truth
    if protocol != "strict":
        right = _forgive(predicted, truth, seconds, matlab=protocol == "relaxed-matlab")
    if protocol == "relaxed":
        predicted = np.where(right, truth, predicted)
    phases = np.arange(classes)[:, None]
    said, true = predicted == phases, truth == phases  # (K, T)
    hits = np.where(true.any(1), ((said | true) & right).sum(1), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        jaccard, precision, recall = hits / (said | true).sum(1), hits / said.sum(1), hits / true.sum(1)
        f1 = 2 * hits / (said.sum(1) + true.sum(1))
    return VideoScores(float(right.mean()), jaccard, precision, recall, f1)
