"""Sampling a video file by time."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from cholec.data.frames import check_size
from cholec.errors import InputError

SUFFIXES = {".mp4", ".m4v", ".avi", ".mkv", ".mov", ".webm", ".mpg", ".mpeg", ".wmv"}
MAX_SECONDS = 48 * 3600
_IDR_UNIT = 5
_MOST_HELD = 250  # packets
# Playlist formats would have FFmpeg open other files and addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf"}


def sample_times(seconds: float, rate: float) -> np.ndarray:
    """The times, from 0, at which a recording of this length is sampled."""
    return np.arange(max(1, int(np.ceil(seconds * rate - 1e-6)))) / rate


def _name(source: Path | bytes) -> str:
    return str(source) if isinstance(source, Path) else "video"


@contextmanager
def _open(source: Path | bytes) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    where = _name(source)
    try:
        file = str(source.resolve()) if isinstance(source, Path) else io.BytesIO(source)
        with av.open(file, "r", options=_OPTIONS) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise InputError(f"{where}: has no video stream.")
            stream = container.streams.video[0]
            check_size(stream.width, stream.height, where)
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"{where}: not a readable video ({error.strerror}).") from None


def _starts_afresh(packet: av.Packet) -> bool:
    """Whether it is an IDR picture of H.264. Frames after any other keyframe may refer to those before it."""
    codec = packet.stream.codec_context
    layout = codec.extradata or b""
    if not packet.is_keyframe or codec.name != "h264" or len(layout) < 5 or layout[0] != 1:
        return False
    data, at, width = bytes(packet), 0, (layout[4] & 3) + 1  # each unit follows its length, in so many bytes
    while at + width < len(data):
        if data[at + width] & 31 == _IDR_UNIT:
            return True
        at += width + int.from_bytes(data[at : at + width])
    return False


def _needed(packets: Iterator[av.Packet], stamps: set[int]) -> Iterator[av.Packet]:
    """Without those between a wanted one and a fresh start."""
    held: list[av.Packet] = []
    for packet in packets:
        if afresh := _starts_afresh(packet):  # it is always decoded, since it may bring new parameters
            held.clear()
        held.append(packet)
        if afresh or packet.pts in stamps or len(held) > _MOST_HELD:
            yield from held
            held.clear()
    yield from held


@dataclass(frozen=True)
class VideoFile:
    source: Path | bytes
    times: np.ndarray  # (frames,) seconds on the file's own clock, rising

    @classmethod
    def scan(cls, source: Path | bytes) -> "VideoFile":
        """Read every frame's time without decoding any."""
        where = _name(source)
        with _open(source) as (container, stream):
            packets = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)
            in_order = container.format.name == "avi"  # it has no presentation times, but a slot for each frame
            stamps = [packet.dts if in_order or packet.pts is None else packet.pts for packet in packets]
            tick = float(stream.time_base or 0)
            if None in stamps:
                times = np.arange(len(stamps)) / float(stream.guessed_rate or 1)
            else:
                times = np.sort(np.array(stamps)) * tick
            declared = (stream.frames if in_order else stream.duration or 0) * tick
            if tag := re.fullmatch(r"(\d+):(\d+):(\d+)\.\d+", stream.metadata.get("DURATION", "")):  # Matroska's
                declared = np.dot(list(map(int, tag.groups())), [3600, 60, 1]) - times[:1].sum()
        if len(times) < 2 or times[-1] == times[0]:
            raise InputError(f"{where}: has fewer than two frames.")
        video = cls(source, times)
        if declared > video.seconds + 1.5 + 1 / video.fps:
            raise InputError(f"{where}: truncated; it holds {video.seconds:.0f} of {declared:.0f} seconds.")
        if video.seconds > MAX_SECONDS:
            raise InputError(f"{where}: longer than the limit of {MAX_SECONDS // 3600} hours.")
        return video

    @property
    def name(self) -> str:
        return _name(self.source)

    @property
    def fps(self) -> float:
        return (len(self.times) - 1) / float(self.times[-1] - self.times[0])

    @property
    def seconds(self) -> float:
        """Up to half a frame past the last one, as far as that frame is the nearest."""
        return float(self.times[-1] - self.times[0]) + 0.5 / self.fps

    def frame_numbers(self, seconds: np.ndarray) -> np.ndarray:
        """The frame on screen at each time, counting on past the end at the mean rate."""
        times = seconds + self.times[0]
        slack = np.median(np.diff(self.times)) * 0.499  # a frame that is about to show is the nearer one
        beyond = np.round((times - self.times[-1]).clip(0) * self.fps).astype(int)
        return np.searchsorted(self.times, times + slack, side="right") - 1 + beyond

    def pictures(self, rate: float, threads: int = 1) -> Iterator[np.ndarray]:
        """(H, W, 3) BGR for each sample. Frames that no sample depends on are mostly not decoded."""
        numbers = self.frame_numbers(sample_times(self.seconds, rate)).clip(max=len(self.times) - 1)
        wanted, done, picture = self.times[numbers], 0, None
        with _open(self.source) as (container, stream):
            codec, tick = stream.codec_context, float(stream.time_base or 0)
            codec.thread_count, codec.thread_type = threads, "AUTO"
            timed = container.format.name in ("mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm")
            stamps = set(np.round(wanted / tick).astype(int).tolist())
            count, converter = 0, VideoReformatter()  # a frame's own would be set up anew each time
            packets = container.demux(stream)
            for packet in _needed(packets, stamps) if timed else packets:
                if timed:
                    codec.skip_frame = "DEFAULT" if packet.pts in stamps else "NONREF"
                for frame in packet.decode():
                    time = (frame.pts or 0) * tick if timed else self.times[min(count, len(self.times) - 1)]
                    count += 1
                    if time >= wanted[done]:
                        picture = converter.reformat(frame, format="bgr24", threads=threads).to_ndarray()
                        while time >= wanted[done]:
                            if time > wanted[done] + 1:
                                raise self._damaged(wanted[done])
                            yield picture
                            done += 1
                            if done == len(wanted):
                                return
        if picture is None or self.times[-1] - wanted[done] > 1:
            raise self._damaged(wanted[done])
        yield from [picture] * (len(wanted) - done)

    def _damaged(self, time: float) -> InputError:
        return InputError(f"{self.name}: damaged; nothing decodes at {time - self.times[0]:.0f} s.")
