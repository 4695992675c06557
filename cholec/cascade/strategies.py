"""Ways to turn a video's logits into phases: corners of the cascade rule, and its controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from cholec.cascade.calibration import confidence
from cholec.cascade.rule import BASELINE, Decoder
from cholec.settings import Settings

Kind = Literal["calibrated", "raw", "own_logits", "majority"]


def pair_pick(pair: int, logits: np.ndarray, own: np.ndarray | None) -> np.ndarray:
    """(T,) phase ids. A pair that has no model of its own is decided by the baseline's two logits."""
    two = logits[:, pair : pair + 2] if own is None else own
    return pair + (two[:, 1] > two[:, 0]).astype(np.int64)


def pair_picks(logits: np.ndarray, pair_logits: Sequence[np.ndarray | None]) -> np.ndarray:
    """(T, K-1), for every pair."""
    return np.stack([pair_pick(pair, logits, own) for pair, own in enumerate(pair_logits)], axis=1)


@dataclass(frozen=True)
class Evidence:
    """All that the networks say about one video."""

    truth: np.ndarray  # (T,)
    logits: np.ndarray  # (T, K), the baseline's
    picks: np.ndarray  # (T, K-1), the transition models' phases
    temperature: float

    @cached_property
    def baseline(self) -> np.ndarray:
        return self.logits.argmax(axis=1)

    @cached_property
    def inputs(self) -> dict[Kind, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """What the rule reads under each kind of strategy."""
        calibrated = confidence(self.logits, self.temperature)
        return {
            "calibrated": (self.baseline, calibrated, self.picks),
            "raw": (self.baseline, confidence(self.logits), self.picks),
            "own_logits": (self.baseline, calibrated, pair_picks(self.logits, [None] * self.picks.shape[1])),
        }


class Strategy(Settings):
    kind: Kind
    buffer_size: int  # for `majority`, the filter's window
    thresholds: tuple[float, ...]  # one for each baseline phase

    def apply(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """(T,) phases, and which model decided each."""
        if self.kind != "majority":
            return Decoder(self.buffer_size, self.thresholds).extend(*evidence.inputs[self.kind])
        votes = np.eye(len(self.thresholds), dtype=np.int32)[evidence.baseline].cumsum(axis=0)
        votes[self.buffer_size :] -= votes[: -self.buffer_size].copy()
        return votes.argmax(axis=1), np.full(len(votes), BASELINE)
