"""What a dataset says of each video besides its labels: its length, and its surgeon, patient or hospital."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cholec.data.description import DatasetDescription
from cholec.data.forms import SECONDS_IN
from cholec.data.names import match, video_in_cell
from cholec.data.procedure import plain
from cholec.data.splits import Groups, select
from cholec.data.tables.reading import read_sheets
from cholec.data.tables.sheet import Sheet
from cholec.data.tables.times import read_times
from cholec.data.units import Length
from cholec.errors import InputError


@dataclass(frozen=True)
class VideoTable:
    """The content of a dataset's `video_table`, by video."""

    path: Path | None = None
    lengths: dict[str, Length] = field(default_factory=dict)
    group_of: dict[str, str] = field(default_factory=dict)


def _group_name(found: str, kind: str) -> str:
    """In a split, a bare number would be taken for a video's."""
    return f"{kind} {found}" if found.isdigit() else found


def _length(row: Sheet, description: DatasetDescription) -> Length:
    form = description.video_table
    assert form and form.length is not None
    ((length, *_),), counting = read_times(row, [row.find(form.length)], form)
    if counting.named is None:
        choices = {form.line(unit=unit): f"{length:g} is {unit}" for unit in counting.units}
        raise form.ask(f"{row.path}: its lengths have no unit.", choices)
    if counting.named == "frames" and description.fps is None:
        raise form.ask(f"{row.path}: its lengths are frames.", {"fps: 25": "or the rate that they count in"})
    scale = SECONDS_IN.get(counting.named) or 1 / (description.fps or 1)
    return Length(round(length * scale, 6), f"{row.path}, {row.place(0)},")


def read_video_table(folder: Path, description: DatasetDescription, videos: Sequence[str]) -> VideoTable:
    """Read the table that lists a dataset's videos, if it has one. The table may list more than there are.

    Args:
        folder: The dataset's folder.
        description: The dataset's description.
        videos: The names of the videos that have annotations.
    """
    form = description.video_table
    if form is None:
        return VideoTable()
    path = folder / form.files
    rows, _ = match(videos, [(row.video or "", path, row) for row in read_sheets(path, form)])
    table = VideoTable(path)
    for video in videos:
        if video not in rows or len(rows[video].lines) > 1:
            raise InputError(f"{path}: needs one row, and only one, for the video {video}.")
        row = rows[video]
        if form.length is not None:
            table.lengths[video] = _length(row, description)
        if form.group is not None:
            column = row.find(form.group)
            group = row.columns[column][0].strip()
            if group:
                table.group_of[video] = _group_name(group, row.header[column] or "group")
    return table


def _stated_groups(written: Groups, videos: Sequence[str]) -> dict[str, str]:
    """`groups` maps either each group to its videos, or each video to its group."""
    by_name = {plain(video): video for video in videos}
    by_video = {plain(video_in_cell(key)): value for key, value in written.items()}
    mostly_videos = 2 * len(by_video.keys() & by_name.keys()) > len(by_video)  # it may list more than there are
    if mostly_videos and all(len(value) == 1 for value in written.values()):
        return {video: by_video[name][0] for name, video in by_name.items() if name in by_video}
    group_of: dict[str, str] = {}
    for group, members in written.items():
        for video in select(",".join(members) if len(members) == 1 else members, videos, f"groups.{group}"):
            if video in group_of:
                raise InputError(f"groups: {video} is in both '{group_of[video]}' and '{group}'.")
            group_of[video] = group
    return group_of


def find_groups(description: DatasetDescription, table: VideoTable, videos: Sequence[str]) -> Groups:
    """Return the videos of each group.

    Args:
        description: Gives them under `groups`, or else through `group_pattern`.
        table: Gives them in a column, which comes between those two in precedence.
        videos: All the dataset's videos.
    """
    if not description.grouped:
        return {}
    group_of = _stated_groups(description.groups, videos) or dict(table.group_of)
    if description.group_pattern and not group_of:
        for video in videos:
            found = description.group_pattern.search(video)
            if found:
                group_of[video] = _group_name(found[found.lastindex or 0], "group")
        if not group_of:
            raise InputError(
                f"group_pattern: finds no group in any video's name, such as '{videos[0]}'. "
                "Change it, or write `groups: none`."
            )
    groups: dict[str, list[str]] = {}
    spellings: dict[str, str] = {}  # `Adams` and `adams` are one surgeon
    for video in videos:
        if video in group_of:
            group = spellings.setdefault(" ".join(group_of[video].casefold().split()), group_of[video])
            groups.setdefault(group, []).append(video)
    return groups
