"""A search in MLflow: one parent run for a search, a child for each trial."""

import json
import os
from collections.abc import Sequence
from typing import Any

from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException

from cholec.cascade.evaluation import Evaluation
from search.plan import Search
from search.records import Recipe, Record
from search.store import client_for

Key = tuple[str, int]  # level and number
_RUN_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_OBJECTIVE_NOTE = "`val/cascade_accuracy` was used for choosing, so it flatters. `cholec test` scores unseen videos."


def _flat(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _swept(values: tuple[float, ...]) -> object:
    return values[0] if len(values) == 1 else f"{len(values)} values from {min(values)} to {max(values)}"


def recipe_params(recipe: Recipe) -> dict[str, Any]:
    """Named as in a space. Transition models show only where they differ from the baseline."""
    baseline, sweep = recipe.models.baseline.flat(), recipe.sweep
    changes = {key: value for key, value in recipe.models.transition.flat().items() if baseline.get(key) != value}
    cascade = {
        "buffer_size": _swept(sweep.buffer_size),
        "threshold": _swept(sweep.threshold),
        "per_phase": sweep.per_phase,
    }
    phase_model = baseline | {"transition": changes | {"context": recipe.models.context}}
    phase_model |= {"ensemble": len(recipe.models.members)}
    phase_model |= {f"companion_{i}": network.flat() for i, network in enumerate(recipe.models.companions)}
    backbone = recipe.source.settings.in_effect() | (
        {"out_of_fold": recipe.source.folds} if recipe.source.folds > 1 else {}
    )
    return _flat({"backbone": backbone, "phase_model": phase_model, "cascade": cascade})


def evaluation_metrics(evaluation: Evaluation, prefix: str) -> dict[str, float]:
    """Pairs go by number, since MLflow refuses some characters that phase names may hold."""
    metrics = {f"{prefix}/{name}_accuracy": score.accuracy for name, score in evaluation.strategies.items()}
    metrics[f"{prefix}/transition_share"] = evaluation.strategies["cascade"].transition_share
    metrics |= {f"{prefix}_calibration/{name}": value for name, value in evaluation.calibration}
    for i, pair in enumerate(evaluation.pairs):
        metrics |= {f"{prefix}_pairs/{i}-{i + 1}_{model}": value for model, value in pair if value is not None}
    return metrics


def _result_metrics(record: Record) -> dict[str, float]:
    if (result := record.outcome.result) is None:
        return {}
    kept = result.strategies["cascade"]
    metrics = evaluation_metrics(result.evaluation, "val") | {
        "chosen/temperature": result.temperature,
        "chosen/buffer_size": kept.buffer_size,
        "seconds": record.outcome.ended - record.outcome.began,
    }
    if len(set(kept.thresholds)) == 1:
        metrics["chosen/threshold"] = kept.thresholds[0]
    else:
        metrics |= {f"chosen/threshold_{phase}": value for phase, value in enumerate(kept.thresholds)}
    if result.backbone_epoch:
        metrics |= {f"val_backbone/{name}": value for name, value in result.backbone_epoch.metrics.items()}
    return metrics


def _run_name(record: Record) -> str:
    """With its outcome, since MLflow's list of runs shows no metric until asked to."""
    kind = "backbone" if record.level == "backbone" else "trial"
    outcome = record.state if record.objective is None else f"{record.objective:.1%}"
    name = f"{kind} {record.number} {record.group}{' (reference)' if record.reference else ''}"
    return name if record.state == "running" else f"{name}: {outcome}"


class Runs:
    """A search's runs. Every write may be repeated, so after any failure a new object can simply carry on."""

    def __init__(self, search: Search) -> None:
        self._search, plan = search, search.plan
        self.client = client_for(search.workspace)
        self.experiment = self._experiment(f"cholec {plan.data.name}")
        self.ids: dict[Key, str] = {}
        self.finished: set[Key] = set()
        self._epochs_logged: dict[Key, int] = {}
        parent, token = None, None
        while True:
            page = self.client.search_runs(
                [self.experiment], f"tags.search_id = '{plan.id}'", ViewType.ALL, 500, None, token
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
        self.parent: str = parent or self._create(plan.name, plan.created, {"mlflow.note.content": self._note()})

    def _experiment(self, name: str) -> str:
        if (found := self.client.get_experiment_by_name(name)) is None:
            local = None if os.environ.get("MLFLOW_TRACKING_URI") else f"{self._search.workspace.artifacts_uri}/runs"
            try:
                return self.client.create_experiment(name, local, {"mlflow.experimentKind": "custom_model_development"})
            except MlflowException:  # another search may have just made it
                if (found := self.client.get_experiment_by_name(name)) is None:
                    raise
        if found.lifecycle_stage != "active":
            self.client.restore_experiment(found.experiment_id)
        return found.experiment_id

    def _note(self) -> str:
        generated = "**Generated data.** " if self._search.plan.data.procedure.generated else ""
        return f"{generated}Each child run is one trial. {_OBJECTIVE_NOTE}"

    def _create(self, name: str, started: float, tags: dict[str, str]) -> str:
        plan = self._search.plan
        shared = {
            "search": plan.name,
            "search_id": plan.id,
            "data": plan.data.name + (" (generated)" if plan.data.procedure.generated else ""),
            "data_fingerprint": plan.fingerprint,
            "mlflow.source.name": "cholec search",
            "mlflow.user": os.environ.get("USER", "cholec"),
        }
        return self.client.create_run(self.experiment, int(started * 1000), shared | tags, name).info.run_id

    def log(
        self,
        run: str,
        when: float,
        metrics: dict[str, float],
        params: dict[str, Any] | None = None,
        tags: dict[str, str] | None = None,
        points: Sequence[Metric] = (),
    ) -> None:
        self.client.log_batch(
            run,
            [*points, *(Metric(name, value, int(when * 1000), 0) for name, value in metrics.items())],
            [Param(name, str(value)[:6000]) for name, value in (params or {}).items()],
            [RunTag(name, value) for name, value in (tags or {}).items()],
        )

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

    def write(self, record: Record) -> str:
        """Bring a trial's run up to date, and return its id."""
        key, plan, outcome = (record.level, record.number), self._search.plan, record.outcome
        if key in self.finished:
            return self.ids[key]
        told = {"state": record.state, "code_version": record.code_version, "device": outcome.device}
        told |= {
            "error": outcome.error or "",
            "computed": ", ".join(f"{n} {kind}" for kind, n in outcome.computed.items()),
        }
        tags = {name: value for name, value in told.items() if value} | {"mlflow.runName": _run_name(record)}
        if new := key not in self.ids:
            place = {"level": record.level, "trial": str(record.number), "mlflow.parentRunId": self.parent}
            self.ids[key] = self._create(_run_name(record), record.started, tags | place)
        elif key not in self._epochs_logged:
            self.client.update_run(self.ids[key], "RUNNING")
        run, logged = self.ids[key], self._epochs_logged.get(key)
        points = [
            # MLflow drops a point that it has already, so the time is one that a replay repeats.
            Metric(f"curve/{name}", value, int(plan.created * 1000) + epoch.number, epoch.number)
            for epoch in record.curve[logged:]
            for name, value in {"train_loss": epoch.loss, "val_score": epoch.score, **epoch.metrics}.items()
            if value is not None
        ]
        ended = record.finished is not None and record.state != "running"
        if ended:  # first, since MLflow reads the whole run to find its folder
            whole = {"record": record.model_dump(mode="json"), "seed": plan.seed, "split": plan.split.model_dump()}
            whole |= {"folds": plan.folds, "data": plan.data.name, "data_fingerprint": plan.fingerprint}
            self.client.log_text(run, json.dumps(whole), "trial.json")
        params = recipe_params(record.recipe) | {"seed": plan.seed} if record.recipe and logged is None else {}
        if params or points or ended:
            self.log(
                run,
                record.finished or 0,
                _result_metrics(record),
                params,
                tags if (params or ended) and not new else {},
                points,
            )
        self._epochs_logged[key] = len(record.curve)
        if ended:
            self.client.set_terminated(run, _RUN_STATUS[record.state], int((record.finished or 0) * 1000))
            self.finished.add(key)
            del self._epochs_logged[key]
        return run
