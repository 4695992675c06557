"""Running a schedule on Ray Tune, which places the trials and reuses their workers."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from cholec.files.writing import scratch_folder
from cholec.settings import Document
from search.errors import DISK_FULL, SearchError, one_line
from search.plan import Search
from search.ray_internals import environment, sparing_starting_workers
from search.running import worker
from search.running.interrupts import uninterrupted
from search.running.messages import Report
from search.running.resources import Share
from search.running.scheduling import Schedule

T = TypeVar("T")
_TRIALS_PER_RUN = 1000  # Tune keeps some 40 kB for each trial until its run ends
_TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # a search resumes from Optuna's storage
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Link:
    """Passes Tune's calls on to the schedule, until one of them raises.

    Tune would blame such an error on a trial and call again, so it is kept until Tune has stopped.
    """

    def __init__(self, schedule: Schedule, slots: int) -> None:
        self.schedule = schedule
        self.slots = slots
        self.error: Exception | None = None

    @property
    def has_work(self) -> bool:
        return self.error is None and self.schedule.has_work

    def call(self, action: Callable[..., T], *arguments: object) -> T | None:
        """Return what `action` gives for `arguments`, or None if it or an earlier one has raised."""
        if self.error is not None:
            return None
        try:
            with uninterrupted():
                return action(*arguments)
        except Exception as error:
            self.error = error
            return None

    def hear(self, trial_id: str, result: Document) -> bool:
        """Return whether the trial `trial_id` goes on. Its report is taken out of `result`, which Tune keeps."""
        report = Report.model_validate_json(result.pop("report"))
        return bool(self.call(self.schedule.hear, trial_id, report))


class _TrialSource(Searcher):
    def __init__(self, link: _Link) -> None:
        super().__init__()
        self._link = link

    def suggest(self, trial_id: str) -> Any:
        link = self._link
        while link.has_work:
            if link.schedule.running >= link.slots:
                return None
            if job := link.call(link.schedule.start, trial_id):
                return {"job": job.model_dump_json()}
        return Searcher.FINISHED  # lets Tune release idle actors, with their GPUs and locks

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._link.call(self._link.schedule.lose, trial_id, "it ended without a last report")

    def save(self, checkpoint_path: str) -> None:
        """Save nothing at `checkpoint_path`, since all state is in Optuna's storage."""


class _Referee(FIFOScheduler):
    def __init__(self, link: _Link) -> None:
        super().__init__()
        self._link = link

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: Document) -> str:
        return self.CONTINUE if self._link.hear(trial.trial_id, result) else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        error = trial.get_pickled_error() or trial.get_error()
        cause = one_line(error, 2000) if error else "no cause is known"
        self._link.call(self._link.schedule.lose, trial.trial_id, cause)


class _Halt(tune.Stopper):
    def __init__(self, link: _Link) -> None:
        self._link = link

    def __call__(self, trial_id: str, result: Document) -> bool:
        """Tune skips the scheduler for a result that says `done`, so a trial's last report is heard here."""
        if result.get("done") and "report" in result:
            self._link.hear(trial_id, result)
        return False

    def stop_all(self) -> bool:
        return self._link.error is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.stopper.NoopStopper, ()  # Tune pickles its settings, for snapshots that we never read


def _run_tune(link: _Link, share: Share, folder: Path) -> None:
    with (
        environment(_TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(share.slots)}),
        sparing_starting_workers(),
        warnings.catch_warnings(action="ignore"),
    ):
        tune.run(
            worker.trial,
            name="level",
            search_alg=_TrialSource(link),
            scheduler=_Referee(link),
            stop=_Halt(link),
            num_samples=_TRIALS_PER_RUN,
            resources_per_trial={"cpu": share.cpus, "gpu": share.gpus},
            reuse_actors=True,
            storage_path=str(folder),
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
        )


def run_level(search: Search, schedule: Schedule, share: Share) -> None:
    """Run the trials of `schedule`, a level of `search`, each on its `share` of the cluster."""
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    logging.getLogger("ray.air").setLevel(logging.CRITICAL)
    link = _Link(schedule, share.slots)
    with scratch_folder(search.folder) as folder:
        while link.has_work:  # again if a worker was lost after the last trial had been handed out
            _run_tune(link, share, folder)
    link.call(schedule.close)
    if link.error:
        raise SearchError(DISK_FULL) if search.workspace.nearly_full else link.error
