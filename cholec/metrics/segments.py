"""Scores over runs of one phase: edit score, F1@k and transition delay."""

import numpy as np

from cholec.data.runs import runs


def edit_score(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Return 1 - the Levenshtein distance between the runs of `predicted` and `truth`, over the longer's length."""
    short, long = sorted((runs(predicted)[0], runs(truth)[0]), key=len)
    steps = np.arange(len(long) + 1)
    row = steps
    for phase in short:
        deleted = row + 1
        substituted = row[:-1] + (long != phase)
        row = np.r_[deleted[0], np.minimum(deleted[1:], substituted)]
        row = np.minimum.accumulate(row - steps) + steps  # insertions
    return 1 - float(row[-1]) / len(long)


def overlap_counts(predicted: np.ndarray, truth: np.ndarray, overlap: float) -> tuple[int, int, int]:
    """Count the hits, the runs of `predicted` and the runs of `truth`.

    A predicted run is a hit if its best true run has an IoU of at least `overlap`, and no earlier run has claimed it.
    """
    phases, starts, ends = runs(truth)
    claimed = set()
    predicted_runs = list(zip(*runs(predicted), strict=True))
    for phase, start, end in predicted_runs:
        shared = np.minimum(end, ends) - np.maximum(start, starts)
        spanned = np.maximum(end, ends) - np.minimum(start, starts)
        iou = np.where(phases == phase, shared / spanned, 0)
        if iou.max() >= overlap:
            claimed.add(int(iou.argmax()))
    return len(claimed), len(predicted_runs), len(phases)


def transition_delays(predicted: np.ndarray, truth: np.ndarray, seconds: np.ndarray) -> list[float | None]:
    """For each change of phase in `truth`, return the time until `predicted` first has the new phase.

    `seconds` holds the samples' times. The delay is None if the true run ends first.
    """
    delays: list[float | None] = []
    for phase, start, end in list(zip(*runs(truth), strict=True))[1:]:
        found = np.flatnonzero(predicted[start:end] == phase)
        delays.append(float(seconds[start + found[0]] - seconds[start]) if len(found) else None)
    return delays
