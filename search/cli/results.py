"""Commands that use a search's test videos."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from search.cli.outputs import ForceOption
from search.cli.score import summary_table
from search.cli.terminal import JsonOption, Lines, SearchName, TrialOption, WorkspaceOption, show, working
from search.report.tables import gain_text, paper_tables, percent

if TYPE_CHECKING:
    from search.results.export import ExportedFeatures
    from search.results.held_out import HeldOutScores

CHOSEN = {"search": "the search's best", "confirmation": "the confirmed winner", "user": "your choice"}
NOT_LOGGED = "MLflow could not be reached, so this was not logged there."
_TOOL_SIGNALS = "The input is annotated tool signals, not pictures, so these scores cannot be set beside a paper's."


def test_view(result: "HeldOutScores") -> Lines:
    """Return the `result` of `cholec test` as lines."""
    refit = ", refit on training plus validation videos" if result.refit else ""
    lines: Lines = [
        f"Trial {result.trial} ({CHOSEN[result.chosen_by]}{refit}), on the test videos.",
        *paper_tables(result.evaluation, result.phases),
        summary_table(result.scores, "The kept cascade"),
        f"Cascade minus baseline: {gain_text(result.gain)}.",
    ]
    if result.tools:
        lines.append(
            f"Tools: accuracy {percent(result.tools['tool_accuracy'])}% for each label, "
            f"{percent(result.tools['tool_accuracy_all'])}% for all at once; mAP {percent(result.tools['tool_map'])}%."
        )
    if result.input == "tool_signals":
        lines.append(_TOOL_SIGNALS)
    lines.append(f"Predictions are in {result.predictions}.")
    lines.append(f"This search has now used its test videos {result.uses} time(s).")
    if not result.logged_to_mlflow:
        lines.append(NOT_LOGGED)
    return lines


def test(
    name: SearchName,
    refit: Annotated[bool, Option("--refit", help="First retrain on training plus validation videos.")] = False,
    trial: TrialOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the winner on the test videos. Every use is recorded."""
    with working("Scoring"):
        from search.results.held_out import score_on_test

        result = score_on_test(name, workspace=workspace, trial=trial, refit=refit)
    show(result, test_view, as_json)


def _export_view(exported: "ExportedFeatures") -> Lines:
    return [f"Wrote {len(exported.videos)} videos' features and a dataset.yaml to {exported.out}."]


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
        from search.results import export

        result = export.export_features(name, out, workspace=workspace, trial=trial, force=force)
    show(result, _export_view, as_json)
