"""Running a schedule on Ray Tune, which places the trials and reuses their workers."""

import gc
import logging
import os
import shutil
import warnings
from typing import Any
from unittest.mock import patch

from ray import tune
from ray.tune.execution.tune_controller import TuneController
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from search.plan import Search
from search.running import worker
from search.running.cluster import Share
from search.running.scheduling import Schedule

_TRIALS_PER_RUN = 1000  # Tune keeps some 40 kB for each trial until its run ends
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # a search resumes from Optuna's storage
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}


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


def _pass_on(schedule: Schedule, trial_id: str, result: dict[str, Any]) -> bool:
    """Whether the trial goes on. The report is taken out of `result`, which Tune keeps."""
    report = worker.Report.model_validate_json(result.pop("report"))
    return bool(schedule.guarded(lambda: schedule.hear(trial_id, report)))


class _Referee(FIFOScheduler):
    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        self._schedule = schedule

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.CONTINUE if _pass_on(self._schedule, trial.trial_id, result) else self.STOP


class _Halt(tune.Stopper):
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Tune skips the scheduler for a result that says `done`, so a trial's last report is heard here."""
        if result.get("done") and "report" in result:
            _pass_on(self._schedule, trial_id, result)
        return False

    def stop_all(self) -> bool:
        return self._schedule.halt is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.stopper.NoopStopper, ()  # Tune pickles its settings, for snapshots that we never read


def _reuse_unless_starting(
    controller: TuneController, trial: Any, reuse: Any = TuneController._maybe_reuse_cached_actor
) -> bool:
    """Tune would kill a starting worker to give its trial a free one, so short trials would never get a second."""
    starting = controller._trial_to_actor.get(trial) in controller._actor_manager._live_actors_to_ray_actors_resources
    return not starting and reuse(controller, trial)


def run_level(search: Search, schedule: Schedule, share: Share) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    logging.getLogger("ray.air").setLevel(logging.CRITICAL)
    scratch = search.folder / "tune"
    try:
        while schedule.has_work:  # also if a worker was lost after the last trial had been handed out
            with (
                patch.dict(os.environ, _TUNE_SETTINGS, TUNE_MAX_PENDING_TRIALS_PG=str(share.slots)),
                patch.object(TuneController, "_maybe_reuse_cached_actor", _reuse_unless_starting),
                warnings.catch_warnings(action="ignore"),
            ):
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
            if schedule.has_work:
                gc.collect()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    if schedule.halt:
        raise schedule.halt
