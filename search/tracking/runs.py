"""A search in MLflow: one parent run for the search, and a child for each trial."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException

from search.plan import Search
from search.tracking.client import client_for, named_store
from search.tracking.run_contents import TRIAL_FILE, TrialFile, metrics_at, trial_metrics, trial_params, trial_tags
from search.trial.kinds import Level
from search.trial.records import Record

TrialKey = tuple[Level, int]
_TRIAL_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_SEARCH_STATUS = {"finished": "FINISHED", "interrupted": "KILLED", "failed": "FAILED"}
_OBJECTIVE_NOTE = "`val/cascade_accuracy` was used for choosing, so it flatters. `cholec test` scores unseen videos."
_MAX_PARAM_LENGTH = 6000  # MLflow's limit
_PAGE = 500


@dataclass(frozen=True)
class Standing:
    """What the parent run says about its search."""

    state: str
    time: float
    trials: Mapping[str, int]  # phase-model trials, by their state
    best: tuple[int, float] | None  # the best trial's number and objective


class Runs:
    """A search's runs. Every write may be repeated, so after any failure a new object can simply carry on."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self.client = client_for(search.workspace)
        self._experiment_id = self._open_experiment(f"cholec {search.plan.data.name}")
        self.ids: dict[TrialKey, str] = {}
        self.finished: set[TrialKey] = set()
        self._epochs_logged: dict[TrialKey, int] = {}
        self.parent = self._find_runs() or self._create_parent()

    def _open_experiment(self, name: str) -> str:
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            folder = None if named_store() else f"{self._search.workspace.artifacts_uri}/runs"
            try:
                return self.client.create_experiment(
                    name, folder, {"mlflow.experimentKind": "custom_model_development"}
                )
            except MlflowException:  # another search may have just made it
                experiment = self.client.get_experiment_by_name(name)
                if experiment is None:
                    raise
        if experiment.lifecycle_stage != "active":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def _stored_runs(self) -> Iterator[Run]:
        query = f"tags.search_id = '{self._search.plan.id}'"
        token = None
        while True:
            page = self.client.search_runs([self._experiment_id], query, ViewType.ALL, _PAGE, page_token=token)
            yield from page
            token = page.token
            if not token:
                return

    def _find_runs(self) -> str | None:
        """Note the trials that MLflow has already, and return the parent's id if it has that."""
        parent = None
        for run in self._stored_runs():
            tags = run.data.tags
            is_deleted = run.info.lifecycle_stage != "active"
            if "level" in tags:
                key = (cast(Level, tags["level"]), int(tags["trial"]))
                self.ids[key] = run.info.run_id
                if is_deleted or run.info.status in _TRIAL_STATUS.values():
                    self.finished.add(key)
            else:
                parent = run.info.run_id
                if is_deleted:
                    self.client.restore_run(parent)
        return parent

    def _create(self, started: float, tags: dict[str, str]) -> str:
        plan = self._search.plan
        search_tags = {
            "search": plan.name,
            "search_id": plan.id,
            "data": plan.data.name + (" (generated)" if plan.data.procedure.generated else ""),
            "data_fingerprint": plan.fingerprint,
            "mlflow.source.name": "cholec search",
            "mlflow.user": os.environ.get("USER", "cholec"),
        }
        return self.client.create_run(self._experiment_id, int(started * 1000), search_tags | tags).info.run_id

    def _create_parent(self) -> str:
        plan = self._search.plan
        generated = "**Generated data.** " if plan.data.procedure.generated else ""
        note = f"{generated}Each child run is one trial. {_OBJECTIVE_NOTE}"
        return self._create(plan.created, {"mlflow.runName": plan.name, "mlflow.note.content": note})

    def log(
        self,
        run: str,
        metrics: Sequence[Metric] = (),
        params: Mapping[str, object] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Write `metrics`, `params` and `tags` to the run with the id `run`, in one call."""
        self.client.log_batch(
            run,
            metrics,
            [Param(name, str(value)[:_MAX_PARAM_LENGTH]) for name, value in (params or {}).items()],
            [RunTag(name, value) for name, value in (tags or {}).items()],
        )

    def write_parent(self, standing: Standing) -> None:
        """Bring the parent run up to date with the search's `standing`."""
        plan = self._search.plan
        params: dict[str, object] = {"seed": plan.seed, "folds": plan.folds}
        params |= {f"split.{part}": " ".join(getattr(plan.split, part)) for part in ("train", "val", "test")}
        metrics: dict[str, float] = {f"trials/{state}": standing.trials[state] for state in _TRIAL_STATUS}
        tags = {}
        if standing.best:
            number, objective = standing.best
            metrics["best/cascade_accuracy"] = objective
            tags["best_trial"] = str(number)
        self.log(self.parent, metrics_at(standing.time, metrics), params, tags)
        self.client.log_dict(self.parent, plan.space, "space.yaml")
        self.client.update_run(self.parent, "RUNNING")
        if standing.state != "running":
            self.client.set_terminated(self.parent, _SEARCH_STATUS[standing.state])

    def interrupt_unfinished(self) -> None:
        """Mark the trials that will run again when the search resumes."""
        for key in self.ids.keys() - self.finished:
            self.client.update_run(self.ids[key], "SCHEDULED")

    def write(self, record: Record) -> None:
        """Bring the run of the trial of `record` up to date."""
        key = (record.level, record.number)
        if key in self.finished:
            return
        plan = self._search.plan
        tags = trial_tags(record) | {"mlflow.parentRunId": self.parent}
        is_first_write = key not in self._epochs_logged
        if key not in self.ids:
            self.ids[key] = self._create(record.started, tags)
        elif is_first_write:  # it was interrupted
            self.client.update_run(self.ids[key], "RUNNING")
        run = self.ids[key]
        params = trial_params(plan, record) if is_first_write else {}
        self.log(run, trial_metrics(plan, record, self._epochs_logged.get(key, 0)), self._unset(run, params), tags)
        self._epochs_logged[key] = len(record.curve)
        if record.state != "running":
            self.client.log_text(run, TrialFile.of(plan, record).model_dump_json(), TRIAL_FILE)
            self.client.set_terminated(run, _TRIAL_STATUS[record.state], int((record.finished or 0) * 1000))
            del self._epochs_logged[key]
            self.finished.add(key)

    def _unset(self, run: str, params: dict[str, object]) -> dict[str, object]:
        """MLflow refuses to change a parameter, and a trial that runs again may have found other ensemble members."""
        already_set = self.client.get_run(run).data.params if params else {}
        return {name: value for name, value in params.items() if name not in already_set}

    def run_of(self, record: Record) -> str:
        """Return the id of the run of `record`, after writing it if MLflow was behind."""
        self.write(record)
        return self.ids[record.level, record.number]
