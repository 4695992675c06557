"""The cascade: trust the baseline when it is confident, and else ask the transition model of the recent phase."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from cholec.errors import InputError

BASELINE = -1  # in `deciders`; transition models are 0 to K-2
MAX_BUFFER_SIZE = 100_000
_BLOCK = 32  # samples that a sweep skips or runs together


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
def _any_within(values: np.ndarray, start: int, end: int, low: float, high: float) -> bool:
    found = 0
    for t in range(np.uint64(start), np.uint64(end)):  # unsigned and without an early exit, it vectorises
        found += (values[t] > low) & (values[t] <= high)
    return found > 0


@njit(cache=True, nogil=True)
def count_right(
    baseline: np.ndarray,
    confidence: np.ndarray,
    transitions: np.ndarray,
    truth: np.ndarray,
    buffer_sizes: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    """One video's right samples under each of S settings, given as (S,) buffer sizes and (S, K) thresholds.

    Each setting starts from the phases of the last with its buffer size. The rule runs again only where a confidence
    lies between their thresholds, and for as long as the buffer holds a phase that has changed.
    """
    right, length = np.empty(len(buffer_sizes), np.int64), len(truth)
    phases, new, deciders = np.zeros_like(baseline), np.empty_like(baseline), np.empty_like(baseline)
    counts, hits, last = np.empty(thresholds.shape[1], np.int64), (truth == 0).sum(), -1
    for s in np.argsort(buffer_sizes, kind="mergesort"):
        size, low, high = buffer_sizes[s], np.inf, -np.inf
        for before, now in zip(thresholds[last], thresholds[s]):  # noqa: B905 (numba has no `strict`)
            if before != now:
                low, high = min(low, before, now), max(high, before, now)
        buffer, oldest, buffer_at = np.empty(size, np.int64), 0, -1
        start, stale_until = 0, 0 if last >= 0 and buffer_sizes[last] == size else length
        while start < length:
            end = min(max(start + _BLOCK, stale_until), length)
            if start < stale_until or _any_within(confidence, start, end, low, high):
                if buffer_at != start:
                    end, oldest = min(max(end, start + size), length), 0  # so refilling never costs more than running
                    counts[:] = 0
                    for i in range(size):
                        phase = phases[start - size + i] if start - size + i >= 0 else 0
                        buffer[i] = phase
                        counts[phase] += 1
                ids, sure, picks, said = baseline[start:end], confidence[start:end], transitions[start:end], new[start:]
                oldest = _advance(ids, sure, picks, thresholds[s], buffer, counts, oldest, said, deciders)
                buffer_at = end
                for t in range(start, end):
                    if new[t] != phases[t]:
                        hits += int(new[t] == truth[t]) - int(phases[t] == truth[t])
                        phases[t], stale_until = new[t], max(stale_until, t + size + 1)
            start = end
        right[s], last = hits, s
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
