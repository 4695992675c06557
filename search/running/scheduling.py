"""One level of a search: which trial runs next, which are stopped early, and which are tried again."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from search.errors import SearchError
from search.plan import Search
from search.running import worker
from search.space.definition import Pruning
from search.study.pruning import Rungs
from search.study.trials import Study
from search.trial.records import Outcome, Record, Source, State

_MAX_ATTEMPTS = 3  # a trial that keeps losing its worker is taken to be what kills it
_FAILURES_TO_GIVE_UP = 5
DISK_FULL = "The disk is full. Free some space (see `cholec cache`), then run the same command to resume."


@dataclass(frozen=True)
class Observer:
    clock: Callable[[], float]  # seconds that the search has run, over all its resumes
    changed: Callable[[Record], None]
    backbone_ready: Callable[[Source], None]


class Schedule:
    """Which trials run, and what becomes of each."""

    def __init__(
        self, search: Search, study: Study, trials: int, deadline: float, pruning: Pruning | None, observer: Observer
    ) -> None:
        self._search, self._study, self._trials, self._deadline = search, study, trials, deadline
        self._pruning, self._observer = pruning, observer
        self._rungs = Rungs(pruning) if pruning else None
        self._live: dict[str, Record] = {}  # by Tune's id
        self._attempts: Counter[int] = Counter()
        self._failures: list[str] = []
        self._any_sound = False
        self.halt: BaseException | None = None  # why the level must end now
        for record in study.records():
            self._any_sound |= record.state in ("complete", "pruned")
            if self._rungs and record.state != "running":
                self._rungs.close(record)

    @property
    def has_work(self) -> bool:
        """However short the time, a level runs until one trial has come through."""
        in_time = self._observer.clock() < self._deadline or not (self._any_sound or self._live)
        return not self.halt and (bool(self._study.unfinished) or (self._study.count < self._trials and in_time))

    @property
    def running(self) -> int:
        return len(self._live)

    def start(self, tune_id: str) -> worker.Job | None:
        if self._search.workspace.nearly_full:
            raise SearchError(DISK_FULL)
        record = self._study.ask()
        if record.recipe is None:
            self._finish(record, "failed")
            return None
        self._live[tune_id] = record
        self._observer.changed(record)
        return worker.Job(
            workspace=str(self._search.workspace.root),
            search=self._search.plan.name,
            search_id=self._search.plan.id,
            level=record.level,
            recipe=record.recipe,
            pruning=self._pruning,
        )

    def hear(self, tune_id: str, report: worker.Report) -> bool:
        """Whether the trial goes on."""
        record = self._live[tune_id]
        folds = record.fold_scores + ([] if report.fold_score is None else [report.fold_score])
        record = record.model_copy(update={"curve": [*record.curve, *report.epochs], "fold_scores": folds})
        if outcome := report.outcome:
            if outcome.disk_full or (outcome.error and self._search.workspace.nearly_full):
                raise SearchError(DISK_FULL)
            record = record.model_copy(update={"outcome": outcome})
        if outcome or (self._rungs and not self._rungs.goes_on(record)):
            del self._live[tune_id]
            self._finish(record, "pruned" if not outcome else "failed" if outcome.error else "complete")
            return False
        self._live[tune_id] = record
        self._observer.changed(record)
        if report.backbone:
            self._observer.backbone_ready(report.backbone)
        return True

    def ended(self, tune_id: str) -> None:
        """A trial that ends without having said how has lost its worker, and is tried again under its number."""
        if (record := self._live.pop(tune_id, None)) and not self.halt:
            self._attempts[record.number] += 1
            if self._attempts[record.number] < _MAX_ATTEMPTS:
                self._study.unfinished.append(record.number)
            else:
                error = f"Its worker died {_MAX_ATTEMPTS} times; it may have run out of memory."
                self._finish(record.model_copy(update={"outcome": Outcome(error=error)}), "failed")

    def _finish(self, record: Record, state: State) -> None:
        ending = {"state": state, "finished": time.time(), "search_seconds": self._observer.clock()}
        record = record.model_copy(update=ending)
        self._study.tell(record)
        if self._rungs:
            self._rungs.close(record)
        self._observer.changed(record)
        self._any_sound |= state != "failed"
        if not self._any_sound:
            self._failures.append(str(record.outcome.error))
            if len(self._failures) >= _FAILURES_TO_GIVE_UP:
                causes = "\n".join(dict.fromkeys(self._failures))
                raise SearchError(
                    f"The first {len(self._failures)} trials all failed, so the search stopped:\n{causes}"
                )

    def guarded(self, action: Callable[[], Any]) -> Any:
        """Tune would blame an error here on a trial and call again, so it is kept until Tune has stopped."""
        try:
            return action()
        except Exception as error:
            self.halt = self.halt or (SearchError(DISK_FULL) if self._search.workspace.nearly_full else error)
            return None
