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
    """One strategy's accuracy, as the mean over videos and for each."""

    accuracy: float
    per_video: list[float]
    transition_share: float  # of the samples, decided by transition models


class PairScore(Settings):
    """Two-class accuracy on the samples of phases i and i+1; None where no video has any."""

    transition: float | None
    baseline: float | None


class Calibration(Settings):
    """The baseline's NLL and ECE, before and after temperature scaling."""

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
    """Return the baseline's logits and the truth, for the labelled samples of all `videos`.

    If `calibrated`, the logits are divided by their temperature.
    """
    logits = np.concatenate([video.logits / (video.temperature if calibrated else 1) for video in videos])
    truth = np.concatenate([video.truth for video in videos])
    labelled = truth != UNLABELLED
    return logits[labelled], truth[labelled]


def _pair_score(videos: Sequence[Evidence], pair: int) -> PairScore:
    by_transition, by_baseline = [], []
    for video in videos:
        inside = np.isin(video.truth, (pair, pair + 1))
        if not inside.any():
            continue
        baseline_picks = video.inputs["own_logits"].picks
        by_transition.append(accuracy(video.picks[inside, pair], video.truth[inside]))
        by_baseline.append(accuracy(baseline_picks[inside, pair], video.truth[inside]))
    return PairScore(transition=mean_of_known(by_transition), baseline=mean_of_known(by_baseline))


def _strategy_score(videos: Sequence[Evidence], strategies: Sequence[Strategy]) -> StrategyScore:
    per_video, by_transition = [], []
    for strategy, video in zip(strategies, videos, strict=True):
        phases, deciders = strategy.apply(video)
        per_video.append(accuracy(phases, video.truth))
        by_transition.append(deciders != BASELINE)
    share = np.concatenate(by_transition).mean()
    return StrategyScore(accuracy=float(np.mean(per_video)), per_video=per_video, transition_share=float(share))


def evaluate(evidence: Mapping[str, Evidence], strategies: Mapping[str, Sequence[Strategy]]) -> Evaluation:
    """Score the transition models, the strategies and the calibration.

    Args:
        evidence: What the networks say about each video, under its name.
        strategies: Under each strategy's name, its settings for each of those videos in turn.
    """
    videos = list(evidence.values())
    before = labelled_logits(videos, calibrated=False)
    after = labelled_logits(videos, calibrated=True)
    return Evaluation(
        videos=list(evidence),
        pairs=[_pair_score(videos, pair) for pair in range(videos[0].picks.shape[1])],
        strategies={name: _strategy_score(videos, each) for name, each in strategies.items()},
        calibration=Calibration(
            nll_before=nll(*before), nll_after=nll(*after), ece_before=ece(*before), ece_after=ece(*after)
        ),
    )
