"""Putting one video's pictures, phases and tools on one time axis."""

from dataclasses import dataclass, replace

import numpy as np

from cholec.data.frame_folder import FrameFolder
from cholec.data.procedure import UNLABELLED
from cholec.data.tables.times import Counting
from cholec.data.track import ROUNDING, Track
from cholec.data.units import SLACK, Fit, Length, Span, check_length, open_question, settle
from cholec.data.video import VideoFile, sample_times
from cholec.settings import digest

_RATE_SETTINGS = ("fps: ",)


@dataclass(frozen=True)
class Recording:
    """One video's sources, with their units settled."""

    phases: Track
    tools: Track | None
    pictures: VideoFile | FrameFolder | None
    fps: float
    seconds: float
    counts_video_frames: bool  # frame numbers are the video's own, even at a variable rate
    ends_early: bool  # the phases end before the video does, and the rest of it is unlabelled

    @property
    def highest_rate(self) -> float:
        """The samples a second that the pictures can supply."""
        return self.pictures.fps / self.pictures.step if isinstance(self.pictures, FrameFolder) else np.inf

    @property
    def timing(self) -> str:
        """A hash of when the phases change, which is the same at any sampling rate."""
        track = self.phases
        changes = np.r_[track.starts, track.extent] / (1 if track.in_seconds else self.fps)
        return digest(np.ceil(changes - 1e-3).astype(int).tolist(), track.values.tolist())

    def _positions(self, track: Track, times: np.ndarray) -> np.ndarray:
        if track.in_seconds:
            return times
        if self.counts_video_frames and isinstance(self.pictures, VideoFile):
            return self.pictures.frame_numbers(times)
        return np.round(times * self.fps)

    def times(self, rate: float) -> np.ndarray:
        """Return the time of each sample, at `rate` samples a second."""
        if self.ends_early:
            return sample_times(self.seconds, rate)
        # Rows that are a second or more apart do not say when, after the last of them, the video ends.
        times = sample_times(self.seconds + SLACK + 1 / rate, rate)
        positions = self._positions(self.phases, times)
        covered = positions < self.phases.extent - ROUNDING
        if self.phases.step and isinstance(self.pictures, VideoFile):  # a row without a phase may close the file
            after_video = times > self.seconds
            if (self.phases.at(positions[after_video]) == UNLABELLED).all():
                covered &= ~after_video
        return times[covered]

    def without_picture(self, rate: float) -> np.ndarray:
        """Return (T,) whether each sample, at `rate` a second, has a phase but falls in a gap among the frames."""
        times = self.times(rate)
        if not isinstance(self.pictures, FrameFolder):
            return np.zeros(len(times), bool)
        labelled = self.phases.at(self._positions(self.phases, times)) != UNLABELLED
        return labelled & self.pictures.missing(times, rate)

    def labels(self, rate: float) -> tuple[np.ndarray, np.ndarray | None]:
        """Return (T,) phases and (T, tools) tools at `rate` samples a second. A sample with no picture has neither."""
        times = self.times(rate)

        def sampled(track: Track) -> np.ndarray:
            values = track.at(self._positions(track, times))
            if isinstance(self.pictures, FrameFolder):
                values[self.pictures.missing(times, rate)] = UNLABELLED
            return values

        return sampled(self.phases), sampled(self.tools) if self.tools else None


def _folder_span(folder: FrameFolder, like: Span) -> Span:
    unit = folder.form.unit
    counting = Counting((unit,), unit) if unit else Counting(("frames", "seconds", "milliseconds"), "frames")
    return replace(
        like,
        source=str(folder.path),
        form=folder.form,
        counting=counting,
        extent=folder.extent,
        step=folder.step,
        may_end_early=folder.form.partial,
        open_ended=False,
    )


def _refuse_guesses(fit: Fit, phases: Track, typical_extent: float) -> None:
    # Several sources with an entry for every frame are not Cholec80's, and their length says nothing of their rate.
    all_dense = len(fit.spans) > 1 and all(span.step <= 1 for span in fit.spans)
    question = open_question(fit, 0 if all_dense else typical_extent)
    if question:
        raise question
    check_length(fit.length)
    form = phases.provenance.form
    if phases.open_ended and not fit.is_measured and len(fit.spans) == 1 and not form.partial:
        raise form.ask(
            f"{phases.provenance}: lists only where phases start, and nothing says when the last one ends. "
            "Add the video, a `video_table` with its length, or a last row with its end and no phase.",
            {form.line(partial=True): "the labels end with the last row"},
        )


def align(
    phases: Track,
    tools: Track | None = None,
    pictures: VideoFile | FrameFolder | None = None,
    fps: float | None = None,
    length: Length | None = None,
    typical_extent: float | None = None,
) -> Recording:
    """Settle what each source's numbers count. Sources that do not fit, or that have two readings, are refused.

    Args:
        phases: The video's phases.
        tools: Its tools, if it has any.
        pictures: Its video file or folder of frames, if it has any.
        fps: The rate that frame numbers count in, if the user gave one.
        length: Its length, if the dataset lists it. A video file's own is preferred.
        typical_extent: The median of the last numbers in the dataset's phase files. The default is this one's.
    """
    shown_fps = phases.provenance.fps
    if isinstance(pictures, VideoFile):
        shown_fps, length = pictures.fps, Length(pictures.seconds, pictures.name)
    spans = [Span.of(track, fps, shown_fps, _RATE_SETTINGS) for track in (phases, tools) if track]
    if isinstance(pictures, FrameFolder):
        spans.append(_folder_span(pictures, like=spans[0]))
    fit = settle(spans, length)
    _refuse_guesses(fit, phases, typical_extent or phases.extent)

    rate, seconds = spans[0].fps, fit.length.seconds
    phases, ends_early = phases.counted_in(fit.units[0]), fit.shortfalls[0] > 0
    if phases.open_ended and not phases.provenance.form.partial:
        phases, ends_early = phases.closed_at(seconds if phases.in_seconds else seconds * rate), False
    if tools:
        tools = tools.counted_in(fit.units[1])
    if isinstance(pictures, FrameFolder):
        unit = fit.units[-1]
        pictures = replace(pictures, unit=unit, fps=rate if unit == "frames" else 1 / spans[-1].scale(unit))
    return Recording(phases, tools, pictures, rate, seconds, counts_video_frames=fps is None, ends_early=ends_early)
