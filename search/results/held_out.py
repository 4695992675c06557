"""Scoring a trial on the test videos. Every use of them is recorded."""

import time
from pathlib import Path

import numpy as np

from cholec.backbones.settings import Input
from cholec.cascade.calibration import confidence
from cholec.cascade.evaluation import Evaluation, StrategyScore, evaluate
from cholec.cascade.strategies import Evidence, Strategy
from cholec.data.dataset import Manifest
from cholec.data.inputs import frame_numbers
from cholec.errors import InputError
from cholec.files.writing import write_text
from cholec.metrics.intervals import Difference, paired_difference
from cholec.metrics.summary import ComparedVideo, ScoreSummary, summarize
from cholec.metrics.tools import tool_scores
from cholec.prediction import Prediction
from cholec.settings import Document, Frozen
from search.errors import SearchError
from search.plan import Search
from search.planning.leaks import refuse_leaks_stated_since
from search.results.finalists import Finalist, pick
from search.status.documents import UseOfTestVideos
from search.status.notes import note_test_use
from search.tracking.client import needs_mlflow
from search.tracking.run_contents import evaluation_metrics, metrics_at
from search.tracking.runs import Runs
from search.trial import chain
from search.trial.features import Features
from search.trial.kinds import ChosenBy
from search.workspace.folder import Location


class HeldOutScores(Frozen):
    search: str
    generated: bool
    input: Input
    phases: tuple[str, ...]
    time: float
    trial: int
    chosen_by: ChosenBy
    refit: bool
    purpose: str
    accuracy: float  # of the kept cascade
    evaluation: Evaluation
    gain: Difference  # of the cascade over its baseline
    scores: ScoreSummary  # of the kept cascade
    tools: dict[str, float] | None  # where the backbone has a tool head
    predictions: str  # the folder
    uses: int  # of the test videos by this search, with this one
    logged_to_mlflow: bool

    def document(self) -> Document:
        """Return the JSON form, which also has each strategy's score at its top level."""
        strategies: dict[str, StrategyScore] = self.evaluation.strategies
        return super().document() | {name: score.document() for name, score in strategies.items()}


def _tool_scores(search: Search, features: Features) -> dict[str, float] | None:
    if not features.backbone or not features.source.settings.learns_tools:
        return None
    videos, dataset = search.plan.split.test, search.stages().dataset
    weights = features.backbone.weights()
    matrix, bias = weights["heads.tools.weight"].numpy(), weights["heads.tools.bias"].numpy()
    logits = np.concatenate([features[video] @ matrix.T + bias for video in videos])
    return tool_scores(logits, np.concatenate([dataset.tools(video) for video in videos]))


def _write_predictions(folder: Path, data: Manifest, evidence: dict[str, Evidence], kept: Strategy) -> ScoreSummary:
    """Write what the `kept` strategy says for each video, and return its scores."""
    phases, rate = data.procedure.phases, data.sample_rate
    predicted = {}
    for name, video in evidence.items():
        ids, deciders = kept.apply(video)
        frames = frame_numbers(len(ids), rate, data.videos[name].fps)
        prediction = Prediction(phases, rate, frames, ids, confidence(video.logits, video.temperature), deciders)
        write_text(folder / f"{name}-phase.txt", prediction.phases_text())
        predicted[name] = ComparedVideo(ids, video.truth, np.arange(len(ids)) / rate)
    return summarize(predicted, phases)


def _log_to_mlflow(finalist: Finalist, use: UseOfTestVideos, evaluation: Evaluation, uses: int) -> bool:
    """Return whether MLflow took the scores. They are in the workspace either way."""
    prefix = "test_refit" if use.refit else "test"
    metrics = evaluation_metrics(evaluation, prefix)
    metrics |= {f"{prefix}/{name}": value for name, value in (use.tools or {}).items()}
    try:
        with needs_mlflow():
            runs = Runs(finalist.search)
            runs.log(runs.run_of(finalist.record), metrics_at(time.time(), metrics))
            runs.log(runs.parent, tags={"test_uses": str(uses)})
    except SearchError:
        return False
    return True


def _score(finalist: Finalist, refit: bool) -> HeldOutScores:
    search, number = finalist.search, finalist.record.number
    plan, stages = search.plan, search.stages()
    run = finalist.run()
    features, cascade = chain.refit(stages, finalist.recipe, run) if refit else (run.features, run.cascade)
    recognizer = finalist.recognizer(features, cascade)
    features = features.on_this_device()

    purpose = "scored after a refit" if refit else "scored"
    use = UseOfTestVideos(time=time.time(), trial=number, purpose=purpose, chosen_by=finalist.chosen_by, refit=refit)
    note_test_use(search.folder, use)  # before they are read, so that an interrupted use counts too
    evidence = {video: recognizer.evidence(features[video], stages.dataset.phases(video)) for video in plan.split.test}
    strategies = finalist.result.strategies
    evaluation = evaluate(evidence, {name: [strategy] * len(evidence) for name, strategy in strategies.items()})
    folder = search.folder / "test" / (f"trial-{number}-refit" if refit else f"trial-{number}")
    scores = _write_predictions(folder, plan.data, evidence, strategies["cascade"])

    kept = evaluation.strategies["cascade"]
    gain = paired_difference(kept.per_video, evaluation.strategies["baseline"].per_video)
    tools = _tool_scores(search, features)
    found = {"accuracy": kept.accuracy, "evaluation": evaluation.document(), "gain": gain, "tools": tools}
    use = use.model_copy(update=found)
    uses = note_test_use(search.folder, use)
    return HeldOutScores(
        search=plan.name,
        generated=plan.data.procedure.generated,
        input=finalist.recipe.source.settings.input,
        phases=plan.data.procedure.phases,
        time=use.time,
        trial=number,
        chosen_by=finalist.chosen_by,
        refit=refit,
        purpose=purpose,
        accuracy=kept.accuracy,
        evaluation=evaluation,
        gain=gain,
        scores=scores,
        tools=tools,
        predictions=str(folder),
        uses=uses,
        logged_to_mlflow=_log_to_mlflow(finalist, use, evaluation, uses),
    )


def score_on_test(
    name: str, *, workspace: Location = None, trial: int | None = None, refit: bool = False
) -> HeldOutScores:
    """Score every strategy on the test videos with the settings that the search chose, and write its predictions.

    Args:
        name: The search.
        workspace: The workspace's folder, if it is not the default one.
        trial: Another trial than the winner.
        refit: Whether to first retrain every stage on the training plus validation videos.
    """
    with Search.reading(workspace, name) as search:
        if not search.plan.split.test:
            raise InputError(f"The split of '{name}' has no test videos.")
        finalist = pick(search, trial)
        if finalist.recipe.source.settings.input == "imported":
            refuse_leaks_stated_since(search)
        return _score(finalist, refit)
