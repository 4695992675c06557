"""Checking a whole dataset before anything is decoded, and saying what was found."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cholec.data.alignment import Recording, align
from cholec.data.description import DatasetDescription
from cholec.data.discovery import unread
from cholec.data.findings import PartReading, Problems, listed, reading_of, tallied
from cholec.data.frame_folder import FrameFolder
from cholec.data.groups import VideoTable, find_groups, read_video_table
from cholec.data.imported import FeatureFile, are_width_first, check_widths, lengths_agree
from cholec.data.picture_store import PictureStore
from cholec.data.procedure import UNLABELLED, USUAL_RATES, Procedure
from cholec.data.sources import Sources, read_sources
from cholec.data.splits import resolve_split, select
from cholec.data.units import SLACK
from cholec.errors import InputError


@dataclass(frozen=True)
class Checked:
    """A dataset in which no fault was found, ready to be imported."""

    procedure: Procedure
    sample_rate: float
    recordings: dict[str, Recording]
    features: dict[str, FeatureFile]
    unread: list[str]

    def readings(self) -> list[PartReading]:
        """Return how each part was read."""
        recordings = list(self.recordings.values())
        readings = [reading_of("phases", each.phases, each.fps) for each in recordings]
        readings += [reading_of("tools", each.tools, each.fps) for each in recordings if each.tools]
        for pictures in (each.pictures for each in recordings):
            if isinstance(pictures, FrameFolder):
                fps = round(pictures.fps, 2) if pictures.unit == "frames" else None
                readings.append(PartReading(part="pictures", form="frame folders", unit=pictures.unit, fps=fps))
            elif pictures:
                readings.append(PartReading(part="pictures", form="video files"))
        for file in self.features.values():
            width = file.mapped().shape[1]
            form = f"({width}, samples)" if file.width_first else f"(samples, {width})"
            readings.append(PartReading(part="features", form=form))
        return tallied(readings)

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each thing that was left out or filled in."""
        early, held, holes, copies = [], [], [], 0
        for video, recording in self.recordings.items():
            per_second = 1 if recording.phases.in_seconds else recording.fps
            if recording.ends_early:
                early.append(f"{video} ({recording.seconds - recording.phases.extent / per_second:.0f} s)")
            if recording.phases.step / per_second > SLACK / self.sample_rate:
                held.append(f"{video} ({recording.phases.step / per_second:g} s)")
            without_picture = recording.without_picture(self.sample_rate).sum()
            if without_picture:
                holes.append(f"{video} ({without_picture})")
            if isinstance(recording.pictures, FrameFolder):
                copies += recording.pictures.copies
        grouped = {video for members in self.procedure.groups.values() for video in members}
        ungrouped = [video for video in self.recordings if video not in grouped]
        if early:
            yield f"The labels end before the video does, and the rest is unlabelled, in: {listed(early)}."
        if held:
            yield f"Rows are further apart than samples, so each row's phase is held, in: {listed(held)}."
        if holes:
            yield f"Samples whose frame is missing are unlabelled in: {listed(holes)}."
        if copies:
            yield f"{copies} pictures with names such as '30 (1).png' were taken for second copies, and not read."
        if grouped and ungrouped:
            yield f"In no group, so each counts as a group of its own: {listed(ungrouped)}."
        if self.unread:
            yield f"Not read: {listed(self.unread)}."


def _check_samples(recording: Recording, rate: float) -> None:
    labelled = (recording.labels(rate)[0] != UNLABELLED).sum()
    if isinstance(recording.pictures, FrameFolder) and recording.without_picture(rate).sum() >= max(1, labelled):
        folder = recording.pictures
        choices = {f"sample_rate: {recording.highest_rate:g}": "the rate of the pictures"}
        problem = f"{folder.path}: frames are missing for half or more of the labelled samples, at {rate:g} a second."
        raise folder.form.ask(problem, choices if recording.highest_rate < rate else {})
    if not labelled:
        raise InputError(f"{recording.phases.provenance}: no sample has a phase, at {rate:g} samples a second.")


def _fitted_to_features(recording: Recording, file: FeatureFile, rate: float) -> Recording:
    """Features may outlast labels that are said to be partial, and then they give the video's length."""
    rows, samples = len(file.mapped()), len(recording.times(rate))
    if lengths_agree(rows, samples, rate):
        return recording
    form = recording.phases.provenance.form
    could_end_early = rows > samples and recording.pictures is None
    if could_end_early and form.partial:
        return replace(recording, seconds=rows / rate, ends_early=True)
    choices = {}
    for length in dict.fromkeys([rows, file.mapped().shape[1]]):
        nearest = min(USUAL_RATES, key=lambda usual: abs(usual * samples / rate - length))
        if nearest != rate and lengths_agree(length, round(nearest * samples / rate), max(nearest, nearest / rate)):
            choices[f"sample_rate: {nearest:g}"] = f"the features are {length} samples at that rate"
    if could_end_early:
        choices[form.line(partial=True)] = "the labels end before the video does"
    problem = f"{file.path}: has {rows} rows, but the labels have {samples} samples at a sample_rate of {rate:g}."
    raise form.ask(problem, choices)


def _aligned(
    sources: dict[str, Sources],
    description: DatasetDescription,
    table: VideoTable,
    store: PictureStore,
    pool: Executor,
    problems: Problems,
) -> dict[str, Recording]:
    with_pictures = {video: source.pictures for video, source in sources.items() if source.pictures}
    scans = {video: pool.submit(store.scan, path, description.videos) for video, path in with_pictures.items()}
    typical = float(np.median([source.phases.extent for source in sources.values() if source.phases]))
    recordings = {}
    for video, source in sources.items():
        with problems.noted():
            pictures = scans[video].result() if video in scans else None
            if source.phases:
                length = table.lengths.get(video)
                recordings[video] = align(source.phases, source.tools, pictures, description.fps, length, typical)
    return recordings


def _checked_procedure(description: DatasetDescription, table: VideoTable, videos: list[str]) -> Procedure:
    procedure = description.procedure(find_groups(description, table, videos))
    for key in ("features_trained_on", "features_chosen_on"):
        select(getattr(procedure, key), videos, key, procedure.groups)
    if procedure.split:
        resolve_split(procedure.split, videos, procedure.groups)
    return procedure


def _used_paths(source: Sources) -> list[Path]:
    tracks = [track.provenance.path for track in (source.phases, source.tools) if track]
    return [path for path in (*tracks, source.pictures, source.features) if path]


def check(folder: Path, description: DatasetDescription, store: PictureStore, pool: Executor) -> Checked:
    """Read and compare all of a dataset's sources. One InputError names every fault that was found.

    Args:
        folder: The dataset's folder.
        description: Where its files are, and how they are written.
        store: Keeps the scans of its videos.
        pool: Scans them.
    """
    problems = Problems()
    sources = read_sources(folder, description, problems)
    try:
        table = read_video_table(folder, description, list(sources))
    except InputError as error:  # without its lengths, further complaints would mislead
        problems.add(str(error))
        problems.refuse()
    recordings = _aligned(sources, description, table, store, pool, problems)
    rate = description.sample_rate or min([1.0, *(recording.highest_rate for recording in recordings.values())])
    for recording in recordings.values():
        with problems.noted():
            _check_samples(recording, rate)

    features: dict[str, FeatureFile] = {}
    paths = {video: source.features for video, source in sources.items() if source.features and video in recordings}
    with problems.noted():
        samples = {path: len(recordings[video].times(rate)) for video, path in paths.items()}
        width_first = are_width_first(samples, rate, description.features)
        features = {video: FeatureFile(path, width_first) for video, path in paths.items()}
        check_widths(list(features.values()))
    for video, file in features.items():
        with problems.noted():
            recordings[video] = _fitted_to_features(recordings[video], file, rate)

    with problems.noted():
        procedure = _checked_procedure(description, table, list(sources))
    problems.refuse()
    used = [path for source in sources.values() for path in _used_paths(source)]
    return Checked(procedure, rate, recordings, features, unread(folder, [*used, table.path or folder]))
