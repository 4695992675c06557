"""ASHA among like trials. Tune's own cannot tell groups apart, spare a reference trial, or resume from the record."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from search.space.definition import Pruning
from search.trial.records import Record

_MIN_PEERS = 2  # other trials at a rung, below which nothing is judged


def is_rung(epoch: int, pruning: Pruning) -> bool:
    """Return whether trials are compared after this `epoch`, under these settings for `pruning`."""
    rung = pruning.grace
    while rung < epoch:
        rung *= pruning.reduction
    return rung == epoch


def epoch_scores(record: Record) -> list[float]:
    """Return, for each epoch of `record`, the score of the weights that the trial would keep if it ended there."""
    scores = [epoch.score or 0 for epoch in record.curve]
    if record.level == "phase_model" and record.recipe and record.recipe.models.baseline.training.keep_epoch == "last":
        return scores
    return list(accumulate(scores, max))


def _is_fully_trained_backbone(record: Record) -> bool:
    """Stopping it would throw away all of its training to save little. A phase model still has its pairs to train."""
    if record.level != "backbone" or record.recipe is None:
        return False
    return len(record.curve) >= record.recipe.source.settings.epochs


@dataclass(frozen=True)
class _Rung:
    group: str  # of the trials that are compared here; all are, after a fold
    name: str


class Rungs:
    """The scores with which a level's trials have reached each rung."""

    def __init__(self, pruning: Pruning) -> None:
        self._pruning = pruning
        self._scores: dict[_Rung, list[float]] = defaultdict(list)  # sorted
        self._entered: dict[int, set[_Rung]] = defaultdict(set)  # by each running trial

    def _reached(self, record: Record) -> Iterator[tuple[_Rung, float]]:
        for epoch, score in zip(record.curve, epoch_scores(record), strict=True):
            if is_rung(epoch.number, self._pruning):
                yield _Rung(record.group, f"epoch {epoch.number}"), score
        for fold, score in enumerate(record.fold_scores, start=1):
            yield _Rung("", f"fold {fold}"), score

    def _is_among_the_best(self, score: float, peers: list[float]) -> bool:
        better = len(peers) - bisect_right(peers, score)
        return len(peers) < _MIN_PEERS or better < (len(peers) + 1) / self._pruning.reduction

    def goes_on(self, record: Record) -> bool:
        """Enter the rungs that the trial of `record` has newly reached, and return whether it is to go on."""
        entered = self._entered[record.number]
        passes = True
        for rung, score in self._reached(record):
            if rung not in entered:
                entered.add(rung)
                passes &= self._is_among_the_best(score, self._scores[rung])
                insort(self._scores[rung], score)
        return passes or record.reference or _is_fully_trained_backbone(record)

    def close(self, record: Record) -> None:
        """Enter whatever rungs the finished trial of `record` has not entered yet."""
        self.goes_on(record)
        del self._entered[record.number]
