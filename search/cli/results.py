"""Commands that use a search's test videos."""

from pathlib import Path
from typing import Annotated

from typer import Option

import search as api
from search.cli.outputs import ForceOption
from search.cli.score import summary_table
from search.cli.terminal import Document, JsonOption, Lines, SearchName, TrialOption, WorkspaceOption, show, working
from search.report.tables import gain_text, paper_tables, percent

CHOSEN = {"search": "the search's best", "confirmation": "the confirmed winner", "user": "your choice"}
NOT_LOGGED = "MLflow could not be reached, so this was not logged there."


def test_view(result: Document) -> Lines:
    from cholec.metrics.summary import ScoreSummary

    refit = ", refit on training plus validation videos" * result["refit"]
    view: Lines = [
        f"Trial {result['trial']} ({CHOSEN[result['chosen_by']]}{refit}), on the test videos.",
        *paper_tables(result["evaluation"], result["phases"]),
        summary_table(ScoreSummary(**result["scores"]), "The kept cascade"),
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
    return view + ([] if result["logged_to_mlflow"] else [NOT_LOGGED])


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


def export_features(
    name: SearchName,
    out: Annotated[Path, Option(help="The folder to write.")],
    trial: TrialOption = None,
    force: ForceOption = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the winner's features, one .npy file for each video."""
    with working("Extracting"):
        result = api.export_features(name, out, workspace=workspace, trial=trial, force=force)
    show(
        result,
        lambda done: [f"Wrote {len(done['videos'])} videos' features and a dataset.yaml to {done['out']}."],
        as_json,
    )
