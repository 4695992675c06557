"""Temperature scaling, and how well confidence matches accuracy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

_BINS = 15
_TEMPERATURES = (0.05, 20.0)  # perfect or useless logits would drive the fit to 0 or infinity


def _log_probabilities(logits: np.ndarray, temperature: float) -> np.ndarray:
    shifted = (logits.astype(float) - logits.max(axis=1, keepdims=True)) / temperature
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def ensemble_logits(members: Sequence[np.ndarray]) -> np.ndarray:
    """Return the logarithm of the mean probabilities of `members`, which are (T, K) logits. A lone one is kept."""
    if len(members) == 1:
        return members[0]
    log_probabilities = [_log_probabilities(logits, 1.0) for logits in members]
    return np.logaddexp.reduce(log_probabilities) - np.log(len(members))


def confidence(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    """Return each sample's largest probability, from (T, K) `logits` divided by `temperature`."""
    return np.exp(_log_probabilities(logits, temperature).max(axis=1))


def nll(logits: np.ndarray, truth: np.ndarray, temperature: float = 1.0) -> float:
    """Return the mean negative log-likelihood of the truth.

    Args:
        logits: The (T, K) logits.
        truth: The (T,) phases. All must be labelled.
        temperature: Divides the logits.
    """
    of_truth = _log_probabilities(logits, temperature)[np.arange(len(truth)), truth]
    return float(-of_truth.mean())


def fit_temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """Return the temperature at which (T, K) `logits` have the lowest NLL on `truth`, which must all be labelled."""

    def loss(log_temperature: float) -> float:
        return nll(logits, truth, np.exp(log_temperature))

    fit = minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded")
    return float(np.exp(fit.x))


class Reliability(NamedTuple):
    """A reliability diagram. Each array has a value for each confidence bin that holds any samples."""

    shares: np.ndarray  # of all samples
    confidences: np.ndarray
    accuracies: np.ndarray


def reliability(logits: np.ndarray, truth: np.ndarray, temperature: float) -> Reliability:
    """Sort the samples into equal bins by confidence, and return each bin's size, mean confidence and accuracy.

    Args:
        logits: The (T, K) logits.
        truth: The (T,) phases. All must be labelled.
        temperature: Divides the logits.
    """
    confidences = confidence(logits, temperature)
    is_right = logits.argmax(axis=1) == truth
    bins = (np.ceil(confidences * _BINS).astype(int) - 1).clip(0, _BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    return Reliability(
        shares=counts[used] / len(truth),
        confidences=np.bincount(bins, confidences)[used] / counts[used],
        accuracies=np.bincount(bins, is_right)[used] / counts[used],
    )


def ece(logits: np.ndarray, truth: np.ndarray, temperature: float = 1.0) -> float:
    """Return the expected calibration error: the mean distance between a bin's confidence and its accuracy.

    Args:
        logits: The (T, K) logits.
        truth: The (T,) phases. All must be labelled.
        temperature: Divides the logits.
    """
    diagram = reliability(logits, truth, temperature)
    return float(diagram.shares @ np.abs(diagram.confidences - diagram.accuracies))
