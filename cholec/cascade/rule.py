"""The cascade: trust the baseline when it is confident, and else ask the transition model of the recent phase."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from cholec.errors import InputError

BASELINE = -1  # in `deciders`; transition models are 0 to K-2
MAX_BUFFER_SIZE = 100_000


@njit(cache=True, nogil=True)
def _advance(
    baseline: np.ndarray,
    confidence: np.ndarray,
    transitions: np.ndarray,
    thresholds: np.ndarray,
    buffer: np.ndarray,
    counts: np.ndarray,
    oldest: int,
    phases: np.ndarray,
    deciders: np.ndarray,
) -> int:
    """Fill `phases` and `deciders`, update the ring `buffer` and its `counts`, and return its new `oldest` index."""
    last_model = transitions.shape[1] - 1
    majority = 0  # looked for again only when it is needed and no longer holds over half of the buffer
    for t in range(len(baseline)):
        phase, decider = baseline[t], BASELINE
        if not confidence[t] > thresholds[phase]:
            if 2 * counts[majority] <= len(buffer):
                majority = 0  # ties go to the earlier phase
                for other in range(1, len(counts)):
                    majority = other if counts[other] > counts[majority] else majority
            decider = min(majority, last_model)
            phase = transitions[t, decider]
        phases[t], deciders[t] = phase, decider
        dropped = buffer[oldest]
        if dropped != phase:
            buffer[oldest] = phase
            counts[dropped] -= 1
            counts[phase] += 1
        oldest = oldest + 1 if oldest + 1 < len(buffer) else 0
    return oldest


@njit(cache=True, nogil=True)
def count_right(
    baseline: np.ndarray,
    confidence: np.ndarray,
    transitions: np.ndarray,
    truth: np.ndarray,
    buffer_sizes: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    """One video's right samples under each of S settings, given as (S,) buffer sizes and (S, K) thresholds."""
    right = np.empty(len(buffer_sizes), np.int64)
    phases, deciders = np.empty_like(baseline), np.empty_like(baseline)
    for s, size in enumerate(buffer_sizes):
        counts = np.zeros(thresholds.shape[1], np.int64)
        counts[0] = size
        buffer = np.zeros(size, np.int64)
        _advance(baseline, confidence, transitions, thresholds[s], buffer, counts, 0, phases, deciders)
        hits = 0
        for t in range(len(truth)):
            hits += phases[t] == truth[t]
        right[s] = hits
    return right


class Decoder:
    """The rule with its buffer, for one video that arrives in pieces.

    `compiled=False` runs the same code in Python: ample for one video, with no compiler cache to write. There
    `transitions` need only have a `shape`, and give the picks that it is asked for.
    """

    def __init__(self, buffer_size: int, thresholds: Sequence[float], compiled: bool = True) -> None:
        self._advance = _advance if compiled else _advance.py_func
        self._thresholds = np.array(thresholds, float)
        self._buffer = np.zeros(buffer_size, np.int64)
        self._counts = np.bincount(self._buffer, minlength=len(thresholds))
        self._oldest = 0

    def extend(self, baseline: np.ndarray, confidence: np.ndarray, transitions: Any) -> tuple[np.ndarray, np.ndarray]:
        """The next samples' phases, and which model decided each."""
        phases, deciders = np.empty_like(baseline), np.empty_like(baseline)
        state = (self._thresholds, self._buffer, self._counts, self._oldest)
        self._oldest = self._advance(baseline, confidence, transitions, *state, phases, deciders)
        return phases, deciders


def decode(
    baseline: np.ndarray,
    confidence: np.ndarray,
    transitions: np.ndarray,
    *,
    buffer_size: int,
    threshold: float | Sequence[float],
) -> np.ndarray:
    """Phase ids (T,) from the baseline's ids (T,), its confidences (T,) and each transition model's id (T, K-1).

    `threshold` is one value, or one for each baseline phase. 0 gives the baseline; 1 never trusts it.
    """
    baseline, transitions = np.ascontiguousarray(baseline, np.int64), np.ascontiguousarray(transitions, np.int64)
    confidence = np.ascontiguousarray(confidence, float)
    if (
        transitions.ndim != 2
        or not transitions.shape[1]
        or not baseline.shape == confidence.shape == transitions.shape[:1]
    ):
        raise InputError("decode takes shapes (T,), (T,) and (T, K-1).")
    classes = transitions.shape[1] + 1
    if any(((ids < 0) | (ids >= classes)).any() for ids in (baseline, transitions)):
        raise InputError(f"Phase ids must be from 0 to {classes - 1}.")
    if not 1 <= buffer_size <= MAX_BUFFER_SIZE or np.shape(threshold) not in ((), (classes,)):
        raise InputError(f"buffer_size must be from 1 to {MAX_BUFFER_SIZE:,}, and threshold one value or {classes}.")
    thresholds = np.broadcast_to(threshold, classes).tolist()
    return Decoder(buffer_size, thresholds).extend(baseline, confidence, transitions)[0]
