"""One level of a search on Ray Tune: Optuna proposes, Tune places and runs, ASHA stops."""

import gc
import logging
import os
import shutil
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from search import worker
from search.cluster import Share
from search.errors import SearchError
from search.plan import Search
from search.pruning import Rungs
from search.records import Outcome, Record, Source, State
from search.space import Pruning
from search.study import Study

_MAX_ATTEMPTS = 3  # a trial that keeps losing its worker is taken to be what kills it
_FAILURES_TO_GIVE_UP = 5
_TRIALS_PER_RUN = 250  # Tune keeps some 40 kB for each trial until its run ends
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # a search resumes from Optuna's storage
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}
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


class _Proposer(Searcher):
    def __init__(self, schedule: Schedule, slots: int) -> None:
        super().__init__()
        self._schedule, self._slots = schedule, slots

    def suggest(self, trial_id: str) -> Any:
        while self._schedule.has_work:
            if self._schedule.running >= self._slots:
                return None
            if job := self._schedule.guarded(lambda: self._schedule.start(trial_id)):
                return {"job": job.model_dump_json()}
        return Searcher.FINISHED  # lets Tune release idle actors, with their GPUs and locks

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._schedule.guarded(lambda: self._schedule.ended(trial_id))

    def save(self, checkpoint_path: str) -> None:
        """All state is in Optuna's storage."""


class _Referee(FIFOScheduler):
    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        self._schedule = schedule

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        report = worker.Report.model_validate_json(result.pop("report"))
        return (
            self.CONTINUE if self._schedule.guarded(lambda: self._schedule.hear(trial.trial_id, report)) else self.STOP
        )


class _Halt(tune.Stopper):
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Tune skips the scheduler for a result that says `done`, so a trial's last report is heard here."""
        if result.get("done") and "report" in result:
            report = worker.Report.model_validate_json(result.pop("report"))
            self._schedule.guarded(lambda: self._schedule.hear(trial_id, report))
        return False

    def stop_all(self) -> bool:
        return self._schedule.halt is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.stopper.NoopStopper, ()  # Tune pickles its settings, for snapshots that we never read


def run_level(search: Search, schedule: Schedule, share: Share) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    logging.getLogger("ray.air").setLevel(logging.CRITICAL)
    scratch = search.folder / "tune"
    try:
        while schedule.has_work:  # also if a worker was lost after the last trial had been handed out
            with patch.dict(os.environ, _TUNE_SETTINGS), warnings.catch_warnings(action="ignore"):
                tune.run(
                    worker.trial,
                    name="level",
                    search_alg=_Proposer(schedule, share.slots),
                    scheduler=_Referee(schedule),
                    stop=_Halt(schedule),
                    num_samples=_TRIALS_PER_RUN,
                    resources_per_trial={"cpu": share.cpus, "gpu": share.gpus},
                    reuse_actors=True,
                    storage_path=str(scratch),
                    trial_dirname_creator=lambda trial: trial.trial_id,
                    raise_on_failed_trial=False,
                    verbose=0,
                )
            gc.collect()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    if schedule.halt:
        raise schedule.halt
