"""Temperature scaling and the cascade rule, as a Python loop and with NumPy."""

from collections import deque

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax


def confidences(logits: list[np.ndarray], truths: list[np.ndarray]) -> list[np.ndarray]:
    pooled, truth = np.concatenate(logits), np.concatenate(truths)

    def nll(temperature: float) -> float:
        return -log_softmax(pooled / temperature, axis=1)[np.arange(len(truth)), truth].mean()

    temperature = minimize_scalar(nll, bounds=(0.05, 20), method="bounded").x
    return [softmax(each / temperature, axis=1).max(axis=1) for each in logits]


def decode(baseline: np.ndarray, confidence: np.ndarray, picks: np.ndarray, size: int, threshold: float) -> np.ndarray:
    buffer, phases, last = deque([0] * size, maxlen=size), [], picks.shape[1] - 1
    for phase, value, options in zip(baseline.tolist(), confidence.tolist(), picks.tolist(), strict=True):
        if not value > threshold:
            phase = options[min(max(range(last + 2), key=buffer.count), last)]
        buffer.append(phase)
        phases.append(phase)
    return np.array(phases)


def sweep(
    baseline: np.ndarray,
    confidence: np.ndarray,
    picks: np.ndarray,
    truth: np.ndarray,
    size: int,
    thresholds: np.ndarray,
) -> np.ndarray:
    """The accuracy under each threshold, all at once."""
    rows, last = np.arange(len(thresholds)), picks.shape[1] - 1
    phases, counts = np.zeros((size + len(truth), len(rows)), int), np.zeros((len(rows), last + 2), int)
    counts[:, 0] = size
    for t in range(len(truth)):
        phases[size + t] = np.where(confidence[t] > thresholds, baseline[t], picks[t, counts.argmax(1).clip(max=last)])
        counts[rows, phases[t]] -= 1
        counts[rows, phases[size + t]] += 1
    return (phases[size:] == truth[:, None]).mean(axis=0)
