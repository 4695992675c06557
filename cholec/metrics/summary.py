"""All phase scores for a set of videos."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cholec.data.procedure import CHOLEC80_PHASES, UNLABELLED, plain
from cholec.errors import InputError
from cholec.metrics.protocols import Protocol, score_video
from cholec.metrics.segments import edit_score, overlap_counts, transition_delays
from cholec.settings import Frozen

PHASE_METRICS = ("jaccard", "precision", "recall", "f1")


@dataclass(frozen=True)
class ComparedVideo:
    """One video's predicted phases beside its true ones, with each sample's time in seconds."""

    predicted: np.ndarray
    truth: np.ndarray
    seconds: np.ndarray

    def labelled(self) -> "ComparedVideo":
        """Return only the samples that have a true phase."""
        keep = self.truth != UNLABELLED
        return ComparedVideo(self.predicted[keep], self.truth[keep], self.seconds[keep])


class PhaseScores(Frozen):
    """The scores of one phase, or their means. What the protocol leaves out is None."""

    jaccard: float | None
    precision: float | None
    recall: float | None
    f1: float | None


class VideoSummary(Frozen):
    """The scores of one video."""

    samples: int
    accuracy: float
    edit_score: float
    phases: dict[str, PhaseScores]


class ScoreSummary(Frozen):
    """The scores of a set of videos, as fractions. docs/evaluation.md defines each."""

    protocol: Protocol
    accuracy: float
    accuracy_sd: float | None
    pooled_accuracy: float
    jaccard: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    edit_score: float
    f1_at_10: float
    f1_at_25: float
    f1_at_50: float
    transition_delay_seconds: float | None
    missed_transitions: int
    phases: dict[str, PhaseScores]
    videos: dict[str, VideoSummary]


def mean_of_known(values: Iterable[float | None]) -> float | None:
    """Return the mean of the `values` that are neither None nor NaN, or None if there are none."""
    known = [value for value in values if value is not None and not np.isnan(value)]
    return float(np.mean(known)) if known else None


def _mean_scores(scores: Sequence[PhaseScores]) -> PhaseScores:
    means = {}
    for metric in PHASE_METRICS:
        means[metric] = mean_of_known(getattr(each, metric) for each in scores)
    return PhaseScores(**means)


def _clipped(ratio: float) -> float | None:
    return None if np.isnan(ratio) else min(float(ratio), 1.0)


def _summarize_video(video: ComparedVideo, phases: Sequence[str], protocol: Protocol) -> VideoSummary:
    scores = score_video(video.predicted, video.truth, video.seconds, len(phases), protocol)
    by_phase = {}
    for index, phase in enumerate(phases):
        ratios = {metric: _clipped(getattr(scores, metric)[index]) for metric in PHASE_METRICS}
        by_phase[phase] = PhaseScores(**ratios)
    return VideoSummary(
        samples=len(video.truth),
        accuracy=scores.accuracy,
        edit_score=edit_score(video.predicted, video.truth),
        phases=by_phase,
    )


def _segment_f1(videos: Iterable[ComparedVideo], overlap: float) -> float:
    counts = [overlap_counts(video.predicted, video.truth, overlap) for video in videos]
    hits, predicted_runs, true_runs = np.sum(counts, axis=0)
    return float(2 * hits / (predicted_runs + true_runs))


def summarize(
    videos: Mapping[str, ComparedVideo], phases: Sequence[str], protocol: Protocol = "strict"
) -> ScoreSummary:
    """Score each video, and average over videos and then over phases. Unlabelled samples are left out.

    Args:
        videos: Each video's predictions and truth, by its name.
        phases: The phases' names, in the order of their ids.
        protocol: The relaxed protocols are refused for other phases than Cholec80's.
    """
    if protocol != "strict" and list(map(plain, phases)) != list(map(plain, CHOLEC80_PHASES)):
        raise InputError(f"The {protocol} protocol is defined for Cholec80's phases only. Use strict.")
    labelled = {name: video.labelled() for name, video in videos.items()}
    by_video = {name: _summarize_video(video, phases, protocol) for name, video in labelled.items()}
    summaries = list(by_video.values())
    by_phase = {}
    for phase in phases:
        by_phase[phase] = _mean_scores([summary.phases[phase] for summary in summaries])
    accuracies = [summary.accuracy for summary in summaries]
    delays = []
    for video in labelled.values():
        delays += transition_delays(video.predicted, video.truth, video.seconds)
    return ScoreSummary(
        protocol=protocol,
        accuracy=float(np.mean(accuracies)),
        accuracy_sd=float(np.std(accuracies, ddof=1)) if len(accuracies) > 1 else None,
        pooled_accuracy=float(np.average(accuracies, weights=[summary.samples for summary in summaries])),
        **dict(_mean_scores(list(by_phase.values()))),
        edit_score=float(np.mean([summary.edit_score for summary in summaries])),
        f1_at_10=_segment_f1(labelled.values(), 0.10),
        f1_at_25=_segment_f1(labelled.values(), 0.25),
        f1_at_50=_segment_f1(labelled.values(), 0.50),
        transition_delay_seconds=mean_of_known(delays),
        missed_transitions=delays.count(None),
        phases=by_phase,
        videos=by_video,
    )
