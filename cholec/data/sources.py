"""Finding and reading everything in a dataset's folder but the pictures themselves, and giving each file its video."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from cholec.data import video as video_files
from cholec.data.annotations import count_from_zero, read_phases, read_tools
from cholec.data.description import DatasetDescription, layouts
from cholec.data.discovery import Found, find, find_tables, refusal_of_table
from cholec.data.findings import Problems
from cholec.data.forms import PhaseForm
from cholec.data.names import by_id, in_natural_order, match, match_files, video_id
from cholec.data.track import Track
from cholec.errors import InputError


@dataclass(frozen=True)
class Sources:
    """What a dataset has for one video. `phases` is None if its file was refused."""

    phases: Track | None
    tools: Track | None
    pictures: Path | None
    features: Path | None


def read_phase_files(
    files: Sequence[Path], phases: Sequence[str], form: PhaseForm, problems: Problems
) -> dict[str, Track | None]:
    """Return each video's phases, in natural order. A file that is refused leaves None under its own name.

    Args:
        files: Files that each hold one video, or several.
        phases: The dataset's phases.
        form: What the user stated about the files.
        problems: Where refusals are noted.
    """
    tracks: dict[str, Track | None] = {}
    for name, file in by_id(files).items():
        own: dict[str, Track | None] = {name: None}
        with problems.noted():
            own = {track.provenance.video or name: track for track in read_phases(file, phases, form)}
        for video, track in own.items():
            earlier = tracks.get(video)
            if earlier:
                problems.add(f"{earlier.provenance.path} and {file} are both for '{video}'. Keep one.")
            tracks[video] = track if track is None or form.predicted else track.merged()  # predictions keep their rows
    return in_natural_order(tracks)


def _phases(folder: Path, description: DatasetDescription, problems: Problems) -> dict[str, Track | None]:
    form = description.phase_annotations
    found = find_tables(folder, form, [form.key])
    for file in found.foreign:
        problems.add(refusal_of_table(file))
    if not found.files:
        problems.refuse()
        if form.files:
            raise InputError(f"{folder}: no annotation file matches {form.files}.")
        raise InputError(
            f"{folder}: expected a folder phase_annotations/ with a table for each video, or one for all. Say where "
            f"they are in dataset.yaml, as in `{form.line(files='labels/*.csv')}`, "
            f"or read a public dataset with --layout ({', '.join(layouts())})."
        )
    tracks = read_phase_files(found.files, description.phases, form, problems)
    read = {video: track for video, track in tracks.items() if track}
    with problems.noted():
        counted = count_from_zero(list(read.values()), len(description.phases), description.first_id, "first_id: ")
        tracks |= zip(read, counted, strict=True)
    return tracks


def _note_gaps(
    kind: str, videos: Collection[str], owners: Collection[str], strays: list[str], problems: Problems
) -> None:
    """A part that is there must cover every video, and no other."""
    for stray in strays:
        problems.add(f"{stray}: has no phase annotation.")
    for video in videos if owners or strays else ():
        if video not in owners:
            problems.add(f"{video}: has no {kind}.")


def _refuse_foreign(found: Found, formats: Collection[str], problems: Problems) -> None:
    if found.foreign:
        others = f" and {len(found.foreign) - 1} more" if len(found.foreign) > 1 else ""
        problems.add(f"{found.foreign[0]}{others}: this format is not read. Convert to {', '.join(sorted(formats))}.")


def _pictures(
    folder: Path, description: DatasetDescription, videos: Collection[str], problems: Problems
) -> dict[str, Path]:
    """Video files come before folders of frames, and those near the top before deeper ones, until all have some."""
    found = find(folder, description.videos, ["videos", "frames"], video_files.SUFFIXES)
    places = [(False, len(path.parts), path) for path in found.files]
    places += [(True, len(path.parts), path) for path in found.frame_folders]
    pictures: dict[str, Path] = {}
    strays: list[Path] = []
    for _, level in groupby(sorted(places), key=lambda place: place[:2]):
        if len(pictures) < len(videos):
            matched, unmatched = match_files(videos, [path for _, _, path in level])
            pictures = matched | pictures
            strays += unmatched
    if len(pictures) < len(videos):
        found.foreign = [file for file in found.foreign if file.suffix.lower() not in (".txt", ".csv", ".json")]
        _refuse_foreign(found, {*video_files.SUFFIXES, "folders of JPEG or PNG frames"}, problems)
    _note_gaps("video or frames", videos, pictures, list(map(str, strays)), problems)
    return pictures


def _tools(
    folder: Path, description: DatasetDescription, videos: Collection[str], problems: Problems
) -> dict[str, Track]:
    form = description.tool_annotations
    found = find_tables(folder, form, [form.key]) if description.tools else Found()
    for file in found.foreign:
        problems.add(refusal_of_table(file))
    named: list[tuple[str, Path, Track | Path]] = []
    for file in found.files:
        own: list[tuple[str, Path, Track | Path]] = [(video_id(file), file, file)]  # stands in if the file is refused
        with problems.noted():
            tracks = read_tools(file, description.tools, form)
            own = [(track.provenance.video or video_id(file), file, track) for track in tracks]
        named += own
    matched, strays = match(videos, named)
    places = [str(stray.provenance) for stray in strays if isinstance(stray, Track)]
    _note_gaps("tool annotation", videos, matched, places, problems)
    return {video: track for video, track in matched.items() if isinstance(track, Track)}


def _features(
    folder: Path, description: DatasetDescription, videos: Collection[str], problems: Problems
) -> dict[str, Path]:
    found = find(folder, description.features, [description.features.key], {".npy"})
    features, strays = match_files(videos, found.files)
    if len(features) < len(videos):
        _refuse_foreign(found, {".npy"}, problems)
    _note_gaps("features", videos, features, list(map(str, strays)), problems)
    if features and description.features_trained_on is None:
        problems.add(f"{folder}: imported features need features_trained_on (videos, or none) in dataset.yaml.")
    return features


def read_sources(folder: Path, description: DatasetDescription, problems: Problems) -> dict[str, Sources]:
    """Return the sources of each video that has phases, in natural order.

    Args:
        folder: The dataset's folder.
        description: Where its files are, and how they are written.
        problems: Where faults are noted.
    """
    phases = _phases(folder, description, problems)
    if not any(phases.values()):  # the videos may not even be known, so other complaints would mislead
        problems.refuse()
    pictures = _pictures(folder, description, phases, problems)
    tools = _tools(folder, description, phases, problems)
    features = _features(folder, description, phases, problems)
    sources: dict[str, Sources] = {}
    for video, track in phases.items():
        name = video
        is_numbered_in_a_table = track is not None and track.provenance.video is not None and video.isdigit()
        if is_numbered_in_a_table and video in pictures and video_id(pictures[video]) not in sources:
            name = video_id(pictures[video])  # `case_269` says more than `269`
        sources[name] = Sources(track, tools.get(video), pictures.get(video), features.get(video))
    return sources
