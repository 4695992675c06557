"""Retraining a search's finalists on fresh seeds, since the top trial of many is partly luck."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass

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
from search.running.cluster import ray_cluster
from search.running.messages import SearchAddress
from search.running.resources import Share
from search.status import logs
from search.status.documents import Confirmation, ConfirmedTrial, Retraining
from search.status.locks import sole_driver
from search.status.notes import write_confirmation
from search.status.summary import search_status
from search.study.storage import ranked, read_records
from search.trial.plugins import require_unchanged
from search.trial.records import Outcome, Recipe, Record, Result
from search.trial.sources import for_retraining
from search.workspace.folder import Location, Workspace

MAX_RUNS = 1000
_DEFAULT_SEEDS = 3


@dataclass(frozen=True)
class _Repeat:
    recipe: Recipe
    seed: int
    folds: list[Split]


def _finalists(search: Search, records: list[Record], top: int) -> list[Finalist]:
    """Return the best `top` trials that differ from each other."""
    distinct: dict[str, Record] = {}
    for record in ranked(records):
        assert record.recipe
        distinct.setdefault(record.recipe.model_dump_json(), record)
    if not distinct:
        raise InputError(f"The search '{search.plan.name}' has no complete trial yet.")
    finalists = [Finalist.of(search, record, "search") for record in list(distinct.values())[:top]]
    require_unchanged(search.plan.plugins, [finalist.recipe.models for finalist in finalists])
    return finalists


def _repeats(finalist: Finalist, seeds: int, backbones: Retraining) -> list[_Repeat]:
    plan, recipe = finalist.search.plan, finalist.recipe
    if backbones != "reuse":
        recipe = recipe.with_source(for_retraining(recipe.source))
    if backbones == "folds":
        folds_of_each = [[fold] for fold in plan.split.folds(seeds)]
    else:
        folds_of_each = [[plan.split, *plan.more_folds]] * seeds
    return [_Repeat(recipe, derive_seed(plan.seed, "confirm", run), folds) for run, folds in enumerate(folds_of_each)]


def _execute(search: Search, repeats: list[_Repeat], share: Share) -> list[Outcome]:
    task = worker.retrain.options(num_cpus=share.cpus, num_gpus=share.gpus)
    started: list[ray.ObjectRef] = []
    for repeat in repeats:
        if len(started) >= share.slots:
            ray.wait(started, num_returns=len(started) - share.slots + 1)
        started.append(task.remote(SearchAddress.of(search), repeat.recipe.document(), repeat.seed, repeat.folds))
    try:
        outcomes: list[Outcome] = ray.get(started)
    except ray.exceptions.RayError as error:  # after Ray's own retries
        cause = getattr(error, "cause", None)
        if isinstance(cause, SearchError):
            raise cause from None
        logs.note(search.folder, f"Confirming stopped: {error}")
        raise SearchError(
            f"A worker kept dying. What had finished is cached. See `cholec logs {search.plan.name}`."
        ) from None
    for outcome in outcomes:
        if outcome.error:
            logs.note(search.folder, f"A confirmation's run failed: {outcome.error}\n{outcome.traceback}")
    return outcomes


def _video_means(results: list[Result], strategy: str) -> list[float]:
    """Return each video's mean accuracy over the runs that validated on it."""
    scores: dict[str, list[float]] = defaultdict(list)
    for result in results:
        evaluation = result.evaluation
        for video, score in zip(evaluation.videos, evaluation.strategies[strategy].per_video, strict=True):
            scores[video].append(score)
    return [float(np.mean(each)) for each in scores.values()]


def _summary(finalist: Finalist, outcomes: list[Outcome], backbones: Retraining) -> ConfirmedTrial:
    number, kind, in_search = finalist.record.number, finalist.record.group, finalist.result.objective
    errors = [outcome.error for outcome in outcomes if outcome.error]
    if errors:
        return ConfirmedTrial(trial=number, kind=kind, search_objective=in_search, error=errors[0])
    results = [outcome.result for outcome in outcomes if outcome.result]
    objectives = tuple(result.objective for result in results)
    cascade, baseline = _video_means(results, "cascade"), _video_means(results, "baseline")
    mean = float(np.mean(cascade))
    on_the_same_videos = objectives[0] if backbones == "folds" else mean
    return ConfirmedTrial(
        trial=number,
        kind=kind,
        search_objective=in_search,
        objectives=objectives,
        mean=mean,
        sd=float(np.std(objectives, ddof=1)),
        seed_luck=in_search - on_the_same_videos,
        baseline=float(np.mean(baseline)),
        gain=paired_difference(cascade, baseline),
    )


def confirm(
    name: str,
    *,
    workspace: Location = None,
    top: int = 5,
    seeds: int | None = None,
    backbones: Retraining = "reuse",
    gpus: int | None = None,
    cpus: int | None = None,
) -> Confirmation:
    """Retrain a search's best trials several times, and rank them by their mean. Extending the search voids this.

    Args:
        name: The search.
        workspace: The workspace's folder, if it is not the default one.
        top: How many of the best trials.
        seeds: How many runs for each. The default is 3, or with folds one for each GPU if that is more.
        backbones: `reuse` keeps their backbones, `seeds` retrains those too, and `folds` does so on folds of the
            training and validation videos.
        gpus: The most GPUs to use.
        cpus: The most cores to use.
    """
    search = Search.open(Workspace.open(workspace), name)
    if top < 1 or (seeds is not None and seeds < 2) or top * (seeds or 1) > MAX_RUNS:
        raise InputError(f"Confirming takes at least 1 trial and 2 seeds, and at most {MAX_RUNS} runs in all.")
    if backbones != "reuse" and not read_records(search, "backbone", with_recipes=False):
        raise InputError(f"The search '{name}' trained no backbone of its own, so there is none to retrain.")
    trials = search_status(name, workspace=search.workspace).trials
    with sole_driver(search.workspace, name):
        records = read_records(search, "phase_model")
        finalists = _finalists(search, records, top)
        with ray_cluster(search, gpus, cpus) as resources:
            seeds = seeds or (max(_DEFAULT_SEEDS, resources.gpus) if backbones == "folds" else _DEFAULT_SEEDS)
            repeats = [repeat for finalist in finalists for repeat in _repeats(finalist, seeds, backbones)]
            share = resources.share("phase_model" if backbones == "reuse" else "backbone")
            outcomes = _execute(search, repeats, share)
        rows = []
        for index, finalist in enumerate(finalists):
            rows.append(_summary(finalist, outcomes[index * seeds : (index + 1) * seeds], backbones))
        rows.sort(key=lambda row: math.inf if row.mean is None else -row.mean)
        if rows[0].mean is None:
            raise SearchError(f"Every finalist failed on a fresh seed: {rows[0].error}")
        confirmation = Confirmation(
            search=name,
            generated=search.plan.data.procedure.generated,
            time=time.time(),
            finished_trials=trials.finished,
            complete_trials=trials.complete,
            seeds=seeds,
            backbones=backbones,
            winner=rows[0].trial,
            finalists=tuple(rows),
        )
        write_confirmation(search.folder, confirmation)
    return confirmation
