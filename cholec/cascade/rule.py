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
def _span_of_changes(before: np.ndarray, now: np.ndarray) -> tuple[float, float]:
    """Return the range of confidences that two sets of thresholds may treat differently."""
    low, high = np.inf, -np.inf
    for phase in range(len(now)):
        if before[phase] != now[phase]:
            low = min(low, before[phase], now[phase])
            high = max(high, before[phase], now[phase])
    return low, high


@njit(cache=True, nogil=True)
def _refill(buffer: np.ndarray, counts: np.ndarray, phases: np.ndarray, end: int) -> None:
    """Put the phases before sample `end` into `buffer`, oldest first, and count them."""
    counts[:] = 0
    for slot in range(len(buffer)):
        t = end - len(buffer) + slot
        phase = phases[t] if t >= 0 else 0
        buffer[slot] = phase
        counts[phase] += 1


@njit(cache=True, nogil=True)
def count_right(
    baseline: np.ndarray,
    confidence: np.ndarray,
    transitions: np.ndarray,
    truth: np.ndarray,
    buffer_sizes: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    """Return how many samples of one video the rule gets right under each of S settings.

    Each setting starts from the phases of the previous one with its buffer size. The rule runs again only where a
    confidence lies between their thresholds, and for as long as the buffer holds a phase that has changed.

    Args:
        baseline: The baseline's (T,) phases.
        confidence: Its (T,) confidences.
        transitions: The transition models' (T, K-1) phases.
        truth: The (T,) true phases. An unlabelled sample is never right.
        buffer_sizes: The (S,) settings' buffer sizes.
        thresholds: Their (S, K) thresholds.
    """
    length = len(truth)
    right_by_setting = np.empty(len(buffer_sizes), np.int64)
    phases = np.zeros_like(baseline)  # under the previous setting, until they are replaced
    right = (truth == 0).sum()  # of `phases`
    new_phases, deciders = np.empty_like(baseline), np.empty_like(baseline)
    counts = np.empty(thresholds.shape[1], np.int64)
    previous = -1
    for setting in np.argsort(buffer_sizes, kind="mergesort"):
        size = buffer_sizes[setting]
        low, high = _span_of_changes(thresholds[previous], thresholds[setting])
        continues = previous >= 0 and buffer_sizes[previous] == size
        stale_until = 0 if continues else length  # before this sample, `phases` cannot be trusted
        buffer = np.empty(size, np.int64)
        buffer_end = -1  # the sample that the buffer is ready for
        oldest = 0
        start = 0
        while start < length:
            end = min(max(start + _BLOCK, stale_until), length)
            if start < stale_until or _any_within(confidence, start, end, low, high):
                if buffer_end != start:
                    _refill(buffer, counts, phases, start)
                    oldest = 0
                    end = min(max(end, start + size), length)  # so that refilling never costs more than running
                block = (baseline[start:end], confidence[start:end], transitions[start:end])
                oldest = _advance(*block, thresholds[setting], buffer, counts, oldest, new_phases[start:], deciders)
                buffer_end = end
                for t in range(start, end):
                    if new_phases[t] != phases[t]:
                        right += int(new_phases[t] == truth[t]) - int(phases[t] == truth[t])
                        phases[t] = new_phases[t]
                        stale_until = max(stale_until, t + size + 1)
            start = end
        right_by_setting[setting] = right
        previous = setting
    return right_by_setting


class Decoder:
    """The rule with its buffer, for one video that arrives in pieces.

    Args:
        buffer_size: How many recent phases vote on the transition model to ask.
        thresholds: For each phase, the confidence above which the baseline is trusted.
        compiled: False runs the same code in Python, which is ample for one video and writes no compiler cache.
    """

    def __init__(self, buffer_size: int, thresholds: Sequence[float], compiled: bool = True) -> None:
        self._advance = _advance if compiled else _advance.py_func
        self._thresholds = np.array(thresholds, float)
        self._buffer = np.zeros(buffer_size, np.int64)
        self._counts = np.bincount(self._buffer, minlength=len(thresholds))
        self._oldest = 0

    def extend(self, baseline: np.ndarray, confidence: np.ndarray, transitions: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the next samples' phases, and which model decided each.

        Args:
            baseline: The baseline's (B,) phases.
            confidence: Its (B,) confidences.
            transitions: The transition models' (B, K-1) phases. Where the rule is not compiled, this may be any
                object that has that `shape` and gives the entries that it is asked for.
        """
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
    """Return the cascade's (T,) phase ids for one video.

    Args:
        baseline: The baseline's (T,) phase ids.
        confidence: Its (T,) confidences.
        transitions: The (T, K-1) phase ids that the transition models pick.
        buffer_size: How many recent phases vote on the transition model to ask.
        threshold: The confidence above which the baseline is trusted: one value, or one for each baseline phase.
            0 gives the baseline, and 1 never trusts it.
    """
    baseline = np.ascontiguousarray(baseline, np.int64)
    transitions = np.ascontiguousarray(transitions, np.int64)
    confidence = np.ascontiguousarray(confidence, float)
    has_models = transitions.ndim == 2 and transitions.shape[1] > 0
    if not has_models or not baseline.shape == confidence.shape == transitions.shape[:1]:
        raise InputError("decode takes shapes (T,), (T,) and (T, K-1).")
    classes = transitions.shape[1] + 1
    for ids in (baseline, transitions):
        if (ids < 0).any() or (ids >= classes).any():
            raise InputError(f"Phase ids must be from 0 to {classes - 1}.")
    if not 1 <= buffer_size <= MAX_BUFFER_SIZE or np.shape(threshold) not in ((), (classes,)):
        raise InputError(f"buffer_size must be from 1 to {MAX_BUFFER_SIZE:,}, and threshold one value or {classes}.")
    thresholds = np.broadcast_to(threshold, classes).tolist()
    phases, _ = Decoder(buffer_size, thresholds).extend(baseline, confidence, transitions)
    return phases
