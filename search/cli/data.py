"""Commands that take data in and out of the workspace."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import search as api
from search.cli.terminal import (
    Document,
    JsonOption,
    Lines,
    WorkspaceOption,
    progress_bar,
    show,
)
from search.report.tables import Table, percent, video_list


def summary_view(summary: Document) -> Lines:
    shares = [[phase, percent(share, 1)] for phase, share in summary["phase_shares"].items()]
    view: Lines = [
        f"Prepared '{summary['name']}': {len(summary['videos'])} videos, {summary['hours']:.1f} hours, "
        f"{summary['samples']:,} samples at {summary['sample_rate']:g} a second.",
        Table("Phases", ["Phase", "Share %"], shares),
    ]
    if summary["unlabelled_samples"]:
        view.append(f"{summary['unlabelled_samples']:,} samples have no phase, and are left out of losses and scores.")
    if unusual := list(summary["unusual_orders"]):
        view.append(f"Phases come in another order than the commonest in: {video_list(unusual)}. --json lists them.")
    return view


def prepare(
    folder: Annotated[Path, Argument(help="Holds phase_annotations/, and any of videos/, frames/, tool_annotations/.")],
    name: Annotated[str, Option(help="The dataset's name in the workspace.")],
    fps: Annotated[float | None, Option(help="The rate that frame numbers count in; 1 for seconds.")] = None,
    first_id: Annotated[int | None, Option(help="The first phase's id, 0 or 1, where files hold ids.")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check and import videos, frame folders or annotations alone."""
    with progress_bar("Preparing") as advance:
        summary = api.prepare(folder, name, workspace=workspace, fps=fps, first_id=first_id, on_progress=advance)
    show(summary, summary_view, as_json)
