"""The cascade paper's three tables for a set of videos."""

from collections.abc import Mapping, Sequence

import numpy as np

from cholec.cascade.calibration import ece, nll
from cholec.cascade.rule import BASELINE
from cholec.cascade.strategies import Evidence, Strategy
from cholec.data.procedure import UNLABELLED
from cholec.metrics.protocols import accuracy
from cholec.metrics.summary import mean_of_known
from cholec.settings import Settings


class StrategyScore(Settings):
    accuracy: float
    per_video: list[float]
    transition_share: float  # of the samples, decided by transition models


class PairScore(Settings):
    """Two-class accuracy on the samples of phases i and i+1; None where no video has any."""

    transition: float | None
    baseline: float | None


class Calibration(Settings):
    nll_before: float
    nll_after: float
    ece_before: float
    ece_after: float


class Evaluation(Settings):
    videos: list[str]
    pairs: list[PairScore]  # Table 1
    strategies: dict[str, StrategyScore]  # Table 2
    calibration: Calibration  # Table 3


def labelled_logits(videos: Sequence[Evidence], calibrated: bool) -> tuple[np.ndarray, np.ndarray]:
    """The baseline's logits and the truth, pooled over videos."""
    logits = np.concatenate([video.logits / (video.temperature if calibrated else 1) for video in videos])
    truth = np.concatenate([video.truth for video in videos])
    return logits[truth != UNLABELLED], truth[truth != UNLABELLED]


def _pair_score(videos: Sequence[Evidence], pair: int) -> PairScore:
    own, baseline = [], []
    for video in videos:
        if (inside := np.isin(video.truth, (pair, pair + 1))).any():
            own.append(accuracy(video.picks[inside, pair], video.truth[inside]))
            baseline.append(accuracy(video.inputs["own_logits"][2][inside, pair], video.truth[inside]))
    return PairScore(transition=mean_of_known(own), baseline=mean_of_known(baseline))


def _strategy_score(videos: Sequence[Evidence], strategies: Sequence[Strategy]) -> StrategyScore:
    decoded = [strategy.apply(video) for strategy, video in zip(strategies, videos, strict=True)]
    per_video = [accuracy(phases, video.truth) for (phases, _), video in zip(decoded, videos, strict=True)]
    share = (np.concatenate([deciders for _, deciders in decoded]) != BASELINE).mean()
    return StrategyScore(accuracy=float(np.mean(per_video)), per_video=per_video, transition_share=float(share))


def evaluate(evidence: Mapping[str, Evidence], strategies: Mapping[str, Sequence[Strategy]]) -> Evaluation:
    """`strategies` gives, under each name, the settings for each video in turn."""
    videos = list(evidence.values())
    before, after = labelled_logits(videos, calibrated=False), labelled_logits(videos, calibrated=True)
    return Evaluation(
        videos=list(evidence),
        pairs=[_pair_score(videos, pair) for pair in range(videos[0].picks.shape[1])],
        strategies={name: _strategy_score(videos, each) for name, each in strategies.items()},
        calibration=Calibration(
            nll_before=nll(*before), nll_after=nll(*after), ece_before=ece(*before), ece_after=ece(*after)
        ),
    )
