"""Scores over runs of one phase: edit score, F1@k and transition delay."""

import numpy as np

from cholec.data.runs import runs


def edit_score(predicted: np.ndarray, truth: np.ndarray) -> float:
    """1 - the Levenshtein distance between the two sequences of runs, over the longer one's length."""
    short, long = sorted((runs(predicted)[0], runs(truth)[0]), key=len)
    steps = np.arange(len(long) + 1)
    row = steps
    for phase in short:
        row = np.r_[row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (long != phase))]
        row = np.minimum.accumulate(row - steps) + steps  # insertions
    return 1 - float(row[-1]) / len(long)


def overlap_counts(predicted: np.ndarray, truth: np.ndarray, overlap: float) -> tuple[int, int, int]:
    """Hits, predicted runs and true runs. A hit's best true run has IoU >= `overlap` and is not yet claimed."""
    phases, starts, ends = runs(truth)
    claimed = set()
    guessed = list(zip(*runs(predicted), strict=True))
    for phase, start, end in guessed:
        shared = np.minimum(end, ends) - np.maximum(start, starts)
        iou = (phases == phase) * shared / (np.maximum(end, ends) - np.minimum(start, starts))
        if iou.max() >= overlap:
            claimed.add(int(iou.argmax()))
    return len(claimed), len(guessed), len(phases)


def transition_delays(predicted: np.ndarray, truth: np.ndarray, seconds: np.ndarray) -> list[float | None]:
    """For each change of true phase, the seconds until it is first predicted; None if its run ends first."""
    delays: list[float | None] = []
    for phase, start, end in list(zip(*runs(truth), strict=True))[1:]:
        found = np.flatnonzero(predicted[start:end] == phase)
        delays.append(float(seconds[start + found[0]] - seconds[start]) if len(found) else None)
    return delays
