"""The links of the chain that go through the cache: backbone and features."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import Timeout
from safetensors.torch import load, save

from cholec.backbones import features as extraction
from cholec.backbones import training as backbone_training
from cholec.backbones.network import Encoder
from cholec.data.annotations import tool_signals
from cholec.data.dataset import Dataset
from cholec.data.splits import Split
from cholec.device import Precision, cpu_threads, default_device, native_precision, usable_precision
from cholec.errors import InputError
from cholec.files.writing import npy_bytes
from cholec.learning import Epoch, OnEpoch, Trained, best_epoch, snapshot, under
from cholec.settings import derive_seed, digest
from search.trial.records import Source
from search.workspace.cache import Cache, Entry, Kind


@dataclass(frozen=True)
class Stored:
    """A trained network in the cache."""

    entry: Entry

    @property
    def curve(self) -> list[Epoch]:
        return [Epoch.model_validate(epoch) for epoch in self.entry.notes["curve"]]

    @property
    def best(self) -> Epoch:
        return best_epoch(self.curve)

    @property
    def best_epochs(self) -> list[int]:
        """A phase network's, then its frozen base's."""
        return self.entry.notes["best_epochs"]

    def weights(self) -> dict[str, torch.Tensor]:
        return load((self.entry.path / "weights.safetensors").read_bytes())

    @cached_property
    def logits(self) -> list[np.ndarray]:
        """A phase network's output on each whole validation video."""
        return np.split(np.load(self.entry.path / "logits.npy"), np.cumsum(self.entry.notes["lengths"])[:-1])


@dataclass(frozen=True)
class Features:
    """One source's features for any video, extracted at most once."""

    stages: "Stages"
    source: Source
    backbone: Stored | None
    precision: Precision
    _trained_folds: dict[int, "Features"] = field(default_factory=dict, init=False)

    def folds(self) -> list[tuple["Stages", Source]]:
        """For features made out of fold: backbones that each leave out every n-th training video.

        They share this one's seed, and so its heads' starting weights, which keeps their features' meaning alike.
        """
        source, train, folds = self.source, self.stages.split.train, []
        if source.folds > 1 and self.backbone and source.seed is not None:
            for fold in range(source.folds):
                split = Split(train=tuple(v for v in train if v not in train[fold :: source.folds]), val=())
                stages = replace(self.stages, split=split, seed=source.seed)
                key = stages.backbone_key(source, self.backbone.best.number)
                folds.append((stages, source.model_copy(update={"key": key, "folds": 1})))
        return folds

    def _maker(self, video: str, wait: bool = True) -> "Features":
        if self.source.folds == 1 or not self.backbone or video not in self.stages.split.train:
            return self
        if (fold := self.stages.split.train.index(video) % self.source.folds) not in self._trained_folds:
            stages, source = self.folds()[fold]
            features = stages.features(source, stop_after=self.backbone.best.number, wait=wait)
            self._trained_folds[fold] = replace(features, precision=self.precision)
        return self._trained_folds[fold]

    def key(self, video: str) -> str:
        entry, settings = self.stages.dataset.manifest.videos[video], self.source.settings
        if settings.input != "pixels":
            return digest(settings.input, entry.labels if settings.input == "tool_signals" else entry.features)
        backbone = self._maker(video).backbone
        weights = backbone.entry.seal if backbone else self.source.weights or "random"
        return digest(extraction.VERSION, settings.view, weights, self.precision, entry.frames, entry.samples)

    def on_this_device(self) -> "Features":
        """For videos that the search did not extract, on a device that may lack its precision."""
        return replace(self, precision=usable_precision(self.precision, self.stages.device))

    def encoder_weights(self) -> dict[str, torch.Tensor]:
        if self.backbone:
            return under("encoder.", self.backbone.weights())
        torch.manual_seed(0)  # a frozen random backbone is the same one in every search
        return snapshot(Encoder(self.source.settings.view, self.stages.starting_weights(self.source)))

    @cached_property
    def _extractor(self) -> extraction.Extractor:
        return extraction.Extractor(
            self.source.settings.view, self.encoder_weights(), self.stages.device, self.precision
        )

    def _entry(self, video: str, wait: bool) -> Entry:
        def extract(folder: Path) -> dict[str, Any]:
            dataset = self.stages.dataset
            jpegs = map(dataset.frames(video).__getitem__, range(dataset.manifest.videos[video].samples))
            (folder / "features.npy").write_bytes(npy_bytes(np.concatenate(list(self._extractor.batches(jpegs)))))
            return {}

        return self.stages.cache.produce("features", self.key(video), extract, wait)

    def share_work(self, videos: Sequence[str]) -> None:
        """Extract the videos, and train the folds, that no other process is at work on."""
        for video in videos if self.source.settings.input == "pixels" else ():
            with suppress(Timeout):
                self._maker(video, wait=False)._entry(video, wait=False)

    def __getitem__(self, video: str) -> np.ndarray:
        """(T, D). Extracted features are mapped, so all trials on a machine share one copy."""
        if self.source.settings.input == "tool_signals":
            return tool_signals(self.stages.dataset.tools(video))
        if self.source.settings.input == "imported":
            return self.stages.dataset.features(video)
        return np.load(self._maker(video)._entry(video, wait=True).path / "features.npy", mmap_mode="r")


@dataclass(frozen=True)
class Stages:
    cache: Cache
    weights_folder: Path
    dataset: Dataset
    split: Split
    seed: int
    device: torch.device = field(default_factory=default_device)

    def starting_weights(self, source: Source) -> Path | None:
        return self.weights_folder / source.weights if source.weights else None

    def trained(
        self,
        kind: Kind,
        key: str,
        train: Callable[[Path], tuple[Trained, dict[str, Any]]],
        on_epoch: OnEpoch | None,
        wait: bool = True,
    ) -> Stored:
        """A hit replays its learning curve, so that it is judged like a fresh run."""

        def compute(folder: Path) -> dict[str, Any]:
            nonlocal on_epoch
            trained, notes = train(folder)
            on_epoch = None
            (folder / "weights.safetensors").write_bytes(save(trained.weights))
            (folder / "checkpoint.safetensors").unlink(missing_ok=True)
            return notes | {"curve": [epoch.model_dump() for epoch in trained.curve]}

        stored = Stored(self.cache.produce(kind, key, compute, wait))
        if on_epoch:
            for epoch in stored.curve:
                on_epoch(epoch)
        return stored

    def backbone_key(self, source: Source, stop_after: int | None) -> str:
        content = [self.dataset.manifest.fingerprint(videos) for videos in (self.split.train, self.split.val)]
        recipe, precision = source.settings.model_dump(exclude={"weights"}), self._precision(source)
        return digest(backbone_training.VERSION, recipe, source.weights, precision, self.seed, content, stop_after)

    def _precision(self, source: Source) -> Precision:
        return source.precision or native_precision(self.device)

    def features(
        self, source: Source, on_epoch: OnEpoch | None = None, stop_after: int | None = None, wait: bool = True
    ) -> Features:
        """Train the source's backbone if it has one to train, unless its `key` names one that is there."""
        settings, precision = source.settings, self._precision(source)
        backbone = None
        if source.key and (entry := self.cache.get("backbone", source.key)):
            backbone = Stored(entry)
        elif settings.trains:
            key = self.backbone_key(source, stop_after)
            if source.key not in (None, key):
                raise InputError(
                    f"The backbone {source.label} is gone from the cache, and this search cannot train it."
                )

            def train(folder: Path) -> tuple[Trained, dict[str, Any]]:
                with cpu_threads(threads := source.threads or torch.get_num_threads()):
                    return backbone_training.train(
                        settings,
                        self.starting_weights(source),
                        self.dataset,
                        self.split,
                        seed=derive_seed(self.seed, "backbone"),
                        device=self.device,
                        precision=precision,
                        checkpoint=folder / "checkpoint.safetensors",
                        stop_after=stop_after,
                        on_epoch=on_epoch,
                    ), {"threads": threads}

            backbone = self.trained("backbone", key, train, on_epoch, wait)
        resolved: dict[str, object] = {"precision": precision}
        if backbone:
            resolved |= {"key": backbone.entry.path.name, "threads": backbone.entry.notes["threads"]}
            resolved["seed"] = source.seed if source.key else self.seed
        return Features(self, source.model_copy(update=resolved), backbone, precision)
