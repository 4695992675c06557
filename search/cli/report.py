"""The command that writes a search's report."""

from pathlib import Path
from typing import Annotated

from typer import Option

import search as api
from search.cli.results import CHOSEN, NOT_LOGGED
from search.cli.terminal import Document, JsonOption, Lines, SearchName, TrialOption, WorkspaceOption, show, working


def report_view(result: Document) -> Lines:
    written = f"Wrote {result['out']}, about trial {result['trial']} ({CHOSEN[result['chosen_by']]})."
    return [written] if result["logged_to_mlflow"] else [written, NOT_LOGGED]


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
