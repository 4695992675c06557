"""Retraining a search's finalists on fresh seeds, since the top trial of many is partly luck."""

import time
from typing import Any, Literal

import numpy as np
import ray

from cholec.data.splits import Split
from cholec.errors import InputError
from cholec.metrics.intervals import paired_difference
from cholec.settings import derive_seed
from search.errors import SearchError
from search.plan import Search
from search.results.finalists import Finalist
from search.running import worker
from search.running.cluster import Share, ray_cluster
from search.space.definition import Space
from search.status.summary import sole_driver, write_note
from search.study.trials import ranked, read_records
from search.trial.records import Outcome, Recipe
from search.workspace.folder import Location, Workspace

Backbones = Literal["reuse", "seeds", "folds"]
MAX_RUNS = 1000


def _runs(finalist: Finalist, seeds: int, backbones: Backbones) -> list[tuple[Recipe, int, list[Split]]]:
    plan, recipe = finalist.search.plan, finalist.recipe
    if backbones != "reuse":
        recipe = recipe.model_copy(update={"source": recipe.source.untrained()})
    splits = (
        [[fold] for fold in plan.split.folds(seeds)] if backbones == "folds" else [plan.split.folds(plan.folds)] * seeds
    )
    return [(recipe, derive_seed(plan.seed, "confirm", i), folds) for i, folds in enumerate(splits)]


def _execute(search: Search, runs: list[tuple[Recipe, int, list[Split]]], share: Share) -> list[Outcome]:
    task = worker.retrain.options(num_cpus=share.cpus, num_gpus=share.gpus)
    started: list[ray.ObjectRef] = []
    for run in runs:
        if len(started) >= share.slots:
            ray.wait(started, num_returns=len(started) - share.slots + 1)
        started.append(task.remote(search, *run))
    try:
        return ray.get(started)
    except ray.exceptions.RayError as error:  # after Ray's own retries
        raise SearchError(f"A worker kept dying ({type(error).__name__}). What had finished is cached.") from None


def _summary(finalist: Finalist, outcomes: list[Outcome], same_videos: bool) -> dict[str, Any]:
    row = {
        "trial": finalist.record.number,
        "kind": finalist.record.group,
        "search_objective": finalist.result.objective,
    }
    if error := next(filter(None, (outcome.error for outcome in outcomes)), None):
        return row | {"mean": None, "error": error}
    results = [outcome.result for outcome in outcomes if outcome.result]
    objectives = [result.objective for result in results]

    def per_video(strategy: str) -> list[float]:
        """Each video's mean over the runs that validated on it."""
        scores: dict[str, list[float]] = {}
        for evaluation in (result.evaluation for result in results):
            for video, score in zip(evaluation.videos, evaluation.strategies[strategy].per_video, strict=True):
                scores.setdefault(video, []).append(score)
        return [float(np.mean(each)) for each in scores.values()]

    mean = float(np.mean(per_video("cascade")))
    return row | {
        "objectives": objectives,
        "mean": mean,
        "sd": float(np.std(objectives, ddof=1)),
        "seed_luck": finalist.result.objective - (mean if same_videos else objectives[0]),
        "baseline": float(np.mean(per_video("baseline"))),
        "gain": paired_difference(per_video("cascade"), per_video("baseline")).model_dump(),
    }


def confirm(
    name: str,
    *,
    workspace: Location = None,
    top: int = 5,
    seeds: int | None = None,
    backbones: Backbones = "reuse",
    gpus: int | None = None,
    cpus: int | None = None,
) -> dict[str, Any]:
    """Retrain the `top` trials `seeds` times each and rank them by their mean. Extending the search voids the result.

    `backbones="seeds"` retrains their backbones too. `"folds"` does so on `seeds` folds of the non-test videos, by
    default one for each GPU.
    """
    search = Search.open(Workspace.open(workspace), name)
    if top < 1 or (seeds is not None and seeds < 2) or top * (seeds or 1) > MAX_RUNS:
        raise InputError(f"Confirming takes at least 1 trial and 2 seeds, and at most {MAX_RUNS} runs in all.")
    if backbones != "reuse" and not Space.parse(search.plan.space).trains_backbones:
        raise InputError(f"The search '{name}' trained no backbone of its own, so there is none to retrain.")
    with sole_driver(search.workspace, name):
        records = read_records(search, "phase_model")
        distinct = {record.recipe.model_dump_json(): record for record in ranked(records)[::-1] if record.recipe}
        if not (finalists := [Finalist.of(search, record, "search") for record in ranked(distinct.values())[:top]]):
            raise InputError(f"The search '{name}' has no complete trial yet.")
        with ray_cluster(search, gpus, cpus) as resources:
            seeds = seeds or (max(3, resources.gpus) if backbones == "folds" else 3)
            runs = [run for finalist in finalists for run in _runs(finalist, seeds, backbones)]
            outcomes = _execute(search, runs, resources.share("phase_model" if backbones == "reuse" else "backbone"))
        rows = [
            _summary(each, outcomes[i * seeds : (i + 1) * seeds], backbones != "folds")
            for i, each in enumerate(finalists)
        ]
        rows.sort(key=lambda row: np.inf if row["mean"] is None else -row["mean"])
        if rows[0]["mean"] is None:
            raise SearchError(f"Every finalist failed on a fresh seed: {rows[0]['error']}")
        confirmation = {
            "search": name,
            "generated": search.plan.data.procedure.generated,
            "time": time.time(),
            "finished_trials": sum(record.state != "running" for record in records),
            "seeds": seeds,
            "backbones": backbones,
            "winner": rows[0]["trial"],
            "finalists": rows,
        }
        write_note(search.folder, "confirmation", confirmation)
    return confirmation
