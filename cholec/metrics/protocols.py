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
    """Return the share of the labelled samples in `truth` that `predicted` gets right."""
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
    """Return which samples count as right under a relaxed protocol."""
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
    """Score one video. The relaxed protocols are defined for Cholec80's phases only.

    Args:
        predicted: (T,) phase ids.
        truth: (T,) phase ids, none of them unlabelled.
        seconds: (T,) the samples' times, by which the relaxed protocols measure their 10 s.
        classes: The number of phases.
        protocol: Which errors near a change of phase are forgiven, and how they are counted.
    """
    right = predicted == truth
    if protocol != "strict":
        right = _forgive(predicted, truth, seconds, matlab=protocol == "relaxed-matlab")
    if protocol == "relaxed":
        predicted = np.where(right, truth, predicted)
    phases = np.arange(classes)[:, None]
    is_predicted = predicted == phases  # (classes, T)
    is_true = truth == phases
    either = is_predicted | is_true
    predicted_count, true_count = is_predicted.sum(1), is_true.sum(1)
    hits = np.where(true_count > 0, (either & right).sum(1), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        return VideoScores(
            accuracy=float(right.mean()),
            jaccard=hits / either.sum(1),
            precision=hits / predicted_count,
            recall=hits / true_count,
            # The harmonic mean of precision and recall after each is clipped to 1, as `relaxed-matlab` reports them.
            f1=2 * hits / (np.maximum(predicted_count, hits) + np.maximum(true_count, hits)),
        )
