"""Registering a trial's model, and moving an alias to it unless that would be a step back."""

import hashlib
import json
import re
import tempfile
import uuid
from pathlib import Path
from typing import Any

from filelock import FileLock

from cholec.errors import InputError
from cholec.settings import digest
from search.plan import Search
from search.registry.packaging import package
from search.registry.versions import FORMAT, Registry, checked_alias, difference
from search.results.finalists import Finalist, pick
from search.status.summary import search_status
from search.tracking.client import needs_mlflow
from search.tracking.runs import Runs
from search.workspace.folder import Location, checked_name


def _lineage(finalist: Finalist) -> dict[str, str]:
    plan, evaluation = finalist.search.plan, finalist.result.evaluation
    scores = dict(zip(evaluation.videos, evaluation.strategies["cascade"].per_video, strict=True))
    videos = sorted(scores, key=lambda video: plan.data.videos[video].labels)  # one order, whatever the folds
    tags = {
        "format": FORMAT,
        "search": plan.name,
        "search_id": plan.id,
        "trial": finalist.record.number,
        "chosen_by": finalist.chosen_by,
        "seed": plan.seed,
        "code_version": finalist.record.code_version,
        "data": plan.data.name,
        "data_fingerprint": plan.fingerprint,
        "generated": str(plan.data.procedure.generated).lower(),
        "input": finalist.recipe.source.settings.input,
        "backbone": finalist.recipe.source.label,
        "architecture": finalist.record.group,
        "phases": ", ".join(plan.data.procedure.phases),
        "sample_rate": plan.data.sample_rate,
        "objective": finalist.result.objective,
        "baseline_accuracy": evaluation.strategies["baseline"].accuracy,
        "validation_videos": " ".join(videos),
        "validation_fingerprint": digest([plan.data.videos[video].labels for video in videos]),
        "per_video": json.dumps([round(scores[video], 4) for video in videos]),
    }
    return {name: str(value) for name, value in tags.items()}


def _with_confirmation(tags: dict[str, str], search: Search) -> dict[str, str]:
    """A version of this search takes its mean from the confirmation that holds now, which may be later than it."""
    confirmation = search_status(search.plan.name, workspace=search.workspace).document()["confirmation"]
    if confirmation and tags.get("search_id") == search.plan.id:
        tag = "folds_objective" if confirmation["backbones"] == "folds" else "confirmed_objective"
        for row in confirmation["finalists"]:
            if str(row["trial"]) == tags["trial"] and row["mean"] is not None:
                return tags | {tag: str(row["mean"])}
    return tags


def _refuse_step_back(tags: dict[str, str], holder: dict[str, str], name: str) -> None:
    if reason := difference(tags, holder):
        raise InputError(f"This model cannot be compared with {name}: they differ in their {reason}. Use --force.")
    # A mean over folds covers the search's training videos too, so it compares within that search alone.
    best_first = ["folds_objective"] * (tags["search_id"] == holder["search_id"]) + ["confirmed_objective", "objective"]
    score = next(tag for tag in best_first if tag in tags and tag in holder)
    if float(tags[score]) < float(holder[score]):
        raise InputError(
            f"This model is worse than {name} on the same validation videos: {float(tags[score]):.2%} against "
            f"{float(holder[score]):.2%}. Use --force, or another --alias."
        )


def _description(tags: dict[str, str]) -> str:
    generated = "**Trained on generated data.** " if tags["generated"] == "true" else ""
    return (
        f"{generated}A {tags['architecture']} cascade on `{tags['backbone']}`: trial {tags['trial']} of the search "
        f"`{tags['search']}`. Validation accuracy {float(tags['objective']):.1%}, against "
        f"{float(tags['baseline_accuracy']):.1%} for its baseline; those videos were used to choose it."
    )


@needs_mlflow()
def promote(
    name: str,
    model: str,
    *,
    workspace: Location = None,
    alias: str = "champion",
    trial: int | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Register the search's winner, or `trial`, as a version of `model`. The same model is never registered twice."""
    checked_name(model, "model")
    checked_alias(alias)
    with Search.reading(workspace, name) as search:
        finalist, registry = pick(search, trial), Registry(search.workspace)
        run = finalist.run()
        recognizer = finalist.recognizer(run.features, run.cascade)
    with tempfile.TemporaryDirectory() as scratch, FileLock(search.workspace.root / "promote.lock"):
        recognizer.save(saved := Path(scratch, "recognizer"))
        content = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(saved.iterdir())))).hexdigest()[:24]
        tags, known = _with_confirmation(_lineage(finalist), search) | {"content": content}, registry.find(model)
        versions = registry.versions(model) if known else {}
        number = next((number for number, each in versions.items() if each.tags.get("content") == content), None)
        if known and alias in known.aliases and int(known.aliases[alias]) != number and not force:
            _refuse_step_back(
                tags, _with_confirmation(versions[int(known.aliases[alias])].tags, search), f"{model}@{alias}"
            )
        if created := number is None:
            client, run_id = registry.client, Runs(search).run_of(finalist.record)
            place = f"model-{uuid.uuid4().hex[:8]}"  # never over the files of another version
            client.log_artifacts(run_id, str(package(recognizer.description, saved, Path(scratch))), place)
            if not known:
                client.create_registered_model(model, description="Surgical phase recognition, from `cholec promote`.")
            source = f"{client.get_run(run_id).info.artifact_uri}/{place}"
            number = int(
                client.create_model_version(model, source, run_id, tags, description=_description(tags)).version
            )
        assert number is not None
        previous = registry.point(model, alias, number)
    return {
        "model": model,
        "version": number,
        "alias": alias,
        "previous": previous,
        "created": created,
        "trial": finalist.record.number,
        "chosen_by": finalist.chosen_by,
        "objective": finalist.result.objective,
        "generated": search.plan.data.procedure.generated,
        "tracking_uri": re.sub(r"//[^/]*@", "//", registry.uri),
    }
