"""Importing a user's folder: check all of it, then decode and store each video."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

from joblib import cpu_count

from cholec.data.checking import Checked, check
from cholec.data.dataset import Dataset, Manifest, Video, store_features, store_labels
from cholec.data.description import DatasetDescription
from cholec.data.findings import Problems
from cholec.data.frames import FrameStore
from cholec.data.picture_store import PictureStore
from cholec.data.summary import DatasetSummary, summarize
from cholec.errors import InputError

OnProgress = Callable[[int, int], None]  # samples done, samples in all


def _import_video(checked: Checked, video: str, root: Path, on_frame: Callable[[], None]) -> Video:
    recording, rate = checked.recordings[video], checked.sample_rate
    phases, tools = recording.labels(rate)
    frames = PictureStore(root / "frames").prepare(recording.pictures, rate, on_frame) if recording.pictures else None
    features = checked.features.get(video)
    return Video(
        samples=len(phases),
        fps=round(recording.fps, 4),
        has_tools=tools is not None,
        labels=store_labels(root, phases, tools),
        timing=recording.timing,
        frames=FrameStore(frames).fingerprint() if frames else None,
        frames_file=frames.name if frames else None,
        features=store_features(root, features.read(len(phases))) if features else None,
    )


def _import_videos(
    checked: Checked, root: Path, pool: Executor, stop: threading.Event, on_progress: OnProgress
) -> dict[str, Video]:
    sizes = {video: len(recording.times(checked.sample_rate)) for video, recording in checked.recordings.items()}
    done = dict.fromkeys(sizes, 0)

    def work(video: str) -> Video:
        def advance(samples: int = 1) -> None:
            if stop.is_set():
                raise InterruptedError
            done[video] = min(done[video] + samples, sizes[video])
            on_progress(sum(done.values()), sum(sizes.values()))

        imported = _import_video(checked, video, root, advance)
        advance(sizes[video])
        return imported

    longest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
    jobs = {video: pool.submit(work, video) for video in longest_first}
    videos, problems = {}, Problems()
    for video in checked.recordings:
        with problems.noted():
            videos[video] = jobs[video].result()
    problems.refuse()
    return videos


def prepare(
    folder: Path,
    root: Path,
    name: str,
    description: DatasetDescription,
    on_progress: OnProgress = lambda done, total: None,
) -> tuple[Dataset, DatasetSummary]:
    """Import a dataset, and return it with its summary. Videos that an earlier call finished are not decoded again.

    Args:
        folder: The user's folder, which is only read.
        root: Where labels, frames and features are stored.
        name: The dataset's name.
        description: Where its files are, and how they are written.
        on_progress: Called with the samples done and the samples in all, from several threads.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    stop, pool = threading.Event(), ThreadPoolExecutor(cpu_count())
    try:
        checked = check(folder, description, PictureStore(root / "frames"), pool)
        videos = _import_videos(checked, root, pool, stop, on_progress)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    manifest = Manifest(name=name, procedure=checked.procedure, sample_rate=checked.sample_rate, videos=videos)
    dataset = Dataset(root, manifest)
    return dataset, summarize(dataset, checked.readings(), list(checked.notes()))
