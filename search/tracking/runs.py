"""A search in MLflow: one parent run for a search, a child for each trial."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from mlflow.entities import Experiment, Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException

from search.plan import Search
from search.tracking.client import client_for
from search.tracking.run_contents import (
    TRIAL_FILE,
    Point,
    points_at,
    trial_file,
    trial_params,
    trial_points,
    trial_tags,
)
from search.tracking.whole_runs import WholeRun, insert
from search.trial.records import Record

Key = tuple[str, int]  # level and number
_RUN_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_OBJECTIVE_NOTE = "`val/cascade_accuracy` was used for choosing, so it flatters. `cholec test` scores unseen videos."


def _as_text(params: dict[str, Any]) -> dict[str, str]:
    return {name: str(value)[:6000] for name, value in params.items()}  # MLflow's limit


class Runs:
    """A search's runs. Every write may be repeated, so after any failure a new object can simply carry on."""

    def __init__(self, search: Search) -> None:
        self._search, plan = search, search.plan
        self.client = client_for(search.workspace)
        self._local = not os.environ.get("MLFLOW_TRACKING_URI")
        self._experiment = self._open_experiment(f"cholec {plan.data.name}")
        self.ids: dict[Key, str] = {}
        self.finished: set[Key] = set()
        self._epochs_logged: dict[Key, int] = {}
        parent, token = None, None
        while True:
            page = self.client.search_runs(
                [self._experiment.experiment_id], f"tags.search_id = '{plan.id}'", ViewType.ALL, 500, None, token
            )
            for run in page:
                tags = run.data.tags
                if "level" not in tags:
                    parent = run.info.run_id
                    if run.info.lifecycle_stage != "active":
                        self.client.restore_run(parent)
                    continue
                self.ids[key := (tags["level"], int(tags["trial"]))] = run.info.run_id
                if run.info.status in _RUN_STATUS.values() or run.info.lifecycle_stage != "active":
                    self.finished.add(key)
            if not (token := page.token):
                break
        self.parent: str = parent or self._create(
            plan.created, {"mlflow.runName": plan.name, "mlflow.note.content": self._note()}
        )

    def _open_experiment(self, name: str) -> Experiment:
        if (found := self.client.get_experiment_by_name(name)) is None:
            folder = f"{self._search.workspace.artifacts_uri}/runs" if self._local else None
            try:
                kind = {"mlflow.experimentKind": "custom_model_development"}
                return self.client.get_experiment(self.client.create_experiment(name, folder, kind))
            except MlflowException:  # another search may have just made it
                if (found := self.client.get_experiment_by_name(name)) is None:
                    raise
        if found.lifecycle_stage != "active":
            self.client.restore_experiment(found.experiment_id)
        return found

    def _note(self) -> str:
        generated = "**Generated data.** " if self._search.plan.data.procedure.generated else ""
        return f"{generated}Each child run is one trial. {_OBJECTIVE_NOTE}"

    def _search_tags(self) -> dict[str, str]:
        plan = self._search.plan
        return {
            "search": plan.name,
            "search_id": plan.id,
            "data": plan.data.name + (" (generated)" if plan.data.procedure.generated else ""),
            "data_fingerprint": plan.fingerprint,
            "mlflow.source.name": "cholec search",
            "mlflow.user": os.environ.get("USER", "cholec"),
        }

    def _create(self, started: float, tags: dict[str, str]) -> str:
        run = self.client.create_run(self._experiment.experiment_id, int(started * 1000), self._search_tags() | tags)
        return run.info.run_id

    def _log(self, run: str, points: Sequence[Point], params: dict[str, Any], tags: dict[str, str]) -> None:
        self.client.log_batch(
            run,
            [Metric(*point) for point in points],
            [Param(*param) for param in _as_text(params).items()],
            [RunTag(*tag) for tag in tags.items()],
        )

    def log(
        self,
        run: str,
        when: float,
        metrics: dict[str, float],
        params: dict[str, Any] | None = None,
        tags: dict[str, str] | None = None,
    ) -> None:
        self._log(run, points_at(when, metrics), params or {}, tags or {})

    def write_parent(self, status: dict[str, Any]) -> None:
        plan, client = self._search.plan, self.client
        params = {"seed": plan.seed, "folds": plan.folds} | {f"split.{part}": " ".join(v) for part, v in plan.split}
        metrics = {f"trials/{state}": status["trials"][state] for state in _RUN_STATUS}
        tags = {}
        if best := status["best"]:
            metrics["best/cascade_accuracy"], tags["best_trial"] = best["objective"], str(best["trial"])
        self.log(self.parent, status["updated"], metrics, params, tags)
        client.log_dict(self.parent, plan.space, "space.yaml")
        client.update_run(self.parent, "RUNNING")
        if status["state"] != "running":
            client.set_terminated(
                self.parent, {"finished": "FINISHED", "failed": "FAILED"}.get(status["state"], "KILLED")
            )

    def interrupt_unfinished(self) -> None:
        """They will run again when the search resumes."""
        for key in self.ids.keys() - self.finished:
            self.client.update_run(self.ids[key], "SCHEDULED")

    def write(self, records: Iterable[Record]) -> None:
        """Bring these trials' runs up to date. Each may appear once."""
        whole: dict[Key, WholeRun] = {}
        for record in records:
            if (key := (record.level, record.number)) in self.finished:
                continue
            tags = trial_tags(record) | {"mlflow.parentRunId": self.parent}
            if record.state == "running":
                self._update(key, record, tags)
            elif self._local and key not in self.ids:
                whole[key] = self._whole(record, tags)
            else:
                self._finish(key, record, tags)
        if whole:
            self.ids.update(zip(whole, insert(self.client, self._experiment, list(whole.values())), strict=True))
            self.finished.update(whole)

    def run_of(self, record: Record) -> str:
        """Its id, after writing it if MLflow was behind."""
        self.write([record])
        return self.ids[record.level, record.number]

    def _update(self, key: Key, record: Record, tags: dict[str, str]) -> None:
        plan, logged = self._search.plan, self._epochs_logged.get(key)
        if key not in self.ids:
            self.ids[key] = self._create(record.started, tags)
        elif logged is None:  # it was interrupted
            self.client.update_run(self.ids[key], "RUNNING")
        params = trial_params(plan, record) if logged is None else {}
        self._log(self.ids[key], trial_points(plan, record, logged or 0), params, tags)
        self._epochs_logged[key] = len(record.curve)

    def _finish(self, key: Key, record: Record, tags: dict[str, str]) -> None:
        self._update(key, record, tags)
        self.client.log_text(self.ids[key], trial_file(self._search.plan, record), TRIAL_FILE)
        self.client.set_terminated(self.ids[key], _RUN_STATUS[record.state], int((record.finished or 0) * 1000))
        del self._epochs_logged[key]
        self.finished.add(key)

    def _whole(self, record: Record, tags: dict[str, str]) -> WholeRun:
        plan = self._search.plan
        return WholeRun(
            status=_RUN_STATUS[record.state],
            start_time=int(record.started * 1000),
            end_time=int((record.finished or 0) * 1000),
            tags=self._search_tags() | tags,
            params=_as_text(trial_params(plan, record)),
            points=trial_points(plan, record),
            files={TRIAL_FILE: trial_file(plan, record)},
        )
