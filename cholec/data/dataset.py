"""A prepared dataset: a manifest whose videos point at files that never change."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from safetensors.numpy import load, save

from cholec.data.frames import FrameStore
from cholec.data.picture_store import PictureStore
from cholec.data.procedure import Procedure
from cholec.errors import InputError
from cholec.files.writing import atomic, npy_bytes
from cholec.settings import Migration, Settings, digest


class Video(Settings):
    """One prepared video."""

    samples: int
    fps: float  # the rate that its frame numbers count in
    has_tools: bool
    labels: str  # content hash, and the file's name
    timing: str  # hash of when its phases change: the same at any sampling rate
    frames: str | None = None  # content hash
    frames_file: str | None = None
    features: str | None = None  # content hash of imported features, and their file's name

    @property
    def fingerprint(self) -> str:
        """A hash of everything that a model can be trained on."""
        return digest(self.labels, self.frames, self.features)


class Manifest(Settings):
    """A dataset's videos, and what is known about them. A search stores the manifest that it started on."""

    # Format 2 added the procedure's groups, so format 1, which older plans hold, reads as it is.
    migrations: ClassVar[Mapping[int, Migration]] = {1: dict}

    format: Literal[1, 2] = 2
    name: str
    procedure: Procedure
    sample_rate: float
    videos: dict[str, Video]

    def fingerprint(self, videos: Iterable[str]) -> str:
        """Return a hash of the content of `videos`, in that order."""
        return digest([self.videos[video].fingerprint for video in videos])

    def marks(self, video: str) -> set[str]:
        """Return what identifies `video`. Two that share a mark are one surgery, whatever their dataset or rate."""
        entry = self.videos[video]
        return {f"{self.name}/{video}", entry.timing, *filter(None, [entry.frames, entry.features])}


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _store(folder: Path, suffix: str, content: bytes) -> str:
    file = folder / f"{_hash(content)}{suffix}"
    if not file.exists() or file.read_bytes() != content:
        with atomic(file) as draft:
            draft.write_bytes(content)
    return file.stem


def store_labels(root: Path, phases: np.ndarray, tools: np.ndarray | None) -> str:
    """Store one video's labels, and return their hash.

    Args:
        root: The folder of prepared data.
        phases: (T,) phase ids.
        tools: (T, tools) labels, if the video has any.
    """
    arrays = {"phases": phases.astype(np.int16)}
    if tools is not None:
        arrays["tools"] = tools.astype(np.int8)
    return _store(root / "labels", ".safetensors", save(arrays))


def store_features(root: Path, features: np.ndarray) -> str:
    """Store one video's `features` under `root`, the folder of prepared data, and return their hash."""
    return _store(root / "features", ".npy", npy_bytes(features))


def unused_files(root: Path, manifests: Iterable[Manifest]) -> list[Path]:
    """Return the files under `root`, the folder of prepared data, that none of `manifests` points at."""
    videos = [video for manifest in manifests for video in manifest.videos.values()]
    labels = {video.labels for video in videos}
    features = {video.features for video in videos}
    unused = PictureStore(root / "frames").unused({video.frames_file for video in videos if video.frames_file})
    unused += [file for file in root.glob("labels/*") if file.stem not in labels]
    unused += [file for file in root.glob("features/*") if file.stem not in features]
    return [file for file in unused if file.is_file()]


@dataclass(frozen=True)
class Dataset:
    """Reads the files that `manifest` points at, under `root`."""

    root: Path
    manifest: Manifest

    def _labels(self, video: str) -> dict[str, np.ndarray]:
        name = self.manifest.videos[video].labels
        file = self.root / "labels" / f"{name}.safetensors"
        content = file.read_bytes() if file.is_file() else b""
        if _hash(content) != name:
            raise InputError(f"{file}: the prepared labels of {video} are damaged. Run `cholec prepare` again.")
        return load(content)

    def phases(self, video: str) -> np.ndarray:
        """Return the (T,) phase ids of `video`, with UNLABELLED where it has none."""
        return self._labels(video)["phases"].astype(np.int64)

    def tools(self, video: str) -> np.ndarray:
        """Return the (T, tools) labels of `video`, each 0, 1 or UNLABELLED."""
        if not self.manifest.videos[video].has_tools:
            raise InputError(f"{video} of the dataset '{self.manifest.name}' has no tool labels.")
        return self._labels(video)["tools"]

    def frames(self, video: str) -> FrameStore:
        """Return the prepared frames of `video`."""
        name = self.manifest.videos[video].frames_file
        if name is None:
            raise InputError(f"{video} of the dataset '{self.manifest.name}' has no pictures.")
        return FrameStore(self.root / "frames" / name)

    def features(self, video: str) -> np.ndarray:
        """Return the (T, width) imported features of `video`, mapped from their file."""
        name = self.manifest.videos[video].features
        if name is None:
            raise InputError(f"{video} of the dataset '{self.manifest.name}' has no imported features.")
        return np.load(self.root / "features" / f"{name}.npy", mmap_mode="r")
