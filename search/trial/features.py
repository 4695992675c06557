"""Features, extracted through the cache. The classes here never train; the two functions at the end may."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from filelock import Timeout

from cholec.backbones import features as extraction
from cholec.backbones.network import Encoder
from cholec.data.annotations import tool_signals
from cholec.device import Precision, usable_precision
from cholec.files.writing import npy_bytes
from cholec.learning import snapshot, under
from cholec.settings import Document, digest
from search.trial.backbones import ReadyBackbone, out_of_fold_jobs
from search.trial.sources import FeatureRequest, MadeFeatures
from search.trial.stages import CachedNetwork, Stages
from search.workspace.cache import Entry

_FEATURES_FILE = "features.npy"


@dataclass(frozen=True)
class Extraction:
    """One backbone's features for any video, each extracted at most once."""

    stages: Stages
    request: FeatureRequest
    network: CachedNetwork | None  # None for a frozen backbone
    precision: Precision

    @classmethod
    def of(cls, stages: Stages, backbone: ReadyBackbone) -> "Extraction":
        """Return the features that `backbone` gives for the videos of `stages`."""
        return cls(stages, backbone.source.request, backbone.network, backbone.source.precision)

    def key(self, video: str) -> str:
        """Return the cache's key for the features of `video`."""
        stored = self.stages.dataset.manifest.videos[video]
        weights = self.network.entry.checksum if self.network else self.request.weights or "random"
        view = self.request.settings.view
        return digest(extraction.VERSION, view, weights, self.precision, stored.frames, stored.samples)

    def encoder_weights(self) -> dict[str, torch.Tensor]:
        """Return the weights that turn pictures into these features."""
        if self.network:
            return under("encoder.", self.network.weights())
        torch.manual_seed(0)  # a frozen random backbone is the same one in every search
        return snapshot(Encoder(self.request.settings.view, self.stages.starting_weights(self.request)))

    @cached_property
    def _extractor(self) -> extraction.Extractor:
        view = self.request.settings.view
        return extraction.Extractor(view, self.encoder_weights(), self.stages.device, self.precision)

    def _entry(self, video: str, wait: bool) -> Entry:
        def extract(folder: Path) -> Document:
            frames = self.stages.dataset.frames(video)
            samples = self.stages.dataset.manifest.videos[video].samples
            batches = self._extractor.batches(frames[sample] for sample in range(samples))
            (folder / _FEATURES_FILE).write_bytes(npy_bytes(np.concatenate(list(batches))))
            return {}

        return self.stages.cache.produce("features", self.key(video), extract, wait)

    def extract_unclaimed(self, videos: Iterable[str]) -> None:
        """Extract those of `videos` that no other process is at work on."""
        for video in videos:
            with suppress(Timeout):
                self._entry(video, wait=False)

    def __getitem__(self, video: str) -> np.ndarray:
        """(T, D), mapped from the file so that all trials on a machine share one copy."""
        return np.load(self._entry(video, wait=True).path / _FEATURES_FILE, mmap_mode="r")


@dataclass(frozen=True)
class Features:
    """What phase models read for each video: a backbone's features, tool signals or imported features."""

    source: MadeFeatures
    main: Extraction
    out_of_fold: Mapping[str, Extraction]  # for each training video, where the source asks for that

    @property
    def backbone(self) -> CachedNetwork | None:
        return self.main.network

    @property
    def precision(self) -> Precision:
        return self.main.precision

    def encoder_weights(self) -> dict[str, torch.Tensor]:
        """Return the weights that make features for a video that was not trained on."""
        return self.main.encoder_weights()

    def on_this_device(self) -> "Features":
        """Return the same for videos that the search did not extract, on a device that may lack its precision."""
        if self.source.settings.input != "pixels":
            return self
        precision = usable_precision(self.precision, self.main.stages.device)
        return replace(self, main=replace(self.main, precision=precision))

    def key(self, video: str) -> str:
        """Return a hash that stands for the features of `video`."""
        stored = self.main.stages.dataset.manifest.videos[video]
        match self.source.settings.input:
            case "tool_signals":
                return digest("tool_signals", stored.labels)
            case "imported":
                return digest("imported", stored.features)
        return self.out_of_fold.get(video, self.main).key(video)

    def __getitem__(self, video: str) -> np.ndarray:
        """(T, D)"""
        dataset = self.main.stages.dataset
        match self.source.settings.input:
            case "tool_signals":
                return tool_signals(dataset.tools(video))
            case "imported":
                return dataset.features(video)
        return self.out_of_fold.get(video, self.main)[video]


def features_of(stages: Stages, backbone: ReadyBackbone) -> Features:
    """Return the features of `backbone` for the videos of `stages`, after training its out-of-fold backbones."""
    main = Extraction.of(stages, backbone)
    out_of_fold: dict[str, Extraction] = {}
    for left_out, job in out_of_fold_jobs(stages, backbone).items():
        out_of_fold |= dict.fromkeys(left_out, replace(main, network=job.run()))
    return Features(backbone.source, main, out_of_fold)


def share_the_work(stages: Stages, backbone: ReadyBackbone, videos: Iterable[str]) -> None:
    """Do the part of the work for the features of some videos that no other process has taken. It never waits.

    Args:
        stages: The data and split.
        backbone: Whose features are wanted. Its out-of-fold backbones are trained here too.
        videos: Those to extract, in order.
    """
    if backbone.source.settings.input != "pixels":
        return
    main = Extraction.of(stages, backbone)
    remaining = list(videos)
    for left_out, job in out_of_fold_jobs(stages, backbone).items():
        remaining = [video for video in remaining if video not in left_out]
        with suppress(Timeout):
            replace(main, network=job.run(wait=False)).extract_unclaimed(left_out)
    main.extract_unclaimed(remaining)
