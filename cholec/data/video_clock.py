"""When each frame of a video is shown, read from its packets without decoding any."""

import re

import av
import numpy as np
from av.container import InputContainer

from cholec.errors import InputError

_JOINABLE_FORMATS = {"mpeg", "mpegts"}  # these may simply be concatenated, and each part keeps its own clock
_LONGEST_PAUSE = 10.0  # seconds; FFmpeg's own tools take a longer one for a join too
_LONGEST_STEP_BACK = 0.2  # seconds by which decoding times may be out of order within one recording
_TRAILING_BYTES = 10_000  # of tables and sound, which may follow the last frame of even a tiny file


def is_joinable(container: InputContainer) -> bool:
    """Return whether `container` is an MPEG stream, whose clock may restart or jump."""
    return container.format.name in _JOINABLE_FORMATS


def holds_a_frame(packet: av.Packet) -> bool:
    """Return whether `packet` is shown: it is neither the empty one that ends a stream, nor cut off by an edit."""
    return bool(packet.size) and not packet.is_discard


def packet_times(container: InputContainer, stream: av.VideoStream, where: str) -> np.ndarray:
    """Return the second at which each packet is shown, in the file's order, which is that of decoding.

    The parts of joined MPEG streams are put end to end.

    Args:
        container: The open file, which is read to its end.
        stream: Its video stream.
        where: The file's name in messages.
    """
    stamps = []
    last_byte = 0
    for packet in filter(holds_a_frame, container.demux(stream)):
        stamps.append((packet.pts, packet.dts))
        last_byte = max(last_byte, (packet.pos or 0) + packet.size)
    size = container.size or 0
    if container.format.name == "mpegts" and size - last_byte > max(size / 10, _TRAILING_BYTES):
        raise InputError(
            f"{where}: its video stream ends {last_byte / size:.0%} of the way through the file. "
            "If it joins recordings of different kinds, encode them as one video."
        )

    shown, decoded = np.array(stamps, float).reshape(-1, 2).T * float(stream.time_base or 0)  # None becomes NaN
    if container.format.name == "avi":  # it has no presentation times, but a slot for each frame
        shown = decoded
    times = np.where(np.isnan(shown), decoded, shown)
    if np.isnan(times).any():
        return np.arange(len(times)) / float(stream.guessed_rate or 1)
    return _end_to_end(times, decoded) if is_joinable(container) else times


def _end_to_end(times: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    stamped = np.flatnonzero(~np.isnan(decoded))
    steps = np.diff(decoded[stamped])
    if not (steps > 0).any():
        return times
    frame_length = float(np.median(steps[steps > 0]))
    longest_step = _LONGEST_PAUSE + frame_length
    joins = stamped[1:][(steps < -_LONGEST_STEP_BACK) | (steps > longest_step)]
    if not len(joins):
        return times

    parts: list[np.ndarray] = []
    for part, part_decoded in zip(np.split(times, joins), np.split(decoded, joins), strict=True):
        # Where a part's last frame has no presentation time, FFmpeg makes one up from the next part's clock.
        made_up = np.abs(part - part_decoded) > longest_step
        part = np.where(made_up, part_decoded, part)
        part[made_up] = part.max() + frame_length
        start = parts[-1].max() + frame_length if parts else part.min()
        parts.append(part - part.min() + start)
    return np.concatenate(parts)


def declared_seconds(container: InputContainer, stream: av.VideoStream, start: float) -> float:
    """Return the length that the file's header promises, or 0 if it promises none.

    Args:
        container: The open file.
        stream: Its video stream.
        start: The time of the first frame, which Matroska counts into the length.
    """
    if is_joinable(container):  # FFmpeg's estimate is the distance between the first and last timestamps
        return 0.0
    tag = re.fullmatch(r"(\d+):(\d+):(\d+)\.\d+", stream.metadata.get("DURATION", ""))  # Matroska's
    if tag:
        hours, minutes, seconds = map(int, tag.groups())
        return 3600 * hours + 60 * minutes + seconds - start
    ticks = stream.frames if container.format.name == "avi" else stream.duration
    return (ticks or 0) * float(stream.time_base or 0)
