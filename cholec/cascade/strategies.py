"""Ways to turn a video's logits into phases: corners of the cascade rule, and its controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from cholec.cascade.calibration import confidence
from cholec.cascade.rule import BASELINE, Decoder
from cholec.settings import Settings

# `calibrated` is the cascade itself. The others are controls: `raw` skips the temperature, `own_logits` asks the
# baseline in place of the transition models, and `majority` is a filter over the baseline's recent phases.
StrategyKind = Literal["calibrated", "raw", "own_logits", "majority"]


def pair_pick(pair: int, logits: np.ndarray, pair_logits: np.ndarray | None) -> np.ndarray:
    """Return, for each sample, which of two neighbouring phases it is.

    Args:
        pair: The earlier of the two phases.
        logits: The baseline's (T, K) logits, of which two decide where the pair has no transition model.
        pair_logits: The transition model's (T, 2) logits, or None.
    """
    if pair_logits is None:
        pair_logits = logits[:, pair : pair + 2]
    is_later = pair_logits[:, 1] > pair_logits[:, 0]
    return pair + is_later.astype(np.int64)


def pair_picks(logits: np.ndarray, pair_logits: Sequence[np.ndarray | None]) -> np.ndarray:
    """Return (T, K-1) phases: `pair_pick` of the baseline's `logits` and each of `pair_logits` in turn."""
    return np.stack([pair_pick(pair, logits, each) for pair, each in enumerate(pair_logits)], axis=1)


class RuleInputs(NamedTuple):
    """What the cascade rule reads of a video."""

    baseline: np.ndarray  # (T,) phases
    confidence: np.ndarray  # (T,)
    picks: np.ndarray  # (T, K-1) phases


@dataclass(frozen=True)
class Evidence:
    """All that the networks say about one video."""

    truth: np.ndarray  # (T,)
    logits: np.ndarray  # (T, K), the baseline's
    picks: np.ndarray  # (T, K-1), the transition models' phases
    temperature: float

    @cached_property
    def baseline(self) -> np.ndarray:
        """The baseline's (T,) phases."""
        return self.logits.argmax(axis=1)

    @cached_property
    def inputs(self) -> dict[StrategyKind, RuleInputs]:
        """What the rule reads under each kind of strategy."""
        calibrated = confidence(self.logits, self.temperature)
        baseline_picks = pair_picks(self.logits, [None] * self.picks.shape[1])
        return {
            "calibrated": RuleInputs(self.baseline, calibrated, self.picks),
            "raw": RuleInputs(self.baseline, confidence(self.logits), self.picks),
            "own_logits": RuleInputs(self.baseline, calibrated, baseline_picks),
        }


class Strategy(Settings):
    """One setting of the rule, or of a control."""

    kind: StrategyKind
    buffer_size: int  # for `majority`, the filter's window
    thresholds: tuple[float, ...]  # one for each baseline phase

    def apply(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """Return the (T,) phases of the video that `evidence` describes, and which model decided each."""
        if self.kind != "majority":
            return Decoder(self.buffer_size, self.thresholds).extend(*evidence.inputs[self.kind])
        one_hot = np.eye(len(self.thresholds), dtype=np.int32)[evidence.baseline]
        votes = one_hot.cumsum(axis=0)
        votes[self.buffer_size :] -= votes[: -self.buffer_size].copy()  # which leaves those within the window
        return votes.argmax(axis=1), np.full(len(votes), BASELINE)
