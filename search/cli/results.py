"""Commands that score and report."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import search as api
from search.cli.terminal import Document, JsonOption, SearchName, TrialOption, View, WorkspaceOption, show, working
from search.tables import Table, gain_text, paper_tables, percent, video_list

CHOSEN = {"search": "the search's best", "confirmation": "the confirmed winner", "user": "your choice"}
_METRICS = ("jaccard", "precision", "recall", "f1")
_NOT_LOGGED = "MLflow could not be reached, so this was not logged there."


def _summary_table(scores: Document, title: str) -> Table:
    delay = scores["transition_delay_seconds"]
    rows = [
        ["Accuracy %", percent(scores["accuracy"])],
        ["  SD over videos", percent(scores["accuracy_sd"])],
        ["Pooled accuracy %", percent(scores["pooled_accuracy"])],
        *([f"{metric.capitalize()} %", percent(scores[metric])] for metric in _METRICS),
        ["Edit score %", percent(scores["edit_score"])],
        *([f"F1@{overlap} %", percent(scores[f"f1_at_{overlap}"])] for overlap in (10, 25, 50)),
        ["Transition delay, s", "-" if delay is None else f"{delay:.1f}"],
        ["Missed transitions", str(scores["missed_transitions"])],
    ]
    return Table(f"{title}: {scores['protocol']}, {video_list(list(scores['videos']))}", ["Metric", "Value"], rows)


def test_view(result: Document) -> View:
    refit = ", refit on training plus validation videos" * result["refit"]
    view: View = [
        f"Trial {result['trial']} ({CHOSEN[result['chosen_by']]}{refit}), on the test videos.",
        *paper_tables(result["evaluation"], result["phases"]),
        _summary_table(result["scores"], "The kept cascade"),
        f"Cascade minus baseline: {gain_text(result['gain'])}.",
    ]
    if tools := result["tools"]:
        view.append(
            f"Tools: accuracy {percent(tools['tool_accuracy'])}% for each label, "
            f"{percent(tools['tool_accuracy_all'])}% for all at once; mAP {percent(tools['tool_map'])}%."
        )
    if result["input"] == "tool_signals":
        view.append(
            "The input is annotated tool signals, not pictures, so these scores cannot be set beside a paper's."
        )
    view.append(f"Predictions are in {result['predictions']}.")
    view.append(f"This search has now used its test videos {result['uses']} time(s).")
    return view + ([] if result["logged_to_mlflow"] else [_NOT_LOGGED])


def test(
    name: SearchName,
    refit: Annotated[bool, Option("--refit", help="First retrain on training plus validation videos.")] = False,
    trial: TrialOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the winner on the test videos. Every use is recorded."""
    with working("Scoring"):
        result = api.score_on_test(name, workspace=workspace, trial=trial, refit=refit)
    show(result, test_view, as_json)


def report_view(result: Document) -> View:
    written = f"Wrote {result['out']}, about trial {result['trial']} ({CHOSEN[result['chosen_by']]})."
    return [written] if result["logged_to_mlflow"] else [written, _NOT_LOGGED]


def report(
    name: SearchName,
    out: Annotated[Path, Option(help="The HTML file to write.")],
    trial: TrialOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write one self-contained HTML page about a search."""
    with working("Drawing"):
        result = api.write_report(name, out, workspace=workspace, trial=trial)
    show(result, report_view, as_json)


def _score_view(scores: Document) -> View:
    def rows(entries: Document, metrics: tuple[str, ...]) -> list[list[str]]:
        return [[name, *(percent(entry[metric]) for metric in metrics)] for name, entry in entries.items()]

    view: View = [
        Table("Videos", ["Video", "Accuracy %", "Edit score %"], rows(scores["videos"], ("accuracy", "edit_score"))),
        Table(
            "Phases", ["Phase", *(f"{metric.capitalize()} %" for metric in _METRICS)], rows(scores["phases"], _METRICS)
        ),
        _summary_table(scores, "All videos"),
    ]
    if "against" in scores:
        other = percent(scores["against"]["accuracy"])
        view.append(f"Against the other's {other}%: {gain_text(scores['difference'])}.")
    return view


def score(
    predictions: Annotated[Path, Argument(help="A file, or a folder of them.")],
    truth: Annotated[Path, Argument(help="An annotation file, or a folder of them.")],
    protocol: Literal["strict", "relaxed", "relaxed-matlab"] = "strict",
    fps: Annotated[float | None, Option(help="The rate that the predictions' frame column counts in.")] = None,
    truth_fps: Annotated[float | None, Option(help="The same for the truth; default 25.")] = None,
    first_id: Annotated[int | None, Option(help="The predictions' first phase id, 0 or 1.")] = None,
    against: Annotated[Path | None, Option(help="Other predictions, for a paired comparison.")] = None,
    workspace: Annotated[Path | None, Option(hidden=True)] = None,
    as_json: JsonOption = False,
) -> None:
    """Score anybody's prediction files."""
    rates = {"fps": fps, "truth_fps": truth_fps}
    show(
        api.score(predictions, truth, protocol=protocol, first_id=first_id, against=against, **rates),
        _score_view,
        as_json,
    )
