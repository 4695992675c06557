"""Scoring a trial on the test videos. Nothing else reads them, and every use is recorded."""

import time
from contextlib import suppress
from typing import Any

import numpy as np
from mlflow.exceptions import MlflowException

from cholec.cascade.calibration import confidence
from cholec.cascade.evaluation import evaluate
from cholec.data.inputs import frame_numbers
from cholec.errors import InputError
from cholec.files.writing import write_text
from cholec.metrics.intervals import paired_difference
from cholec.metrics.summary import PredictedVideo, summarize
from cholec.metrics.tools import tool_scores
from cholec.prediction import Prediction
from search.plan import Search
from search.planning.new_search import refuse_leaks_stated_since
from search.results.finalists import pick
from search.status.summary import note_test_use
from search.tracking.run_contents import evaluation_metrics
from search.tracking.runs import Runs
from search.trial import chain
from search.trial.stages import Features
from search.workspace.folder import Location


def _tool_scores(features: Features, videos: tuple[str, ...]) -> dict[str, float] | None:
    if not features.backbone or not features.source.settings.learns_tools:
        return None
    weights = features.backbone.weights()
    matrix, bias = weights["heads.tools.weight"].numpy(), weights["heads.tools.bias"].numpy()
    logits = np.concatenate([features[video] @ matrix.T + bias for video in videos])
    return tool_scores(logits, np.concatenate(list(map(features.stages.dataset.tools, videos))))


def score_on_test(
    name: str, *, workspace: Location = None, trial: int | None = None, refit: bool = False
) -> dict[str, Any]:
    """Every strategy's scores with the settings that the search chose, and one prediction file for each video.

    `refit` first retrains every stage on the training plus validation videos.
    """
    with Search.reading(workspace, name) as search:
        return _score(search, trial, refit)


def _score(search: Search, trial: int | None, refit: bool) -> dict[str, Any]:
    name = search.plan.name
    plan, stages = search.plan, search.stages()
    if not plan.split.test:
        raise InputError(f"The split of '{name}' has no test videos.")
    finalist = pick(search, trial)
    if finalist.recipe.source.settings.input == "imported":
        refuse_leaks_stated_since(search)
    run, number = finalist.run(), finalist.record.number
    features, cascade = chain.refit(stages, finalist.recipe, run) if refit else (run.features, run.cascade)
    recognizer = finalist.recognizer(features, cascade)
    features = features.on_this_device()

    use: dict[str, Any] = {
        "time": time.time(),
        "trial": number,
        "chosen_by": finalist.chosen_by,
        "refit": refit,
        "accuracy": None,
    }
    use["purpose"] = "scored after a refit" if refit else "scored"
    note_test_use(search.folder, use)
    evidence = {video: recognizer.evidence(features[video], stages.dataset.phases(video)) for video in plan.split.test}
    strategies, phases, rate = finalist.result.strategies, plan.data.procedure.phases, plan.data.sample_rate
    evaluation = evaluate(evidence, {key: [strategy] * len(evidence) for key, strategy in strategies.items()})
    folder = search.folder / "test" / f"trial-{number}{'-refit' if refit else ''}"
    outcomes = {}
    for video, seen in evidence.items():
        seconds, (ids, deciders) = np.arange(len(seen.truth)) / rate, strategies["cascade"].apply(seen)
        frames = frame_numbers(len(ids), rate, plan.data.videos[video].fps)
        sure = confidence(seen.logits, seen.temperature)
        prediction = Prediction(phases, rate, frames, ids, sure, deciders)
        write_text(folder / f"{video}-phase.txt", prediction.phases_text())  # `write` keeps out of a workspace
        outcomes[video] = PredictedVideo(ids, seen.truth, seconds)

    scores, tools = evaluation.strategies, _tool_scores(features, plan.split.test)
    result = {
        "search": name,
        "generated": plan.data.procedure.generated,
        "input": finalist.recipe.source.settings.input,
        "phases": list(phases),
        **use,
        "accuracy": scores["cascade"].accuracy,
        **{key: score.model_dump() for key, score in scores.items()},
        "evaluation": evaluation.model_dump(),
        "gain": paired_difference(scores["cascade"].per_video, scores["baseline"].per_video).model_dump(),
        "scores": summarize(outcomes, phases).document(),
        "tools": tools,
        "predictions": str(folder),
    }
    uses = note_test_use(search.folder, use | {key: result[key] for key in ("accuracy", "evaluation", "gain", "tools")})
    logged = False
    with suppress(MlflowException):  # the scores are in the workspace whatever becomes of MLflow
        runs, prefix = Runs(search), "test_refit" if refit else "test"
        metrics = evaluation_metrics(evaluation, prefix) | {f"{prefix}/{k}": v for k, v in (tools or {}).items()}
        runs.log(runs.run_of(finalist.record), time.time(), metrics)
        runs.log(runs.parent, time.time(), {}, tags={"test_uses": str(len(uses))})
        logged = True
    return result | {"uses": len(uses), "logged_to_mlflow": logged}
