"""All phase scores for a set of videos, as one JSON-ready document."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cholec.data.procedure import CHOLEC80_PHASES, UNLABELLED, plain
from cholec.errors import InputError
from cholec.metrics.protocols import Protocol, score_video
from cholec.metrics.segments import edit_score, overlap_counts, transition_delays

PHASE_METRICS = ("jaccard", "precision", "recall", "f1")
_OVERLAPS = (10, 25, 50)  # percent


@dataclass(frozen=True)
class Outcome:
    """One video's predictions beside its truth."""

    predicted: np.ndarray
    truth: np.ndarray
    seconds: np.ndarray

    def labelled(self) -> "Outcome":
        keep = self.truth != UNLABELLED
        return Outcome(self.predicted[keep], self.truth[keep], self.seconds[keep])


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None and not np.isnan(value)]
    return float(np.mean(known)) if known else None


def summarize(outcomes: Mapping[str, Outcome], phases: Sequence[str], protocol: Protocol = "strict") -> dict[str, Any]:
    """Scores are averaged over videos, then over phases. What a protocol leaves out is None."""
    if protocol != "strict" and list(map(plain, phases)) != list(map(plain, CHOLEC80_PHASES)):
        raise InputError(f"The {protocol} protocol is defined for Cholec80's phases only. Use strict.")
    labelled = {name: outcome.labelled() for name, outcome in outcomes.items()}
    videos: dict[str, dict[str, Any]] = {}
    for name, outcome in labelled.items():
        scores = score_video(outcome.predicted, outcome.truth, outcome.seconds, len(phases), protocol)
        videos[name] = {
            "samples": len(outcome.truth),
            "accuracy": scores.accuracy,
            "edit_score": edit_score(outcome.predicted, outcome.truth),
            "phases": {
                phase: {metric: mean_of_known([min(getattr(scores, metric)[i], 1.0)]) for metric in PHASE_METRICS}
                for i, phase in enumerate(phases)
            },
        }
    by_phase = {
        phase: {m: mean_of_known(video["phases"][phase][m] for video in videos.values()) for m in PHASE_METRICS}
        for phase in phases
    }
    accuracies = [video["accuracy"] for video in videos.values()]
    delays = [d for o in labelled.values() for d in transition_delays(o.predicted, o.truth, o.seconds)]

    def f1_at(overlap: int) -> float:
        hits, said, true = np.sum([overlap_counts(o.predicted, o.truth, overlap / 100) for o in labelled.values()], 0)
        return float(2 * hits / (said + true))

    return {
        "protocol": protocol,
        "accuracy": float(np.mean(accuracies)),
        "accuracy_sd": float(np.std(accuracies, ddof=1)) if len(accuracies) > 1 else None,
        "pooled_accuracy": float(np.average(accuracies, weights=[video["samples"] for video in videos.values()])),
        **{metric: mean_of_known(scores[metric] for scores in by_phase.values()) for metric in PHASE_METRICS},
        "edit_score": mean_of_known(video["edit_score"] for video in videos.values()),
        **{f"f1_at_{overlap}": f1_at(overlap) for overlap in _OVERLAPS},
        "transition_delay_seconds": mean_of_known(delays),
        "missed_transitions": delays.count(None),
        "phases": by_phase,
        "videos": videos,
    }
