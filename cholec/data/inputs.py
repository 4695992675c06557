"""Opening something to predict on: a video, a frame folder, a tool file or a features file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cholec.data.annotations import read_tools, tool_signals
from cholec.data.forms import Question, ToolForm
from cholec.data.frame_folder import FrameFolder
from cholec.data.imported import FeatureFile
from cholec.data.names import TABLE_SUFFIXES
from cholec.data.units import Length, check_length
from cholec.data.video import VideoFile, sample_times
from cholec.errors import InputError

_MAX_HOLE_SECONDS = 5  # over which the last tool row or picture may stand in


@dataclass(frozen=True)
class Samples:
    """What a model is given for one video."""

    frames: np.ndarray  # (T,) frame numbers, counted as the input counts
    items: Iterable[np.ndarray]  # BGR pictures, or rows of features


class _LoneToolForm(ToolForm):
    """A file to predict on has no dataset.yaml in which to settle a question."""

    def ask(self, problem: str, choices: Mapping[str, str]) -> Question:
        """Return the refusal that states `problem`, without the `choices`."""
        return Question(f"{problem} To predict, give a Frame column, and a column of 0 and 1 under each tool's name.")


def _counting_rate(path: Path, step: float, fps: float | None, usual_fps: float, rate: float) -> float:
    """Unless told, numbers count like the training data's, if they step by a second or a sample of those."""
    steps_as_usual = step != 1 and np.isclose(step / usual_fps, [1, 1 / rate], rtol=0.02).any()
    if fps is None and not steps_as_usual:
        raise InputError(f"{path}: its numbers could be frames or seconds. Give their rate with --fps (1 for seconds).")
    return fps or usual_fps


def frame_numbers(count: int, rate: float, fps: float) -> np.ndarray:
    """Return the frame numbers, at `fps`, of the first `count` samples that are taken at `rate` a second."""
    return np.round(np.arange(count) / rate * fps).astype(int)


def _refuse_holes(folder: FrameFolder, count: int, rate: float) -> None:
    """A few pictures may be missing, but a long gap, or a folder of too low a rate, would give invented answers."""
    missing = folder.missing(np.arange(count) / rate, rate)
    gaps = np.diff(folder.numbers, prepend=0) / folder.fps
    if missing.any() and (missing.mean() > 0.1 or gaps.max() > max(_MAX_HOLE_SECONDS, 2 / rate)):
        name = folder.files[gaps.argmax()].name
        raise InputError(f"{folder.path}: frames are missing before {name}, at {rate:g} a second.")


def open_pictures(source: Path | bytes, rate: float, fps: float | None, usual_fps: float) -> Samples:
    """Open a video or a folder of frames.

    Args:
        source: The path of either, or a video's content.
        rate: The model's samples a second.
        fps: The rate that a folder's numbers count in, if the user gave one.
        usual_fps: The rate that the training data's counted in.
    """
    if isinstance(source, Path) and source.is_dir():
        folder = FrameFolder.scan(source)
        folder = replace(folder, fps=_counting_rate(source, folder.step, fps, usual_fps, rate))
        check_length(Length(folder.extent / folder.fps, str(source)))
        count = len(folder.sampled(rate))
        _refuse_holes(folder, count, rate)
        return Samples(frame_numbers(count, rate, folder.fps), folder.pictures(rate))
    video = VideoFile.scan(source)
    return Samples(video.frame_numbers(sample_times(video.seconds, rate)), video.pictures(rate))


def open_tools(path: Path, tools: Sequence[str], rate: float, fps: float | None, usual_fps: float) -> Samples:
    """Open one video's tool annotations as tool signals.

    Args:
        path: The file.
        tools: The model's tools.
        rate: The model's samples a second.
        fps: The rate that the file's frame numbers count in, if the user gave one.
        usual_fps: The rate that the training data's counted in.
    """
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: this model reads tool signals, so it needs a tool annotation file, such as a .csv.")
    track, *others = read_tools(path, tools, _LoneToolForm())
    if others:
        raise InputError(f"{path}: holds {1 + len(others)} videos. To predict, give each a file of its own.")
    counting = track.provenance.counting
    unit = counting.named or "frames"
    track = track.counted_in(unit)
    per_second = 1 if track.in_seconds else _counting_rate(path, track.step, fps, usual_fps, rate)
    check_length(Length(track.extent / per_second, str(path)))
    previous_ends = np.r_[0, track.ends[:-1]] / per_second
    holes = previous_ends[track.starts / per_second - previous_ends > _MAX_HOLE_SECONDS]
    if len(holes):
        raise InputError(f"{path}: rows are missing after {holes[0]:.0f} s.")
    if len(counting.units) > 1 and track.in_seconds and track.step >= 30:
        raise InputError(f"{path}: its times could be seconds or milliseconds. Head them 'Time (s)' or 'Time (ms)'.")
    times = sample_times(track.extent / per_second, rate)
    signals = tool_signals(track.at(times if track.in_seconds else np.round(times * per_second)))
    return Samples(frame_numbers(len(signals), rate, usual_fps if track.in_seconds else per_second), signals)


def open_features(path: Path, rate: float, fps: float, width: int) -> Samples:
    """Open one video's features.

    Args:
        path: A `.npy` file.
        rate: The model's samples a second.
        fps: The rate at which the samples are given frame numbers.
        width: The model's width. A file that has it only as its first axis is read as (width, samples).
    """
    rows, columns = FeatureFile(path).shape
    features = FeatureFile(path, width_first=rows == width != columns).read()
    return Samples(frame_numbers(len(features), rate, fps), features)
