"""What MLflow is told about a trial: its name, tags, parameters, metrics and file."""

import json
from typing import Any

from cholec.cascade.evaluation import Evaluation
from search.plan import Plan
from search.trial.records import Recipe, Record

TRIAL_FILE = "trial.json"
Point = tuple[str, float, int, int]  # a metric's name, value, time in milliseconds, and step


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


def trial_tags(record: Record) -> dict[str, str]:
    outcome = record.outcome
    tags = {
        "level": record.level,
        "trial": str(record.number),
        "state": record.state,
        "code_version": record.code_version,
        "device": outcome.device,
        "error": outcome.error,
        "computed": ", ".join(f"{count} {kind}" for kind, count in outcome.computed.items()),
        "mlflow.runName": _run_name(record),
    }
    return {name: value for name, value in tags.items() if value}


def trial_params(plan: Plan, record: Record) -> dict[str, Any]:
    return recipe_params(record.recipe) | {"seed": plan.seed} if record.recipe else {}


def points_at(when: float, metrics: dict[str, float]) -> list[Point]:
    return [(name, value, int(when * 1000), 0) for name, value in metrics.items()]


def trial_points(plan: Plan, record: Record, after_epoch: int = 0) -> list[Point]:
    """MLflow drops a point that it has already, so each has a time that a replay repeats."""
    curve = [
        (f"curve/{name}", value, int(plan.created * 1000) + epoch.number, epoch.number)
        for epoch in record.curve[after_epoch:]
        for name, value in {"train_loss": epoch.loss, "val_score": epoch.score, **epoch.metrics}.items()
        if value is not None
    ]
    return curve + points_at(record.finished or 0, _result_metrics(record))


def trial_file(plan: Plan, record: Record) -> str:
    """All that `cholec rerun` needs."""
    whole = {"record": record.model_dump(mode="json"), "seed": plan.seed, "split": plan.split.model_dump()}
    return json.dumps(whole | {"folds": plan.folds, "data": plan.data.name, "data_fingerprint": plan.fingerprint})
