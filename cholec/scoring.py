"""Scoring anybody's prediction files against annotation files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import Field

from cholec.data.annotations import count_from_zero
from cholec.data.description import DatasetDescription, dataset_file
from cholec.data.discovery import Found, find_tables, refusal_of_table, unread
from cholec.data.findings import PartReading, Problems, listed, reading_of, tallied
from cholec.data.forms import AgainstForm, PhaseForm, PredictionForm, Question, TruthForm
from cholec.data.groups import read_video_table
from cholec.data.names import by_id, match, match_files, subfolder
from cholec.data.procedure import UNLABELLED, Procedure
from cholec.data.sources import read_phase_files
from cholec.data.track import Track
from cholec.data.units import SLACK, Length, Span, check_length, open_question, settle
from cholec.data.video import sample_times
from cholec.errors import InputError
from cholec.metrics.intervals import Difference, paired_difference
from cholec.metrics.protocols import Protocol
from cholec.metrics.summary import ComparedVideo, ScoreSummary, summarize
from cholec.settings import Tree

_MAX_STEP = 10.0  # seconds between rows; sparser predictions say too little about the video


class Scored(ScoreSummary):
    """The result of `score`."""

    generated: bool
    read: list[PartReading]
    notes: list[str]
    against: ScoreSummary | None = Field(None, exclude_if=lambda scores: scores is None)
    difference: Difference | None = Field(None, exclude_if=lambda difference: difference is None)


@dataclass(frozen=True)
class _Side:
    """The tracks of the truth, or of one set of predictions."""

    path: Path
    tracks: dict[str, Track]
    fps: float | None  # the rate of their frame numbers, if the user gave one
    notes: list[str]


@dataclass(frozen=True)
class _Pair:
    """One video's predictions and truth, with their units settled."""

    predicted: Track
    truth: Track
    fps: float
    truth_fps: float
    truth_ends_early: bool
    question: Question | None  # what to ask before any score that depends on the unit


def _files(path: Path, form: PhaseForm) -> Found:
    if path.is_file():
        if path.suffix.lower() in (".xml", ".anvil", ".eaf", ".xls", ".ods"):
            raise InputError(refusal_of_table(path))
        return Found([path])
    if not path.is_dir():
        raise InputError(f"{path}: not a file, nor a folder.")
    if form.files is None and not subfolder(path, PhaseForm.key).is_dir():
        form = form.model_copy(update={"files": "."})
    found = find_tables(path, form, [PhaseForm.key])
    if not found.files:  # MS-TCN gives its predictions no suffix
        found = Found([file for file in found.foreign if not file.suffix], foreign=found.foreign)
    if not found.files:
        raise InputError(refusal_of_table(found.foreign[0]) if found.foreign else f"{path}: holds no table to score.")
    return found


def _tracks(files: list[Path], procedure: Procedure, form: PhaseForm, first_id_setting: str) -> dict[str, Track]:
    problems = Problems()
    read = read_phase_files(files, procedure.phases, form, problems)
    problems.refuse()
    tracks = [track for track in read.values() if track]
    counted = count_from_zero(tracks, len(procedure.phases), procedure.first_id, first_id_setting)
    return dict(zip(read, counted, strict=True))


def _read_predictions(path: Path, procedure: Procedure, form: PredictionForm) -> _Side:
    files = _files(path, form).files
    left = unread(path, files) if path.is_dir() else []
    notes = [f"Not read in {path}: {listed(left)}."] if left else []
    return _Side(path, _tracks(files, procedure, form, "--first-id "), procedure.fps, notes)


def _read_truth(path: Path, description: DatasetDescription, form: TruthForm, predictions: _Side) -> _Side:
    """Only the files of the predicted videos are read, if their names tell which those are."""
    found = _files(path, form)
    files = by_id(found.files)
    wanted, strays = match(files, [(name, track.provenance.path, name) for name, track in predictions.tracks.items()])
    if strays:
        foreign, _ = match_files(strays, found.foreign)
        if foreign:
            raise InputError(refusal_of_table(next(iter(foreign.values()))))
    used = [file for name, file in files.items() if strays or name in wanted]
    tracks = _tracks(used, description, form, "--truth-first-id ")
    skipped = [name for name, file in files.items() if file not in used] + [file.name for file in found.foreign]
    return _Side(path, tracks, description.fps, [f"No predictions for: {listed(skipped)}."] if skipped else [])


def _matched(predictions: _Side, truth: _Side) -> dict[str, Track]:
    """Each predicted video's track, by the truth's name for it."""
    two_files = predictions.path.is_file() and truth.path.is_file()
    if two_files and len(predictions.tracks) == len(truth.tracks) == 1:
        return dict(zip(truth.tracks, predictions.tracks.values(), strict=True))
    matched, strays = match(
        truth.tracks, [(name, each.provenance.path, each) for name, each in predictions.tracks.items()]
    )
    if strays:
        raise InputError(f"{strays[0].provenance}: no video in {truth.path} has its name or number.")
    return {video: matched[video] for video in truth.tracks if video in matched}


def _paired(predicted: Track, fps: float | None, true: Track, truth: _Side, length: Length | None) -> _Pair:
    """Predictions count frames like the truth, unless the user or their own file gives another rate."""
    true_span = Span.of(true, truth.fps, true.provenance.fps, ("--truth-fps ",))
    if fps or predicted.provenance.fps:
        span = Span.of(predicted, fps, predicted.provenance.fps, ("--fps ",))
    else:
        span = Span.of(predicted, truth.fps, true.provenance.fps, ("--fps ", "--truth-fps "))
    if fps and span.counting.units[0] == "frames":
        span = replace(span, counting=replace(span.counting, units=("frames",)))
    span = replace(span, may_end_early=predicted.open_ended)
    fit = settle([true_span, span], length)
    question = open_question(fit, float(np.median([track.extent for track in truth.tracks.values()])))
    true, predicted = true.counted_in(fit.units[0]), predicted.counted_in(fit.units[1])
    truth_rate, rate = (1 if true.in_seconds else true_span.fps), (1 if predicted.in_seconds else span.fps)
    if predicted.step / rate > _MAX_STEP:
        problem = (
            f"{predicted.provenance}: has a row every {predicted.step / rate:g} s, and needs one every {_MAX_STEP:g} s."
        )
        raise question or InputError(problem)
    try:
        check_length(fit.length)
    except InputError as error:
        raise question or error from None
    if true.open_ended and not true.provenance.form.partial:
        if predicted.open_ended and length is None:
            raise InputError(
                f"{true.provenance}: lists only where phases start. Add a last row with the end and no phase."
            )
        true = true.closed_at(fit.length.seconds * truth_rate)
    ends_early = fit.shortfalls[0] > 0 and not true_span.open_ended
    return _Pair(predicted.closed_at(fit.length.seconds * rate), true, rate, truth_rate, ends_early, question)


def _sampled(pair: _Pair) -> ComparedVideo:
    """The truth at each of the predictions' rows. Predicted segments are sampled at each frame or second."""
    predicted = pair.predicted
    seconds = predicted.starts / pair.fps if predicted.step else sample_times(predicted.extent / pair.fps, pair.fps)
    phases = predicted.at(seconds * pair.fps).astype(int)
    true = pair.truth.at(seconds * pair.truth_fps).astype(int)
    unanswered = list(seconds[(phases == UNLABELLED) & (true != UNLABELLED)])
    true_segments = pair.truth.values != UNLABELLED
    true_starts, true_ends = pair.truth.starts / pair.truth_fps, pair.truth.ends / pair.truth_fps
    gap_starts, gap_ends = np.r_[0, predicted.ends[:-1]] / pair.fps, predicted.starts / pair.fps
    for gap in np.flatnonzero(gap_ends - gap_starts > SLACK):
        overlaps = np.minimum(true_ends, gap_ends[gap]) - np.maximum(true_starts, gap_starts[gap])
        if overlaps[true_segments].clip(0).sum() > SLACK:
            unanswered.append(gap_starts[gap])
    if unanswered:
        raise InputError(
            f"{predicted.provenance}: has no prediction at {min(unanswered):.0f} s. It must cover the video."
        )
    if (true == UNLABELLED).all():
        raise InputError(f"{pair.truth.provenance}: labels none of the predicted frames.")
    return ComparedVideo(phases, true, seconds)


def _score_side(
    predictions: _Side, truth: _Side, description: DatasetDescription, lengths: Mapping[str, Length], protocol: Protocol
) -> Scored:
    pairs, videos, problems = {}, {}, Problems()
    for video, track in _matched(predictions, truth).items():
        with problems.noted():
            pair = _paired(track, predictions.fps, truth.tracks[video], truth, lengths.get(video))
            if pair.question and protocol != "strict":
                raise pair.question
            pairs[video], videos[video] = pair, _sampled(pair)
    problems.refuse()

    scores = dict(summarize(videos, description.phases, protocol))
    notes = predictions.notes + truth.notes
    unpredicted = [video for video in truth.tracks if video not in pairs]
    if unpredicted:
        notes.append(f"No predictions for: {listed(unpredicted)}.")
    early = [video for video, pair in pairs.items() if pair.truth_ends_early]
    if early:
        notes.append(f"The truth ends before the predictions do, and the rest is not scored, in: {listed(early)}.")
    read = [reading_of("predictions", pair.predicted, pair.fps) for pair in pairs.values()]
    read += [reading_of("truth", pair.truth, pair.truth_fps) for pair in pairs.values()]
    questions = [pair.question for pair in pairs.values() if pair.question]
    if questions:  # the delay is the one strict score that has a unit
        scores["transition_delay_seconds"] = None
        notes.append(f"The transition delay is left out. {questions[0]}")
        read = [reading.model_copy(update={"unit": None, "fps": None}) for reading in read]
    return Scored(**scores, generated=description.generated, read=tallied(read), notes=notes)


def score(
    predictions: str | Path,
    truth: str | Path,
    *,
    protocol: Protocol = "strict",
    fps: float | None = None,
    truth_fps: float | None = None,
    first_id: int | None = None,
    truth_first_id: int | None = None,
    form: Tree | None = None,
    truth_form: Tree | None = None,
    layout: str | None = None,
    against: str | Path | None = None,
    against_form: Tree | None = None,
) -> Scored:
    """Score predictions on their own rows. Scores are fractions.

    Args:
        predictions: A file, or a folder of them.
        truth: An annotation file, or a folder of them. A `dataset.yaml` in or above its folder describes it.
        protocol: `strict`, `relaxed` or `relaxed-matlab`.
        fps: The rate that the predictions' frame numbers count in. The default is the truth's.
        truth_fps: The same for the truth.
        first_id: The id of the first phase in the predictions, 0 or 1.
        truth_first_id: The same for the truth.
        form: How the predictions are written, with the keys of `phase_annotations` in `dataset.yaml`.
        truth_form: The same for the truth. Its keys take the place of those in `dataset.yaml`.
        layout: The name of a shipped description of the truth.
        against: Other predictions for the same videos, which adds the paired difference in accuracy.
        against_form: How those are written. The default is `form`.
    """
    truth = Path(truth)
    folder = (truth if truth.is_dir() else truth.parent).absolute()
    file = dataset_file(folder, folder.parent)
    description = DatasetDescription.read(file, fps=truth_fps, first_id=truth_first_id, layout=layout)
    stated = description.phase_annotations.model_dump(exclude_defaults=True)
    root = file.parent if file else folder
    if root != folder:  # the patterns of dataset.yaml start at its own folder, and the user named one within it
        stated.pop("files", None)
    given = TruthForm.parse(truth_form or {}, TruthForm.key).model_dump(exclude_unset=True)
    own = Procedure.parse({"phases": description.phases, "fps": fps, "first_id": first_id}, "predictions")

    ours = _read_predictions(Path(predictions), own, PredictionForm.parse(form or {}, PredictionForm.key))
    true = _read_truth(truth, description, TruthForm(**stated | given), ours)
    lengths = read_video_table(root, description, list(true.tracks)).lengths
    result = _score_side(ours, true, description, lengths, protocol)
    if against is None:
        return result

    other_form = AgainstForm.parse((form or {}) if against_form is None else against_form, AgainstForm.key)
    theirs = _read_predictions(Path(against), own, other_form)
    try:
        same_videos = _matched(theirs, true).keys() == result.videos.keys()
    except InputError as error:
        raise InputError(f"{predictions} and {against} must cover the same videos. {error}") from None
    if not same_videos:
        raise InputError(f"{predictions} and {against} must cover the same videos: {listed(list(result.videos))}.")
    other = _score_side(theirs, true, description, lengths, protocol)
    accuracies = [video.accuracy for video in result.videos.values()]
    other_accuracies = [video.accuracy for video in other.videos.values()]
    other_read = [each.model_copy(update={"part": "against"}) for each in other.read if each.part == "predictions"]
    return result.model_copy(
        update={
            "against": other,
            "difference": paired_difference(accuracies, other_accuracies),
            "read": result.read + other_read,
            "notes": list(dict.fromkeys(result.notes + other.notes)),
        }
    )
