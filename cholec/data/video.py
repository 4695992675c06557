"""Sampling a video file by time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from cholec.data.frames import check_size
from cholec.data.orientation import Orientation
from cholec.data.video_clock import declared_seconds, holds_a_frame, is_joinable, packet_times
from cholec.errors import InputError

SUFFIXES = {".mp4", ".m4v", ".avi", ".mkv", ".mov", ".webm", ".mpg", ".mpeg", ".wmv", ".ts", ".mts", ".m2ts"}
MAX_SECONDS = 48 * 3600
_LONGEST_GAP = 1.0  # seconds for which a neighbour may stand in for frames that do not decode
_LONGEST_LEAD_IN = 15.0  # the same before the first keyframe of a recording that was cut between two
_TIMED_FORMATS = {"mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"}  # every packet has a true presentation time
# Playlist formats would have FFmpeg open other files and addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf"}

_TimedFrames = Iterator[tuple[float, av.VideoFrame]]


def sample_times(seconds: float, rate: float) -> np.ndarray:
    """Return the times, from 0, at which a recording of so many `seconds` is sampled, `rate` times a second."""
    count = max(1, int(np.ceil(seconds * rate - 1e-6)))
    return np.arange(count) / rate


def _name(source: Path | bytes) -> str:
    return str(source) if isinstance(source, Path) else "video"


@contextmanager
def _open(source: Path | bytes) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    where = _name(source)
    try:
        file = str(source.resolve()) if isinstance(source, Path) else io.BytesIO(source)
        with av.open(file, "r", options=_OPTIONS) as container:
            if not container.streams.video or container.streams.video[0].cctx is None:
                raise InputError(f"{where}: has no video stream.")
            stream = container.streams.video[0]
            check_size(stream.cctx.width, stream.cctx.height, where)
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"{where}: not a readable video ({error.strerror}).") from None


def _decoded(packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
    """Packets before the first keyframe refer to others that were cut off, so they alone may fail."""
    keyframe_seen = False
    for packet in packets:
        keyframe_seen |= packet.is_keyframe
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if keyframe_seen:
                raise


@dataclass(frozen=True)
class VideoFile:
    """A video whose frames' times are known. Its time 0 is that of its first frame, even one that cannot be decoded."""

    source: Path | bytes
    times: np.ndarray  # (frames,) seconds on the file's own clock, rising

    @classmethod
    def scan(cls, source: Path | bytes) -> "VideoFile":
        """Read the time of every frame of `source`, a path or a file's bytes, without decoding any."""
        where = _name(source)
        with _open(source) as (container, stream):
            times = np.sort(packet_times(container, stream, where))
            if len(times) < 2 or times[-1] == times[0]:
                raise InputError(f"{where}: has fewer than two frames.")
            declared = declared_seconds(container, stream, start=times[0])
        video = cls(source, times)
        if declared > video.seconds + 1.5 + 1 / video.fps:
            raise InputError(f"{where}: truncated; it holds {video.seconds:.0f} of {declared:.0f} seconds.")
        if video.seconds > MAX_SECONDS:
            raise InputError(f"{where}: longer than the limit of {MAX_SECONDS // 3600} hours.")
        return video

    @property
    def name(self) -> str:
        """What messages call it."""
        return _name(self.source)

    @property
    def fps(self) -> float:
        """The mean frame rate."""
        return (len(self.times) - 1) / float(self.times[-1] - self.times[0])

    @property
    def seconds(self) -> float:
        """Its length, up to half a frame past the last one, as far as that frame is the nearest."""
        return float(self.times[-1] - self.times[0]) + 0.5 / self.fps

    def frame_numbers(self, seconds: np.ndarray) -> np.ndarray:
        """Return the frame on screen at each of `seconds`, counting on past the end at the mean rate."""
        times = seconds + self.times[0]
        slack = np.median(np.diff(self.times)) * 0.499  # a frame that is about to show is the nearer one
        beyond = np.round((times - self.times[-1]).clip(0) * self.fps).astype(int)
        return np.searchsorted(self.times, times + slack, side="right") - 1 + beyond

    def pictures(self, rate: float, threads: int = 1) -> Iterator[np.ndarray]:
        """Yield an upright (H, W, 3) BGR picture for each sample, `rate` a second, decoding on so many `threads`."""
        numbers = self.frame_numbers(sample_times(self.seconds, rate)).clip(max=len(self.times) - 1)
        wanted = self.times[numbers]
        done = 0
        picture = orientation = None
        converter = VideoReformatter()  # a frame's own would be set up anew each time
        with _open(self.source) as (container, stream):
            stream.cctx.thread_count = threads
            stream.cctx.thread_type = "AUTO"
            if container.format.name in _TIMED_FORMATS:
                frames = self._frames_by_time(container, stream, wanted)
            else:
                frames = self._frames_by_number(container, stream)
            for time, frame in frames:
                orientation = orientation or Orientation.of(frame)
                if time < wanted[done]:
                    continue
                if time - wanted[done] > (_LONGEST_GAP if done else _LONGEST_LEAD_IN):
                    raise self._damaged(wanted[done])
                check_size(frame.width, frame.height, self.name)
                picture = orientation.apply(converter.reformat(frame, format="bgr24", threads=threads).to_ndarray())
                while done < len(wanted) and time >= wanted[done]:
                    yield picture
                    done += 1
                if done == len(wanted):
                    return
        if picture is None or self.times[-1] - wanted[done] > _LONGEST_GAP:
            raise self._damaged(wanted[done])
        yield from [picture] * (len(wanted) - done)

    def _frames_by_time(self, container: InputContainer, stream: av.VideoStream, wanted: np.ndarray) -> _TimedFrames:
        """Frames that are not wanted, and that no other frame refers to, are not decoded."""
        tick = float(stream.time_base or 0)
        wanted_stamps = set(np.round(wanted / tick).astype(int).tolist())

        def packets() -> Iterator[av.Packet]:
            for packet in container.demux(stream):
                stream.cctx.skip_frame = "DEFAULT" if packet.pts in wanted_stamps else "NONREF"
                yield packet

        for frame in _decoded(packets()):
            yield (frame.pts or 0) * tick, frame

    def _frames_by_number(self, container: InputContainer, stream: av.VideoStream) -> _TimedFrames:
        """Here timestamps may be absent or repeat, so each packet carries its frame's number through the decoder."""
        numbers = self._packet_numbers() if is_joinable(container) else np.arange(len(self.times))

        def packets() -> Iterator[av.Packet]:
            remaining = iter(numbers.tolist())
            for packet in container.demux(stream):
                packet.pts = next(remaining, None) if holds_a_frame(packet) else None
                yield packet

        # A transport stream stamps every frame, and may hold one in two packets. Elsewhere the order of the packets
        # is sure only at keyframes, which make up for frames that did not decode; between them, frames are counted.
        all_are_stamped = container.format.name == "mpegts"
        number = -1
        for frame in _decoded(packets()):
            number += 1
            if frame.pts is not None and (frame.key_frame or all_are_stamped):
                number = max(number, frame.pts)
            yield self.times[min(number, len(self.times) - 1)], frame

    def _packet_numbers(self) -> np.ndarray:
        """Return each packet's place in the order of showing."""
        with _open(self.source) as (container, stream):
            return packet_times(container, stream, self.name).argsort(kind="stable").argsort()

    def _damaged(self, time: float) -> InputError:
        return InputError(f"{self.name}: damaged; nothing decodes at {time - self.times[0]:.0f} s.")
