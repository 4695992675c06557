"""Scores for tool presence."""

import numpy as np

from cholec.data.procedure import UNLABELLED


def average_precision(scores: np.ndarray, present: np.ndarray) -> float:
    """Not interpolated. Tied scores share a threshold."""
    ranked, positives = np.sort(scores), np.sort(scores[present])
    above = len(ranked) - np.searchsorted(ranked, positives)
    return float(np.mean((len(positives) - np.searchsorted(positives, positives)) / above))


def tool_scores(logits: np.ndarray, tools: np.ndarray) -> dict[str, float]:
    """From (T, tools) logits and labels. Unlabelled samples are left out, and so are absent tools from the mAP."""
    keep = tools[:, 0] != UNLABELLED
    logits, present = logits[keep], tools[keep] == 1
    right = np.where(present, logits > 0, logits < 0)  # the label's side of probability 0.5
    precisions = [average_precision(logits[:, tool], present[:, tool]) for tool in np.flatnonzero(present.any(0))]
    return {
        "tool_accuracy": float(right.mean()),
        "tool_accuracy_all": float(right.all(1).mean()),
        "tool_map": float(np.mean(precisions)) if precisions else 0.0,
    }
