"""Longer and larger videos made from the real clips, as a folder that `prepare` takes."""

from itertools import islice
from pathlib import Path

import av

from benchmarks.speed.bench import Bench

_FPS = 25


def clips(bench: Bench) -> list[Path]:
    return sorted((bench.data / "clips").glob("video*.mp4"))


def reencoded(clip: Path, out: Path, seconds: int, size: tuple[int, int]) -> Path:
    with av.open(str(clip)) as source, av.open(str(out), "w") as target:
        stream = target.add_stream("libx264", _FPS, {"preset": "veryfast"}, width=size[0], height=size[1])
        for number, frame in enumerate(islice(source.decode(video=0), seconds * _FPS)):
            picture = av.VideoFrame.from_ndarray(frame.reformat(*size).to_ndarray(), "yuv420p")
            picture.pts = number
            target.mux(stream.encode(picture))
        target.mux(stream.encode())
    return out


def looped(clip: Path, out: Path, times: int) -> int:
    """Its packets are copied, so the encoding stays the clip's own. Returns the number of frames."""
    frames = shift = 0
    with av.open(str(out), "w") as target:
        for _ in range(times):
            with av.open(str(clip)) as source:
                stream = (
                    target.streams[0] if target.streams else target.add_stream_from_template(source.streams.video[0])
                )
                packets = [packet for packet in source.demux(video=0) if packet.size]
                start, length = min(packet.pts for packet in packets), sum(packet.duration for packet in packets)
                for packet in packets:
                    packet.pts, packet.dts = packet.pts + shift - start, packet.dts + shift - start
                    packet.stream = stream
                    target.mux(packet)
                frames, shift = frames + len(packets), shift + length
    return frames


def videos_folder(folder: Path, sources: list[Path], count: int, times: int) -> list[Path]:
    """The labels are placeholders."""
    for name in ("videos", "phase_annotations"):
        (folder / name).mkdir()
    videos = [folder / "videos" / f"video{number:02d}.mp4" for number in range(1, count + 1)]
    for index, video in enumerate(videos):
        rows = "".join(
            f"{frame}\tPreparation\n" for frame in range(looped(sources[index % len(sources)], video, times))
        )
        (folder / "phase_annotations" / f"{video.stem}-phase.txt").write_text(f"Frame\tPhase\n{rows}")
    return videos
