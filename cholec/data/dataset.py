"""A prepared dataset: a manifest whose videos point at files that never change."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors.numpy import load, save

from cholec.data.frames import FrameStore
from cholec.data.procedure import Procedure
from cholec.errors import InputError
from cholec.files.writing import atomic, npy_bytes
from cholec.settings import Settings, digest


class Video(Settings):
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
        return digest(self.labels, self.frames, self.features)


class Manifest(Settings):
    format: Literal[1] = 1
    name: str
    procedure: Procedure
    sample_rate: float
    videos: dict[str, Video]

    def fingerprint(self, videos: Iterable[str]) -> str:
        return digest([self.videos[video].fingerprint for video in videos])

    def marks(self, video: str) -> set[str]:
        """Two videos that share a mark are one surgery, whatever dataset, name or sampling rate they have."""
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
    arrays = {"phases": phases.astype(np.int16)} | ({} if tools is None else {"tools": tools.astype(np.int8)})
    return _store(root / "labels", ".safetensors", save(arrays))


def store_features(root: Path, features: np.ndarray) -> str:
    return _store(root / "features", ".npy", npy_bytes(features))


@dataclass(frozen=True)
class Dataset:
    root: Path
    manifest: Manifest

    def _labels(self, video: str) -> dict[str, np.ndarray]:
        name = self.manifest.videos[video].labels
        file = self.root / "labels" / f"{name}.safetensors"
        if not file.is_file() or _hash(content := file.read_bytes()) != name:
            raise InputError(f"{file}: the prepared labels of {video} are damaged. Run `cholec prepare` again.")
        return load(content)

    def phases(self, video: str) -> np.ndarray:
        """(T,) phase ids, or UNLABELLED."""
        return self._labels(video)["phases"].astype(np.int64)

    def tools(self, video: str) -> np.ndarray:
        """(T, tools) of 0, 1 or UNLABELLED."""
        if not self.manifest.videos[video].has_tools:
            raise InputError(f"{video} of the dataset '{self.manifest.name}' has no tool labels.")
        return self._labels(video)["tools"]

    def frames(self, video: str) -> FrameStore:
        if (name := self.manifest.videos[video].frames_file) is None:
            raise InputError(f"{video} of the dataset '{self.manifest.name}' has no pictures.")
        return FrameStore(self.root / "frames" / name)

    def features(self, video: str) -> np.ndarray:
        """(T, D) imported features, mapped from their file."""
        if (name := self.manifest.videos[video].features) is None:
            raise InputError(f"{video} of the dataset '{self.manifest.name}' has no imported features.")
        return np.load(self.root / "features" / f"{name}.npy", mmap_mode="r")
