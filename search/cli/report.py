"""The command that writes a search's report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from search.cli.outputs import ForceOption, takes_stdout
from search.cli.results import CHOSEN, NOT_LOGGED
from search.cli.terminal import JsonOption, Lines, SearchName, TrialOption, WorkspaceOption, show, working

if TYPE_CHECKING:
    from search.report.page import WrittenReport


def report_view(written: "WrittenReport") -> Lines:
    """Return the lines that say which report was `written`."""
    lines: Lines = [f"Wrote {written.out}, about trial {written.trial} ({CHOSEN[written.chosen_by]})."]
    if not written.logged_to_mlflow:
        lines.append(NOT_LOGGED)
    return lines


def report(
    name: SearchName,
    out: Annotated[Path, Option(help="The HTML file to write.")],
    trial: TrialOption = None,
    force: ForceOption = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write one self-contained HTML page about a search."""
    with working("Drawing"):
        from search.report.page import write_report

        written = write_report(name, out, workspace=workspace, trial=trial, force=force)
    show(written, report_view, as_json, stderr=takes_stdout([out]))
