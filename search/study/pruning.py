"""ASHA among like trials. Tune's own cannot tell groups apart, spare a reference trial, or resume from the record."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from search.space.definition import Pruning
from search.trial.records import Record

_MIN_PEERS = 2  # other trials at a rung, below which nothing is judged


def is_rung(epoch: int, pruning: Pruning) -> bool:
    rung = pruning.grace
    while rung < epoch:
        rung *= pruning.reduction
    return rung == epoch


class Rungs:
    def __init__(self, pruning: Pruning) -> None:
        self._pruning = pruning
        self._scores: dict[tuple[str, str], list[float]] = defaultdict(list)  # sorted, by group and rung
        self._passed: dict[int, set[str]] = defaultdict(set)  # by each running trial

    def _reached(self, record: Record) -> Iterator[tuple[str, float]]:
        best_so_far = accumulate((epoch.score or 0 for epoch in record.curve), max)
        for epoch, score in zip(record.curve, best_so_far, strict=True):
            if is_rung(epoch.number, self._pruning):
                yield f"epoch {epoch.number}", score
        for fold, score in enumerate(record.fold_scores, start=1):
            yield f"fold {fold}", score

    def goes_on(self, record: Record) -> bool:
        """Enter the trial's new rungs, and say whether it is among the best at each."""
        verdict = True
        for rung, score in self._reached(record):
            if rung not in self._passed[record.number]:
                self._passed[record.number].add(rung)
                peers = self._scores[record.group if rung.startswith("epoch") else "", rung]
                better = len(peers) - bisect_right(peers, score)
                verdict &= len(peers) < _MIN_PEERS or better < (len(peers) + 1) / self._pruning.reduction
                insort(peers, score)
        return verdict or record.reference

    def close(self, record: Record) -> None:
        self.goes_on(record)
        self._passed.pop(record.number, None)
