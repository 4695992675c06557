"""Gathering a search's report. It reads validation videos only; test scores come from the record of their uses."""

import io
import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from mlflow.exceptions import MlflowException
from ruamel.yaml import YAML

from cholec.cascade.calibration import reliability
from cholec.cascade.evaluation import Evaluation, labelled_logits
from cholec.cascade.rule import BASELINE
from cholec.cascade.sweep import accuracy_table, grid
from cholec.data.procedure import UNLABELLED
from cholec.files.writing import write_text
from search.plan import Search
from search.report import figures, tables
from search.results.finalists import Finalist, pick
from search.status.summary import search_status
from search.study.storage import importances, ranked, read_records
from search.tracking.run_contents import recipe_params
from search.tracking.runs import Runs
from search.trial.records import Record
from search.workspace.folder import Location


def _search_figures(search: Search, records: list[Record]) -> dict[str, str | None]:
    in_order = sorted(ranked(records), key=lambda record: record.search_seconds)
    progress = figures.progress([r.search_seconds / 60 for r in in_order], [r.objective or 0 for r in in_order])
    shares = {
        name.removeprefix("phase_model.").removeprefix("architecture."): v for name, v in importances(search).items()
    }
    return {
        "progress": figures.data_uri(progress),
        "importance": figures.data_uri(figures.importance(shares)) if shares else None,
    }


def _model_figures(finalist: Finalist) -> dict[str, Any]:
    evidence, data, sweep = finalist.run().evidence, finalist.search.plan.data, finalist.recipe.sweep
    videos, phases, kept = list(evidence.values()), data.procedure.phases, finalist.result.strategies["cascade"]
    table = accuracy_table(videos, "calibrated", *grid(sweep.buffer_size, sweep.thresholds, len(phases)))
    diagrams = {
        title: reliability(*labelled_logits(videos, calibrated), 1.0)
        for title, calibrated in (("Before calibration", False), ("After calibration", True))
    }
    counts, ribbons = np.zeros((len(phases), len(phases)), int), {}
    for name, video in evidence.items():
        ids, deciders = kept.apply(video)
        labelled = video.truth != UNLABELLED
        np.add.at(counts, (video.truth[labelled], ids[labelled]), 1)
        rows = {"Truth": video.truth, "Baseline": video.baseline, "Cascade": ids}
        ribbons[name] = figures.data_uri(figures.ribbon(rows, deciders != BASELINE, phases, data.sample_rate))
    drawn = {
        "sweep": figures.sweep(
            sweep.buffer_size, sweep.thresholds, table.mean(axis=0).reshape(len(sweep.thresholds), -1)
        ),
        "reliability": figures.reliability(diagrams),
        "confusion": figures.confusion(counts, phases),
    }
    return {name: figures.data_uri(figure) for name, figure in drawn.items()} | {"ribbons": ribbons}


def _as_yaml(tree: object) -> str:
    YAML(typ="safe").dump(tree, text := io.StringIO())
    return text.getvalue()


def write_report(name: str, out: str | Path, *, workspace: Location = None, trial: int | None = None) -> dict[str, Any]:
    """Write one self-contained HTML page about the search and its winner, or `trial`, and log it to the parent run."""
    with Search.reading(workspace, name) as search:
        return _write(search, Path(out), trial)


def _write(search: Search, out: Path, trial: int | None) -> dict[str, Any]:
    name = search.plan.name
    plan, finalist, status = search.plan, pick(search, trial), search_status(name, workspace=search.workspace)
    number, result = finalist.record.number, finalist.result
    tests = [use for use in status.tests if use.trial == number and use.accuracy is not None]
    command = ["cholec", "search", "space.yaml", "--data", plan.data.name, "--name", f"{name[:50]}-again"]
    command += ["--seed", str(plan.seed), "--trials", str(status.trials.finished)]
    loader = jinja2.PackageLoader("search.report", ".")
    page = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined).get_template(
        "page.html.jinja"
    )
    html = page.render(
        plan=plan,
        status=status,
        finalist=finalist,
        scores=result.evaluation.strategies,
        kept=result.strategies["cascade"],
        evaluation=result.evaluation,
        test_evaluation=Evaluation.model_validate(tests[-1].evaluation) if tests else None,
        test=tests[-1] if tests else None,
        tables=tables,
        figures=_search_figures(search, read_records(search, "phase_model")) | _model_figures(finalist),
        settings=recipe_params(finalist.recipe),
        space=_as_yaml(plan.space),
        command=shlex.join(command),
        date=lambda seconds: time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds)),
    )
    write_text(out, html)
    logged = False
    with suppress(MlflowException):
        runs = Runs(search)
        runs.client.log_text(runs.parent, html, "report.html")
        logged = True
    return {
        "search": name,
        "trial": number,
        "chosen_by": finalist.chosen_by,
        "out": str(out),
        "logged_to_mlflow": logged,
    }
