"""Longer and larger videos made from the real clips, as a folder that `prepare` takes."""

from itertools import islice
from pathlib import Path

import av

from benchmarks.speed.bench import Bench

_FPS = 25


def clips(bench: Bench) -> list[Path]:
    """Return the real clips, of 32 s each."""
    return sorted((bench.data / "clips").glob("video*.mp4"))


def reencoded(clip: Path, out: Path, seconds: int, size: tuple[int, int]) -> Path:
    """Write the first `seconds` of `clip` to `out` at another `size`, which is width and height, and return `out`."""
    with av.open(str(clip)) as source, av.open(str(out), "w") as target:
        stream = target.add_stream("libx264", _FPS, {"preset": "veryfast"})
        stream.cctx.width, stream.cctx.height = size
        for number, frame in enumerate(islice(source.decode(video=0), seconds * _FPS)):
            picture = av.VideoFrame.from_ndarray(frame.reformat(*size).to_ndarray(), "yuv420p")
            picture.pts = number
            target.mux(stream.encode(picture))
        target.mux(stream.encode())
    return out


def _looped(clip: Path, out: Path, times: int) -> int:
    """Its packets are copied, so the encoding stays the clip's own. Returns the number of frames."""
    frames = elapsed = 0
    with av.open(str(out), "w") as target:
        target.metadata["title"] = out.stem  # `prepare` would decode equal files only once
        for _ in range(times):
            with av.open(str(clip)) as source:
                if not target.streams:
                    target.add_stream_from_template(source.streams.video[0])
                packets = [packet for packet in source.demux(video=0) if packet.size]
                shift = elapsed - min(packet.pts for packet in packets)
                elapsed += sum(packet.duration for packet in packets)
                frames += len(packets)
                for packet in packets:
                    packet.pts += shift
                    packet.dts += shift
                    packet.stream = target.streams[0]
                    target.mux(packet)
    return frames


def videos_folder(folder: Path, sources: list[Path], count: int, times: int) -> list[Path]:
    """Write a dataset with placeholders for labels, and return its videos.

    Args:
        folder: An empty folder.
        sources: The clips, which the videos take in turn.
        count: The number of videos.
        times: How often each video repeats its clip.
    """
    for name in ("videos", "phase_annotations"):
        (folder / name).mkdir()
    videos = [folder / "videos" / f"video{number:02d}.mp4" for number in range(1, count + 1)]
    for index, video in enumerate(videos):
        frames = _looped(sources[index % len(sources)], video, times)
        rows = "".join(f"{frame}\tPreparation\n" for frame in range(frames))
        (folder / "phase_annotations" / f"{video.stem}-phase.txt").write_text(f"Frame\tPhase\n{rows}")
    return videos
