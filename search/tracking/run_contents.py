"""What MLflow is told about a trial: its name, tags, parameters, metrics and file."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from mlflow.entities import Metric
from pydantic import field_validator

from cholec.cascade.evaluation import Evaluation
from cholec.data.splits import Split
from cholec.settings import Document, Migration, Settings, Tree
from search.plan import Plan, folds_of_format_1
from search.trial.records import Recipe, Record

TRIAL_FILE = "trial.json"


def _trial_file_from_format_1(stored: Document) -> Document:
    kept = {name: value for name, value in stored.items() if name != "folds"}
    return kept | {"more_folds": folds_of_format_1(stored["split"], stored["folds"])}


class TrialFile(Settings):
    """All that `cholec rerun` needs. A file without a `format` is of format 1."""

    migrations: ClassVar[Mapping[int, Migration]] = {1: _trial_file_from_format_1}

    format: Literal[2] = 2
    record: Record
    seed: int
    split: Split
    more_folds: tuple[Split, ...]
    data: str
    data_fingerprint: str

    @field_validator("record", mode="before")
    @classmethod
    def _of_any_format(cls, record: Record | Document) -> Record:
        return Record.parse_stored(record, "The trial") if isinstance(record, dict) else record

    @classmethod
    def of(cls, plan: Plan, record: Record) -> "TrialFile":
        """Gather the file for the trial of `record`, from the `plan` of its search."""
        return cls(
            record=record,
            seed=plan.seed,
            split=plan.split,
            more_folds=plan.more_folds,
            data=plan.data.name,
            data_fingerprint=plan.fingerprint,
        )


def _flat(tree: Tree, prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in tree.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _swept(values: tuple[float, ...]) -> object:
    return values[0] if len(values) == 1 else f"{len(values)} values from {min(values)} to {max(values)}"


def recipe_params(recipe: Recipe) -> dict[str, object]:
    """Return the settings of `recipe`, named as in a space. Transition models show only where they differ."""
    models, sweep, request = recipe.models, recipe.sweep, recipe.source.request
    backbone = request.settings.in_effect()
    if request.out_of_fold > 1:
        backbone["out_of_fold"] = request.out_of_fold
    baseline = models.baseline.flat()
    transition = {key: value for key, value in models.transition.flat().items() if baseline.get(key) != value}
    phase_model = baseline | {"transition": transition | {"context": models.context}, "ensemble": len(models.members)}
    for index, network in enumerate(models.members[1:]):
        phase_model[f"companion_{index}"] = network.flat()
    cascade = {
        "buffer_size": _swept(sweep.buffer_size),
        "threshold": _swept(sweep.threshold),
        "per_phase": sweep.per_phase,
    }
    return _flat({"backbone": backbone, "phase_model": phase_model, "cascade": cascade})


def evaluation_metrics(evaluation: Evaluation, prefix: str) -> dict[str, float]:
    """Return the scores of `evaluation` under names that start with `prefix`.

    Pairs go by number, since MLflow refuses some characters that phase names may hold.
    """
    metrics = {f"{prefix}/{name}_accuracy": score.accuracy for name, score in evaluation.strategies.items()}
    metrics[f"{prefix}/transition_share"] = evaluation.strategies["cascade"].transition_share
    metrics |= {f"{prefix}_calibration/{name}": value for name, value in evaluation.calibration}
    for first, pair in enumerate(evaluation.pairs):
        for model, value in pair:
            if value is not None:
                metrics[f"{prefix}_pairs/{first}-{first + 1}_{model}"] = value
    return metrics


def _result_metrics(record: Record) -> dict[str, float]:
    result = record.outcome.result
    if result is None:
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
    """The name ends with the outcome, since MLflow's list of runs shows no metric until it is asked to."""
    kind = "backbone" if record.level == "backbone" else "trial"
    name = f"{kind} {record.number} {record.group}{' (reference)' if record.reference else ''}"
    if record.state == "running":
        return name
    outcome = record.state if record.objective is None else f"{record.objective:.1%}"
    return f"{name}: {outcome}"


def trial_tags(record: Record) -> dict[str, str]:
    """Return the tags of the run for `record`."""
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


def trial_params(plan: Plan, record: Record) -> dict[str, object]:
    """Return the parameters of the run for `record`, in the search with this `plan`."""
    return recipe_params(record.recipe) | {"seed": plan.seed} if record.recipe else {}


def metrics_at(seconds: float, values: dict[str, float]) -> list[Metric]:
    """Return `values` as metrics without a step, stamped with this time in `seconds`."""
    return [Metric(name, value, int(seconds * 1000), 0) for name, value in values.items()]


def trial_metrics(plan: Plan, record: Record, after_epoch: int = 0) -> list[Metric]:
    """Return the learning curve of `record` from `after_epoch` on, and its results.

    MLflow drops a point that it has already, so each takes its time from `plan`, and a replay repeats it.
    """
    metrics = []
    for epoch in record.curve[after_epoch:]:
        milliseconds = int(plan.created * 1000) + epoch.number
        values = {"train_loss": epoch.loss, "val_score": epoch.score, **epoch.metrics}
        for name, value in values.items():
            if value is not None:
                metrics.append(Metric(f"curve/{name}", value, milliseconds, epoch.number))
    return metrics + metrics_at(record.finished or 0, _result_metrics(record))
