"""Putting one video's pictures, phases and tools on one time axis.

A number in a file may count frames or seconds. The lengths of a video's sources settle which; where they do not,
the user is asked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cholec.data.annotations import Track
from cholec.data.frame_folder import FrameFolder
from cholec.data.procedure import CHOLEC80_FPS
from cholec.data.video import MAX_SECONDS, VideoFile, sample_times
from cholec.errors import InputError

SLACK = 1.5  # seconds by which two sources of one video may differ, besides their own steps


@dataclass(frozen=True)
class Recording:
    phases: Track
    tools: Track | None
    pictures: VideoFile | FrameFolder | None
    fps: float
    seconds: float
    counts_video_frames: bool  # frame numbers are the video's own, even at a variable rate

    @property
    def highest_rate(self) -> float:
        """Samples a second that the pictures can supply."""
        return self.pictures.fps / self.pictures.step if isinstance(self.pictures, FrameFolder) else np.inf

    def labels(self, rate: float) -> tuple[np.ndarray, np.ndarray | None]:
        """(T,) phases and (T, tools) tools, sampled for as long as the phases last."""
        # Rows that are a second or more apart do not say when, after the last of them, the video ends.
        times = sample_times(self.seconds + SLACK + 1 / rate, rate)
        frames = np.round(times * self.fps)
        if self.counts_video_frames and isinstance(self.pictures, VideoFile):
            frames = self.pictures.frame_numbers(times)
        covered = (times if self.phases.in_seconds else frames) < self.phases.extent - 1e-6

        def sample(track: Track) -> np.ndarray:
            return track.at((times if track.in_seconds else frames)[covered])

        return sample(self.phases), sample(self.tools) if self.tools else None


def _in_seconds(source: Track | FrameFolder) -> bool:
    return isinstance(source, Track) and source.in_seconds


def could_count_seconds(sources: Sequence[Track | FrameFolder]) -> bool:
    """Numbers that would be a few minutes as Cholec80's frames, and do not step like them, may well be seconds."""
    return all(not _in_seconds(each) and each.step < 10 and each.extent < 300 * CHOLEC80_FPS for each in sources)


def _fits(source: Track | FrameFolder, fps: float, seconds: float, slack: float) -> bool:
    return abs(source.extent / fps - seconds) <= slack + source.step / fps


def _counts_seconds(source: Track | FrameFolder, fps: float, seconds: float, slack: float, against: object) -> bool:
    if not _in_seconds(source) and _fits(source, fps, seconds, slack):
        return False
    if _fits(source, 1, seconds, slack):
        return True
    length = source.extent / (1 if _in_seconds(source) else fps)
    raise InputError(
        f"{source.path}: lasts {length:.0f} s, but {against} lasts {seconds:.0f} s. Is one cut short? "
        f"If frames count at another rate than {fps:g} a second, give it with --fps, or fps in dataset.yaml."
    )


def align(phases: Track, tools: Track | None, pictures: VideoFile | FrameFolder | None, fps: float | None) -> Recording:
    """`fps` is the rate that frame numbers count in, where the user gave one."""
    counted = [source for source in (phases, tools, pictures) if isinstance(source, Track | FrameFolder)]
    stated, slack = fps is not None, SLACK
    against: object
    if isinstance(pictures, VideoFile):
        fps, seconds, against = fps or pictures.fps, pictures.seconds, pictures.name
    else:
        fps = fps or CHOLEC80_FPS
        longest = next(filter(_in_seconds, counted), None) or max(counted, key=lambda source: source.extent)
        unit = 1 if _in_seconds(longest) else fps
        seconds, against, slack = longest.extent / unit, longest.path, SLACK + longest.step / unit
        alike = all(_fits(source, fps, seconds, slack) for source in counted)
        dense = len(counted) > 1 and all(source.step <= 1 for source in counted)
        if not stated and not _in_seconds(longest) and alike and (dense or could_count_seconds(counted)):
            raise InputError(
                f"{phases.path}: its numbers could be frames or seconds. "
                "Give their rate with --fps (1 for seconds), or fps in dataset.yaml."
            )
    if seconds > MAX_SECONDS:
        raise InputError(f"{against}: longer than the limit of {MAX_SECONDS // 3600} hours.")
    phases = replace(phases, in_seconds=_counts_seconds(phases, fps, seconds, slack, against))
    if tools:
        tools = replace(tools, in_seconds=_counts_seconds(tools, fps, seconds, slack, against))
    if isinstance(pictures, FrameFolder):
        pictures = replace(pictures, fps=1 if _counts_seconds(pictures, fps, seconds, slack, against) else fps)
    return Recording(phases, tools, pictures, fps, seconds, counts_video_frames=not stated)
