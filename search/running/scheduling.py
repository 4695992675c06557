"""One level of a search: which trial runs next, which are stopped early, and which are tried again."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from search.errors import DISK_FULL, SearchError
from search.plan import Search
from search.running.failures import Failures
from search.running.messages import Job, Report, SearchAddress
from search.space.definition import Pruning
from search.status import logs
from search.study.pruning import Rungs
from search.study.trials import Study
from search.trial.kinds import TrialStatus
from search.trial.records import Outcome, Record
from search.trial.sources import MadeFeatures

_MAX_ATTEMPTS = 3  # a trial that keeps losing its worker is taken to be what kills it
_SIGNS_OF_A_CRASH = ("Fatal Python error", "terminate called", "*** SIG")


@dataclass(frozen=True)
class Observer:
    clock: Callable[[], float]  # seconds that the search has run, over all its resumes
    show: Callable[[Record], None]  # a trial's latest state, for the status
    mirror: Callable[[Record], None]  # the same, once it is final or if it is running, for MLflow
    backbone_ready: Callable[[MadeFeatures], None]


class Schedule:
    """Decides which trials run, and what becomes of each. Whoever runs them names each attempt with a key."""

    def __init__(
        self, search: Search, study: Study, deadline: float, pruning: Pruning | None, observer: Observer
    ) -> None:
        """Continue a level from its record.

        Args:
            search: The search.
            study: The level's trials.
            deadline: The time on the observer's clock after which no trial starts.
            pruning: When to compare trials, or None to let them all finish.
            observer: Is told of every change.
        """
        self._search, self._study, self._deadline = search, study, deadline
        self._pruning, self._observer = pruning, observer
        self._rungs = Rungs(pruning) if pruning else None
        self._live: dict[str, Record] = {}
        self._attempts: Counter[int] = Counter()
        records = study.records()
        self._failures = Failures(search.plan.name, records)
        for record in records:
            if self._rungs and record.state != "running":
                self._rungs.close(record)

    @property
    def has_work(self) -> bool:
        """Whether a trial can start. However short the time, a level runs until one trial has come through."""
        needs_a_first = not self._failures.any_success and not self._live
        in_time = self._observer.clock() < self._deadline or needs_a_first
        return bool(self._study.unfinished) or (in_time and self._study.wants_more)

    @property
    def running(self) -> int:
        return len(self._live)

    def start(self, key: str) -> Job | None:
        """Return the next trial, to be run under `key`, or None if its settings do not go together."""
        self._require_room()
        record = self._study.ask()
        if record.recipe is None:
            self._finalize(self._ended(record, "failed"))
            return None
        self._note(record, f"started: {record.params or 'fixed settings'}")
        self._keep_running(key, record)
        return Job(
            search=SearchAddress.of(self._search),
            level=record.level,
            number=record.number,
            recipe=record.recipe.document(),
            pruning=self._pruning,
        )

    def hear(self, key: str, report: Report) -> bool:
        """Take in a `report` from the trial under `key`, and return whether that trial is to go on."""
        if report.halt:
            raise SearchError(report.halt)
        record = self._live.pop(key)
        new_folds = [] if report.fold_score is None else [report.fold_score]
        progress = {"curve": [*record.curve, *report.epochs], "fold_scores": [*record.fold_scores, *new_folds]}
        record = record.model_copy(update=progress)
        if report.outcome and report.outcome.error:
            self._fail(record, report.outcome)
        elif report.outcome:
            self._succeed(record.model_copy(update={"outcome": report.outcome}), "complete")
        elif self._rungs and not self._rungs.goes_on(record):
            self._succeed(record.model_copy(update={"outcome": Outcome(device=report.device)}), "pruned")
        else:
            self._keep_running(key, record)
            if report.backbone:
                self._observer.backbone_ready(report.backbone)
        return key in self._live

    def lose(self, key: str, cause: str) -> None:
        """Note that the trial under `key` lost its worker, for this `cause`. It is tried again under its number."""
        record = self._live.pop(key, None)
        if record is None:  # it had made its last report
            return
        self._note(record, f"lost its worker: {cause}")
        self._attempts[record.number] += 1
        if self._attempts[record.number] < _MAX_ATTEMPTS:
            self._study.unfinished.append(record.number)
            return
        output = logs.output_of(self._search.folder, logs.trial_log_name(record.level, record.number))
        crashes = [line for line in output.splitlines() if line.startswith(_SIGNS_OF_A_CRASH)]
        reason = crashes[0][:200] if crashes else "It left no trace of a crash, so it may have run out of memory"
        self._fail(record, Outcome(error=f"Its worker died {_MAX_ATTEMPTS} times. {reason}."))

    def close(self) -> None:
        """End the level once no trial runs or can start. This raises a SearchError if its last trials all failed."""
        for failure in self._failures.end_with_level():
            self._finalize(failure)

    def _require_room(self) -> None:
        if self._search.workspace.nearly_full:
            raise SearchError(DISK_FULL)

    def _note(self, record: Record, event: str) -> None:
        logs.note(self._search.folder, f"{record.level} {record.number} {event}")

    def _keep_running(self, key: str, record: Record) -> None:
        self._live[key] = record
        self._observer.show(record)
        self._observer.mirror(record)

    def _ended(self, record: Record, state: TrialStatus) -> Record:
        ending = {"state": state, "finished": time.time(), "search_seconds": self._observer.clock()}
        record = record.model_copy(update=ending)
        outcome = record.outcome
        if outcome.result:
            self._note(record, f"complete on {outcome.device}: {outcome.result.objective:.2%}")
        elif outcome.error:
            self._note(record, f"failed: {outcome.error}\n{outcome.traceback or ''}")
        else:
            self._note(record, f"pruned after epoch {len(record.curve)}")
        if state == "failed":
            self._observer.show(record)
        return record

    def _succeed(self, record: Record, state: TrialStatus) -> None:
        record = self._ended(record, state)
        for failure in self._failures.note_success(record.outcome.device):
            self._finalize(failure)
        self._finalize(record)
        self._observer.show(record)

    def _fail(self, record: Record, outcome: Outcome) -> None:
        self._require_room()  # a full disk fails trials in many ways
        record = record.model_copy(update={"outcome": outcome})
        self._study.store(record)
        self._failures.hold(self._ended(record, "failed"))

    def _finalize(self, record: Record) -> None:
        self._study.tell(record)
        if self._rungs:
            self._rungs.close(record)
        self._observer.mirror(record)
