"""Opening something to predict on: a video, a frame folder, a tool file or a features file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cholec.data.annotations import read_tools, tool_signals
from cholec.data.frame_folder import FrameFolder
from cholec.data.imported import read_features
from cholec.data.names import TABLE_SUFFIXES
from cholec.data.video import MAX_SECONDS, VideoFile, sample_times
from cholec.errors import InputError

_MAX_HOLE_SECONDS = 5  # over which the last tool row may stand in


@dataclass(frozen=True)
class Samples:
    frames: np.ndarray  # (T,) frame numbers, counted as the input counts
    items: Iterable[np.ndarray]  # BGR pictures, or rows of features


def _counting_rate(path: Path, step: float, fps: float | None, usual_fps: float, rate: float) -> float:
    """Unless told, numbers count like the training data's, if they step by a second or a sample of those."""
    if fps is None and (step == 1 or not np.isclose(step / usual_fps, [1, 1 / rate], rtol=0.02).any()):
        raise InputError(f"{path}: its numbers could be frames or seconds. Give their rate with --fps (1 for seconds).")
    return fps or usual_fps


def _check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise InputError(f"{path}: longer than the limit of {MAX_SECONDS // 3600} hours.")


def frame_numbers(count: int, rate: float, fps: float) -> np.ndarray:
    """Of the first `count` samples."""
    return np.round(np.arange(count) / rate * fps).astype(int)


def _numbered(items: Iterable[np.ndarray], count: int, rate: float, fps: float) -> Samples:
    return Samples(frame_numbers(count, rate, fps), items)


def open_pictures(source: Path | bytes, rate: float, fps: float | None, usual_fps: float) -> Samples:
    """`fps` is the rate that a folder's numbers count in, if the user gave one, and `usual_fps` the training data's."""
    if isinstance(source, Path) and source.is_dir():
        folder = FrameFolder.scan(source)
        folder = replace(folder, fps=_counting_rate(source, folder.step, fps, usual_fps, rate))
        _check_length(source, folder.extent / folder.fps)
        return _numbered(folder.pictures(rate), len(folder.sampled(rate)), rate, folder.fps)
    video = VideoFile.scan(source)
    return Samples(video.frame_numbers(sample_times(video.seconds, rate)), video.pictures(rate))


def open_tools(path: Path, tools: Sequence[str], rate: float, fps: float | None, usual_fps: float) -> Samples:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: this model reads tool signals, so it needs a tool annotation file (.txt or .csv).")
    track = read_tools(path, tools)
    unit = 1 if track.in_seconds else _counting_rate(path, track.step, fps, usual_fps, rate)
    _check_length(path, track.extent / unit)
    ends = np.r_[0, track.ends[:-1]] / unit
    for end in ends[track.starts / unit - ends > _MAX_HOLE_SECONDS][:1]:
        raise InputError(f"{path}: rows are missing after {end:.0f} s.")
    times = sample_times(track.extent / unit, rate)
    signals = tool_signals(track.at(times if track.in_seconds else np.round(times * unit)))
    return _numbered(signals, len(signals), rate, usual_fps if track.in_seconds else unit)


def open_features(path: Path, rate: float, fps: float) -> Samples:
    features = read_features(path)
    return _numbered(features, len(features), rate, fps)
