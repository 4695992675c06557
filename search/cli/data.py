"""The command that takes data into the workspace."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from search.cli.terminal import JsonOption, Lines, WorkspaceOption, progress_bar, show
from search.report.tables import Table, percent, video_list

if TYPE_CHECKING:
    from cholec.data.findings import PartReading
    from cholec.data.summary import DatasetSummary

LayoutOption = Annotated[
    str | None,
    Option(help="A public dataset as it ships: cataract-101, cholec80, cholect50, jigsaws, m2cai16 or multibypass140."),
]
_ROWS = {
    "frames": "a row for each frame or step",
    "starts": "a row where each phase starts",
    "events": "START and STOP rows",
    "lines": "one label a line",
}


def readings_table(readings: Sequence["PartReading"]) -> Table:
    """Lay out the columns and units in `readings`, so that the user can see a file that was misunderstood."""
    rows = []
    for reading in readings:
        form = _ROWS.get(reading.form, reading.form)
        if reading.inclusive_ends:
            form += ", ends inclusive"
        columns = [f"{role}: {column}" for role, column in reading.columns.items()]
        unit = f"frames at {reading.fps:g} a second" if reading.fps else reading.unit
        rows.append([reading.part.capitalize(), str(reading.videos), form, ", ".join(columns) or "-", unit or "-"])
    return Table("What was read", ["Part", "Videos", "Form", "Columns", "Unit"], rows)


def summary_view(summary: "DatasetSummary") -> Lines:
    """Word the `summary` of a prepared dataset."""
    from cholec.data.findings import listed

    shares = [[phase, percent(share, 1)] for phase, share in summary.phase_shares.items()]
    lines: Lines = [
        f"Prepared '{summary.name}': {len(summary.videos)} videos, {summary.hours:.1f} hours, "
        f"{summary.samples:,} samples at {summary.sample_rate:g} a second.",
        readings_table(summary.read),
        Table("Phases", ["Phase", "Share %"], shares),
    ]
    found = {reading.part for reading in summary.read}
    absent = [part for part in ("pictures", "tools", "features") if part not in found]
    if absent:
        lines.append(f"Not found: {', '.join(absent)}.")
    if summary.groups:
        lines.append(f"Splits and folds keep these groups whole: {listed(list(summary.groups))}.")
    if summary.unlabelled_samples:
        lines.append(f"{summary.unlabelled_samples:,} samples have no phase, and are left out of losses and scores.")
    if summary.unusual_orders:
        videos = video_list(list(summary.unusual_orders))
        lines.append(f"Phases come in another order than the commonest in: {videos}. --json lists them.")
    return [*lines, *summary.notes]


def prepare(
    folder: Annotated[Path, Argument(help="Holds phase_annotations/, and any of videos/, frames/, tool_annotations/.")],
    name: Annotated[str, Option(help="The dataset's name in the workspace.")],
    layout: LayoutOption = None,
    fps: Annotated[float | None, Option(help="The rate that frame numbers count in; 1 for seconds.")] = None,
    first_id: Annotated[int | None, Option(help="The first phase's id, 0 or 1, where files hold ids.")] = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check and import videos, frame folders or annotations alone."""
    from search.workspace import datasets

    with progress_bar("Preparing") as advance:
        summary = datasets.prepare(
            folder, name, workspace=workspace, layout=layout, fps=fps, first_id=first_id, on_progress=advance
        )
    show(summary, summary_view, as_json)
