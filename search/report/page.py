"""Gathering a search's report. It reads validation videos only; test scores come from the record of their uses."""

import io
import shlex
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure
from ruamel.yaml import YAML

from cholec.cascade.calibration import reliability
from cholec.cascade.evaluation import Evaluation, labelled_logits
from cholec.cascade.rule import BASELINE
from cholec.cascade.strategies import Evidence, Strategy
from cholec.cascade.sweep import Sweep, accuracy_table, grid
from cholec.data.procedure import UNLABELLED
from cholec.files.outputs import Outputs
from cholec.settings import Frozen, Tree
from search.errors import SearchError
from search.plan import Plan, Search
from search.report import figures, tables
from search.results.finalists import Finalist, pick
from search.status.summary import search_status
from search.study.storage import importances, ranked, read_records
from search.tracking.client import needs_mlflow
from search.tracking.run_contents import recipe_params
from search.tracking.runs import Runs
from search.trial.kinds import ChosenBy
from search.workspace.folder import Location


class WrittenReport(Frozen):
    """Which trial a report is about, and where it went."""

    search: str
    trial: int
    chosen_by: ChosenBy
    out: str
    logged_to_mlflow: bool


@dataclass(frozen=True)
class _Figures:
    progress: Figure
    importance: Figure | None  # None where too few different trials completed
    sweep: Figure
    reliability: Figure
    confusion: Figure
    ribbons: dict[str, Figure]  # by video


def write_report(
    name: str, out: str | Path, *, workspace: Location = None, trial: int | None = None, force: bool = False
) -> WrittenReport:
    """Write one self-contained HTML page about a search and its winner, and log it to the search's run in MLflow.

    Args:
        name: The search.
        out: The file to write.
        workspace: The workspace's folder, if it is not the default one.
        trial: Another trial than the winner. MLflow then gets `report-trial-N.html` beside the winner's `report.html`.
        force: Whether to replace a file that is not an unchanged earlier report.
    """
    out = Path(out)
    outputs = Outputs("report", force)
    outputs.check([out])
    with Search.reading(workspace, name) as search:
        finalist = pick(search, trial)
        html = _page(finalist)
    outputs.write(out, html.encode())
    logged = _log(search, html, "report.html" if trial is None else f"report-trial-{trial}.html")
    return WrittenReport(
        search=name, trial=finalist.record.number, chosen_by=finalist.chosen_by, out=str(out), logged_to_mlflow=logged
    )


def _log(search: Search, html: str, file_name: str) -> bool:
    try:
        with needs_mlflow():
            runs = Runs(search)
            runs.client.log_text(runs.parent, html, file_name)
    except SearchError:  # the page is written whatever becomes of MLflow
        return False
    return True


def _page(finalist: Finalist) -> str:
    plan, result = finalist.search.plan, finalist.result
    status = search_status(plan.name, workspace=finalist.search.workspace)
    tests = [use for use in status.tests if use.trial == finalist.record.number and use.accuracy is not None]
    last_test = tests[-1] if tests else None
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("search.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(data_uri=figures.data_uri, date=_date)
    return environment.get_template("page.html.jinja").render(
        plan=plan,
        status=status,
        finalist=finalist,
        scores=result.evaluation.strategies,
        kept=result.strategies["cascade"],
        evaluation=result.evaluation,
        test=last_test,
        test_evaluation=Evaluation.model_validate(last_test.evaluation) if last_test else None,
        tables=tables,
        figures=_figures(finalist),
        settings=recipe_params(finalist.recipe),
        space=_as_yaml(plan.space),
        command=_command_to_repeat(plan, status.trials.finished),
    )


def _figures(finalist: Finalist) -> _Figures:
    data = finalist.search.plan.data
    phases = data.procedure.phases
    kept = finalist.result.strategies["cascade"]
    evidence = finalist.run().evidence
    videos = list(evidence.values())
    ribbons = {}
    for name, video in evidence.items():
        ids, deciders = kept.apply(video)
        rows = {"Truth": video.truth, "Baseline": video.baseline, "Cascade": ids}
        ribbons[name] = figures.ribbon(rows, deciders != BASELINE, phases, data.sample_rate)
    return _Figures(
        progress=_progress(finalist.search),
        importance=_importance(finalist.search),
        sweep=_sweep(videos, finalist.recipe.sweep, len(phases)),
        reliability=_reliability(videos),
        confusion=figures.confusion(_confusion_counts(videos, kept, len(phases)), phases),
        ribbons=ribbons,
    )


def _progress(search: Search) -> Figure:
    complete = ranked(read_records(search, "phase_model"))
    in_order = sorted(complete, key=lambda record: record.search_seconds)
    minutes = [record.search_seconds / 60 for record in in_order]
    return figures.progress(minutes, [record.objective or 0 for record in in_order])


def _importance(search: Search) -> Figure | None:
    shares = {}
    for name, share in importances(search).items():
        shares[name.removeprefix("phase_model.").removeprefix("architecture.")] = share
    return figures.importance(shares) if shares else None


def _sweep(videos: list[Evidence], sweep: Sweep, classes: int) -> Figure:
    by_video = accuracy_table(videos, "calibrated", *grid(sweep.buffer_size, sweep.thresholds, classes))
    accuracies = by_video.mean(axis=0).reshape(len(sweep.thresholds), -1)
    return figures.sweep(sweep.buffer_size, sweep.thresholds, accuracies)


def _reliability(videos: list[Evidence]) -> Figure:
    diagrams = {}
    for title, calibrated in (("Before calibration", False), ("After calibration", True)):
        logits, truth = labelled_logits(videos, calibrated)
        diagrams[title] = reliability(logits, truth, 1.0)
    return figures.reliability(diagrams)


def _confusion_counts(videos: Collection[Evidence], strategy: Strategy, classes: int) -> np.ndarray:
    counts = np.zeros((classes, classes), int)  # (true, predicted)
    for video in videos:
        ids, _ = strategy.apply(video)
        labelled = video.truth != UNLABELLED
        np.add.at(counts, (video.truth[labelled], ids[labelled]), 1)
    return counts


def _command_to_repeat(plan: Plan, trials: int) -> str:
    new_name = f"{plan.name[:50]}-again"  # within the limit of 60 characters
    words = ["cholec", "search", "space.yaml", "--data", plan.data.name, "--name", new_name]
    return shlex.join([*words, "--seed", str(plan.seed), "--trials", str(trials)])


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def _as_yaml(tree: Tree) -> str:
    text = io.StringIO()
    YAML(typ="safe").dump(tree, text)
    return text.getvalue()
