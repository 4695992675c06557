"""What all of a trial's stages share: the data, the split, the seed, and the cache that they go through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save

from cholec.data.dataset import Dataset
from cholec.data.splits import Split
from cholec.device import default_device, unusable_gpus
from cholec.learning import Epoch, OnEpoch, Trained, best_epoch
from cholec.settings import Document
from search.errors import SearchError
from search.trial.sources import FeatureRequest
from search.workspace.cache import Cache, Entry, EntryKind

CHECKPOINT_FILE = "checkpoint.safetensors"
LOGITS_FILE = "logits.npy"
_WEIGHTS_FILE = "weights.safetensors"


@dataclass(frozen=True)
class CachedNetwork:
    """A trained backbone or phase network in the cache."""

    entry: Entry

    @property
    def curve(self) -> list[Epoch]:
        return [Epoch.model_validate(epoch) for epoch in self.entry.notes["curve"]]

    @property
    def best(self) -> Epoch:
        return best_epoch(self.curve)

    @property
    def best_epochs(self) -> list[int]:
        """The epoch that a phase network kept, followed by its frozen base's."""
        return self.entry.notes["best_epochs"]

    def weights(self) -> dict[str, torch.Tensor]:
        """Read the kept epoch's weights."""
        return load((self.entry.path / _WEIGHTS_FILE).read_bytes())

    @cached_property
    def logits(self) -> list[np.ndarray]:
        """A phase network's output on each whole validation video."""
        ends = np.cumsum(self.entry.notes["lengths"])
        return np.split(np.load(self.entry.path / LOGITS_FILE), ends[:-1])


@dataclass(frozen=True)
class Stages:
    cache: Cache
    weights_folder: Path
    dataset: Dataset
    split: Split
    seed: int
    plugins: Mapping[str, str] = field(default_factory=dict)  # see plugins.py

    @cached_property
    def device(self) -> torch.device:
        """Where to compute. A CPU never stands in for GPUs that torch cannot use."""
        if cause := unusable_gpus():
            raise SearchError(cause)
        return default_device()

    def starting_weights(self, request: FeatureRequest) -> Path | None:
        """Return the file of weights that the backbone of `request` starts from, or None for random ones."""
        return self.weights_folder / request.weights if request.weights else None

    def trained(
        self,
        kind: EntryKind,
        key: str,
        train: Callable[[Path], tuple[Trained, Document]],
        on_epoch: OnEpoch | None,
        wait: bool = True,
    ) -> CachedNetwork:
        """Return a network from the cache, after training it if it is not there.

        Args:
            kind: Whether it is a backbone or a phase network.
            key: The hash of all that it depends on.
            train: Trains it, given its folder, and returns it with notes to keep.
            on_epoch: If the network was cached, its learning curve is replayed to this, so that it is judged like a
                fresh one. `train` is expected to call it otherwise.
            wait: Whether to wait for another process that is training it. If not, that raises `filelock.Timeout`.
        """
        was_cached = True

        def compute(folder: Path) -> Document:
            nonlocal was_cached
            was_cached = False
            trained, notes = train(folder)
            (folder / _WEIGHTS_FILE).write_bytes(save(trained.weights))
            (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
            return notes | {"curve": [epoch.model_dump() for epoch in trained.curve]}

        network = CachedNetwork(self.cache.produce(kind, key, compute, wait))
        if on_epoch and was_cached:
            for epoch in network.curve:
                on_epoch(epoch)
        return network
