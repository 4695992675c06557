"""Checking a user's folder and importing it."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import cpu_count

from cholec.data import frames, video
from cholec.data.alignment import Recording, align
from cholec.data.annotations import Track, count_from_zero, read_phases, read_tools
from cholec.data.dataset import Dataset, Manifest, Video, store_features, store_labels
from cholec.data.frame_folder import FrameFolder
from cholec.data.frames import FrameStore, prepare_frame
from cholec.data.imported import check_length, check_widths, read_features
from cholec.data.names import TABLE_SUFFIXES, by_id, files_in, match, subfolder, visible
from cholec.data.procedure import UNLABELLED, Procedure
from cholec.data.splits import resolve_split, select
from cholec.data.video import VideoFile
from cholec.errors import InputError
from cholec.files.writing import atomic
from cholec.settings import digest

OnProgress = Callable[[int, int], None]  # samples done, samples in all


class _Problems(list[str]):
    """Faults are collected, so that the user can mend them all before the next try."""

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def refuse(self) -> None:
        if self:
            raise InputError("\n".join(sorted(self)))


@dataclass(frozen=True)
class _Sources:
    phases: Path
    tools: Path | None
    pictures: Path | None
    features: Path | None


def _discover(folder: Path, procedure: Procedure, problems: _Problems) -> dict[str, _Sources]:
    phases = by_id(files_in(subfolder(folder, "phase_annotations"), TABLE_SUFFIXES))
    if not phases:
        raise InputError(f"{folder}: expected a folder phase_annotations/ with one .txt or .csv file for each video.")

    def owned(kind: str, paths: list[Path]) -> dict[str, Path]:
        matched, strays = match(phases, paths)
        problems.extend(f"{stray}: has no phase annotation." for stray in strays)
        problems.extend(f"{file}: has no {kind}." for name, file in phases.items() if paths and name not in matched)
        return matched

    frame_folders = [entry for entry in visible(subfolder(folder, "frames")) if entry.is_dir()]
    pictures = owned("video or frames", files_in(subfolder(folder, "videos"), video.SUFFIXES) or frame_folders)
    tool_files = files_in(subfolder(folder, "tool_annotations"), TABLE_SUFFIXES) if procedure.tools else []
    tools = owned("tool annotation", tool_files)
    features = owned("features", files_in(subfolder(folder, "features"), {".npy"}))
    if features and procedure.features_trained_on is None:
        problems.append(f"{folder}: imported features need features_trained_on (videos, or none) in dataset.yaml.")
    return {
        name: _Sources(file, tools.get(name), pictures.get(name), features.get(name)) for name, file in phases.items()
    }


def _stamp(files: Iterable[Path]) -> str:
    stats = ((file.resolve(), file.stat()) for file in files)
    return digest([(str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats])


def _scan(path: Path, root: Path) -> VideoFile | FrameFolder:
    if path.is_dir():
        return FrameFolder.scan(path)
    if not path.is_file():
        raise InputError(f"{path}: is a link to nothing.")
    saved = root / "frames" / f"{_stamp([path])}.times.npy"  # a scan reads the whole file, so it is kept
    if not saved.exists():
        times = VideoFile.scan(path).times
        with atomic(saved) as draft:
            np.save(draft, times)
    return VideoFile(path, np.load(saved))


def _check(
    sources: dict[str, _Sources], root: Path, procedure: Procedure, pool: ThreadPoolExecutor, problems: _Problems
) -> dict[str, Recording]:
    scans = {name: pool.submit(_scan, source.pictures, root) for name, source in sources.items() if source.pictures}
    phases: dict[str, Track] = {}
    tools: dict[str, Track] = {}
    for name, source in sources.items():
        with problems.noted():
            phases[name] = read_phases(source.phases, procedure.phases).merged()
        with problems.noted():
            if source.tools:
                tools[name] = read_tools(source.tools, procedure.tools)
    with problems.noted():
        phases = dict(zip(phases, count_from_zero(list(phases.values()), procedure), strict=True))
    recordings = {}
    for name in sources:
        with problems.noted():
            pictures = scans[name].result() if name in scans else None
            if name in phases:
                recordings[name] = align(phases[name], tools.get(name), pictures, procedure.fps)
    rate = _sample_rate(procedure, recordings)
    for name, recording in recordings.items():
        with problems.noted():
            if isinstance(recording.pictures, FrameFolder):
                recording.pictures.sampled(rate)
            if file := sources[name].features:
                check_length(file, len(recording.labels(rate)[0]), rate)
    with problems.noted():
        check_widths([source.features for source in sources.values() if source.features])
        for key in ("features_trained_on", "features_chosen_on"):
            select(getattr(procedure, key), list(sources), key)
        if procedure.split:
            resolve_split(procedure.split, list(sources))
    problems.refuse()
    return recordings


def _sample_rate(procedure: Procedure, recordings: dict[str, Recording]) -> float:
    return procedure.sample_rate or min([1.0, *(recording.highest_rate for recording in recordings.values())])


def _store_frames(pictures: VideoFile | FrameFolder, root: Path, rate: float, tick: Callable[[], None]) -> Path:
    files = pictures.sampled(rate) if isinstance(pictures, FrameFolder) else [Path(str(pictures.source))]
    path = root / "frames" / f"{digest(_stamp(files), rate, frames.VERSION)}.zip"
    with suppress(InputError):
        if FrameStore(path).is_intact():
            return path

    def prepared() -> Iterator[bytes]:
        for picture in pictures.pictures(rate):
            yield prepare_frame(picture)
            tick()

    FrameStore.write(path, prepared())
    return path


def _import(recording: Recording, features: Path | None, root: Path, rate: float, tick: Callable[[], None]) -> Video:
    phases, tools = recording.labels(rate)
    track = recording.phases
    if (phases == UNLABELLED).all():
        raise InputError(f"{track.path}: no sample has a phase, at {rate:g} samples a second.")
    changes = np.r_[track.starts, track.extent] / (1 if track.in_seconds else recording.fps)
    store = _store_frames(recording.pictures, root, rate, tick) if recording.pictures else None
    return Video(
        samples=len(phases),
        fps=round(recording.fps, 4),
        has_tools=tools is not None,
        labels=store_labels(root, phases, tools),
        timing=digest(np.ceil(changes - 1e-3).astype(int).tolist(), track.values.tolist()),
        frames=FrameStore(store).fingerprint() if store else None,
        frames_file=store.name if store else None,
        features=store_features(root, read_features(features, len(phases))) if features else None,
    )


def prepare(
    folder: Path, root: Path, name: str, procedure: Procedure, on_progress: OnProgress = lambda done, total: None
) -> Dataset:
    """Import `folder` under `root`. Videos that an earlier call finished are not decoded again."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    stop, problems = threading.Event(), _Problems()
    pool = ThreadPoolExecutor(cpu_count())
    try:
        sources = _discover(folder, procedure, problems)
        recordings = _check(sources, root, procedure, pool, problems)
        rate = _sample_rate(procedure, recordings)
        sizes = {key: int(recording.seconds * rate) + 1 for key, recording in recordings.items()}
        done = dict.fromkeys(sizes, 0)

        def work(key: str) -> Video:
            def tick(samples: int = 1) -> None:
                if stop.is_set():
                    raise InterruptedError
                done[key] = min(done[key] + samples, sizes[key])
                on_progress(sum(done.values()), sum(sizes.values()))

            imported = _import(recordings[key], sources[key].features, root, rate, tick)
            tick(sizes[key])
            return imported

        jobs = {key: pool.submit(work, key) for key in sorted(sizes, key=sizes.__getitem__, reverse=True)}
        videos = {}
        for key in recordings:
            with problems.noted():
                videos[key] = jobs[key].result()
        problems.refuse()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    return Dataset(root, Manifest(name=name, procedure=procedure, sample_rate=rate, videos=videos))
