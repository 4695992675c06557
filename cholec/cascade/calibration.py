"""Temperature scaling, and how well confidence matches accuracy."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

_BINS = 15
_TEMPERATURES = (0.05, 20.0)  # perfect or useless logits would drive the fit to 0 or infinity


def _log_probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    shifted = (logits.astype(float) - logits.max(axis=1, keepdims=True)) / temperature
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def ensemble_logits(members: Sequence[np.ndarray]) -> np.ndarray:
    """The logarithm of the members' mean probabilities; a lone member's own (T, K) logits."""
    if len(members) == 1:
        return members[0]
    return np.logaddexp.reduce([_log_probabilities(logits, 1.0) for logits in members]) - np.log(len(members))


def confidence(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    """(T, K) to the largest value of softmax(logits / temperature), (T,)."""
    return np.exp(_log_probabilities(logits, temperature).max(axis=1))


def nll(logits: np.ndarray, truth: np.ndarray, temperature: float = 1.0) -> float:
    return float(-_log_probabilities(logits, temperature)[np.arange(len(truth)), truth].mean())


def fit_temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """The temperature with the lowest NLL. Here, as below, all samples must be labelled."""
    fit = minimize_scalar(lambda log: nll(logits, truth, np.exp(log)), bounds=np.log(_TEMPERATURES), method="bounded")
    return float(np.exp(fit.x))


def reliability(logits: np.ndarray, truth: np.ndarray, temperature: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each occupied confidence bin: its share of the samples, mean confidence and accuracy."""
    sure = confidence(logits, temperature)
    bins = (np.ceil(sure * _BINS).astype(int) - 1).clip(0, _BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    said, right = (np.bincount(bins, weights)[used] / counts[used] for weights in (sure, logits.argmax(1) == truth))
    return counts[used] / len(truth), said, right


def ece(logits: np.ndarray, truth: np.ndarray, temperature: float = 1.0) -> float:
    shares, said, right = reliability(logits, truth, temperature)
    return float(shares @ np.abs(said - right))
