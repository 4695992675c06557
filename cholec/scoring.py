"""Scoring anybody's prediction files against annotation files."""

from pathlib import Path
from typing import Any

import numpy as np

from cholec.data.alignment import SLACK, could_count_seconds
from cholec.data.annotations import Track, count_from_zero, read_phases
from cholec.data.names import TABLE_SUFFIXES, by_id, files_in, match, subfolder
from cholec.data.procedure import CHOLEC80_FPS, UNLABELLED, Procedure, dataset_file
from cholec.data.video import MAX_SECONDS, sample_times
from cholec.errors import InputError
from cholec.metrics.intervals import paired_difference
from cholec.metrics.protocols import Protocol
from cholec.metrics.summary import PredictedVideo, summarize

_MAX_STEP = 10.0  # seconds between rows; sparser predictions say too little about the video


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if files := files_in(subfolder(path, "phase_annotations"), TABLE_SUFFIXES) or files_in(path, TABLE_SUFFIXES):
        return files
    raise InputError(f"{path}: not a file, nor a folder of .txt or .csv files.")


def _pair(predictions: Path, truth: Path) -> dict[str, tuple[Path, Path]]:
    truths = by_id(_files(truth))
    if predictions.is_file() and truth.is_file():
        return {name: (predictions, file) for name, file in truths.items()}
    matched, strays = match(truths, _files(predictions))
    if strays:
        raise InputError(f"{strays[0]}: no file in {truth} has its name or number.")
    return {name: (matched[name], file) for name, file in truths.items() if name in matched}


def _outcome(predicted: Track, truth: Track, fps: float, truth_fps: float) -> PredictedVideo:
    fps, truth_fps = (1 if predicted.in_seconds else fps), (1 if truth.in_seconds else truth_fps)
    length, true_length, step = predicted.extent / fps, truth.extent / truth_fps, predicted.step / fps
    if step > _MAX_STEP or abs(length - true_length) > SLACK + step + truth.step / truth_fps or length > MAX_SECONDS:
        implied = predicted.extent / true_length
        raise InputError(
            f"{predicted.path}: covers {length:.0f} s in steps of {step:g} s, and {truth.path} covers "
            f"{true_length:.0f} s. Either it holds part of the video, or its frame column counts at another rate "
            f"than {fps:g} a second (--fps {implied:.2g} would fit; see also --truth-fps)."
        )
    seconds = predicted.starts / fps if step else sample_times(length, fps)
    phases = predicted.at(seconds * fps)
    holes = np.r_[predicted.starts[0], predicted.starts[1:] - predicted.ends[:-1]] / fps > SLACK
    true = truth.at(seconds * truth_fps).astype(int)
    unanswered = seconds[(phases == UNLABELLED) & (true != UNLABELLED)]
    if len(missing := np.r_[np.r_[0, predicted.ends[:-1]][holes] / fps, unanswered]):
        raise InputError(f"{predicted.path}: has no prediction at {missing.min():.0f} s. It must cover the video.")
    if (true == UNLABELLED).all():
        raise InputError(f"{truth.path}: labels none of the predicted frames.")
    return PredictedVideo(phases.astype(int), true, seconds)


def score(
    predictions: str | Path,
    truth: str | Path,
    *,
    protocol: Protocol = "strict",
    fps: float | None = None,
    truth_fps: float | None = None,
    first_id: int | None = None,
    against: str | Path | None = None,
) -> dict[str, Any]:
    """Score a prediction file, or a folder of them, on its own rows. Scores are fractions.

    `fps` and `truth_fps` are the rates that the frame columns count in; `first_id` is the predictions' first phase
    id. A `dataset.yaml` beside `truth` gives other phases than Cholec80's. `against` names other predictions for the
    same videos, and adds the paired difference in accuracy.
    """
    truth = Path(truth)
    folder = (truth if truth.is_dir() else truth.parent).absolute()
    procedure = Procedure.read(dataset_file(folder, folder.parent), fps=truth_fps)
    own = Procedure.parse({"phases": procedure.phases, "fps": fps, "first_id": first_id}, "predictions")
    truth_fps = procedure.fps or CHOLEC80_FPS
    pairs = _pair(Path(predictions), truth)
    truths = [read_phases(file, procedure.phases).merged() for _, file in pairs.values()]
    truths = count_from_zero(truths, procedure, "first_id in a dataset.yaml beside the truth")

    def scored(files: dict[str, tuple[Path, Path]]) -> dict[str, Any]:
        tracks = count_from_zero([read_phases(file, own.phases, True) for file, _ in files.values()], own, "--first-id")
        unsettled = not own.fps and not procedure.fps and could_count_seconds([*tracks, *truths])
        if unsettled and protocol != "strict":
            raise InputError(f"{truth}: its numbers could be frames or seconds. Give their rate with --truth-fps.")
        outcomes = {
            name: _outcome(track, true, own.fps or truth_fps, truth_fps)
            for name, track, true in zip(files, tracks, truths, strict=True)
        }
        scores = summarize(outcomes, procedure.phases, protocol).document()
        return scores | {"transition_delay_seconds": None} if unsettled else scores  # the one strict score with a unit

    result: dict[str, Any] = scored(pairs) | {"generated": procedure.generated}
    if against is not None:
        other_pairs = _pair(Path(against), truth)
        if odd := sorted(pairs.keys() ^ other_pairs.keys()):
            raise InputError(f"{predictions} and {against} must cover the same videos; only one has {odd[0]}.")
        other = scored(other_pairs)
        accuracies = ([video["accuracy"] for video in scores["videos"].values()] for scores in (result, other))
        result |= {"against": other, "difference": paired_difference(*accuracies).model_dump()}
    return result
