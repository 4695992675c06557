"""Scores for tool presence."""

import numpy as np

from cholec.data.procedure import UNLABELLED


def average_precision(scores: np.ndarray, present: np.ndarray) -> float:
    """Return how well `scores` rank the samples that are `present`. It is not interpolated; ties share a threshold."""
    ranked, positives = np.sort(scores), np.sort(scores[present])
    all_above = len(ranked) - np.searchsorted(ranked, positives)
    positives_above = len(positives) - np.searchsorted(positives, positives)
    return float(np.mean(positives_above / all_above))


def tool_scores(logits: np.ndarray, tools: np.ndarray) -> dict[str, float]:
    """Score (T, tools) `logits` against the labels in `tools`, and return each metric by the name that is logged.

    Unlabelled samples are left out. So are tools that never appear, from the mAP.
    """
    keep = tools[:, 0] != UNLABELLED
    logits, present = logits[keep], tools[keep] == 1
    right = np.where(present, logits > 0, logits < 0)  # the label's side of probability 0.5
    precisions = [average_precision(logits[:, tool], present[:, tool]) for tool in np.flatnonzero(present.any(0))]
    return {
        "tool_accuracy": float(right.mean()),
        "tool_accuracy_all": float(right.all(1).mean()),
        "tool_map": float(np.mean(precisions)) if precisions else 0.0,
    }
