"""Backbones, trained through the cache."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from cholec.backbones import training
from cholec.data.splits import Split
from cholec.device import Precision, cpu_threads, native_precision
from cholec.errors import InputError
from cholec.learning import OnEpoch, Trained
from cholec.settings import Document, derive_seed, digest
from search.trial.sources import FeatureRequest, MadeFeatures, Source, TrainedBackbone
from search.trial.stages import CHECKPOINT_FILE, CachedNetwork, Stages


@dataclass(frozen=True)
class BackboneJob:
    """One backbone's training, on the split and with the seed of `stages`."""

    stages: Stages
    request: FeatureRequest
    precision: Precision
    threads: int
    stop_after: int | None = None  # the number of epochs, where another run has chosen it

    @property
    def key(self) -> str:
        stages = self.stages
        content = [stages.dataset.manifest.fingerprint(part) for part in (stages.split.train, stages.split.val)]
        settings = self.request.settings.model_dump(exclude={"weights"})
        weights = self.request.weights
        return digest(training.VERSION, settings, weights, self.precision, stages.seed, content, self.stop_after)

    def run(self, on_epoch: OnEpoch | None = None, wait: bool = True) -> CachedNetwork:
        """Train it unless it is cached. `on_epoch` and `wait` are as for `Stages.trained`."""
        stages = self.stages

        def train(folder: Path) -> tuple[Trained, Document]:
            with cpu_threads(self.threads):
                trained = training.train(
                    self.request.settings,
                    stages.starting_weights(self.request),
                    stages.dataset,
                    stages.split,
                    seed=derive_seed(stages.seed, "backbone"),
                    device=stages.device,
                    precision=self.precision,
                    checkpoint=folder / CHECKPOINT_FILE,
                    stop_after=self.stop_after,
                    on_epoch=on_epoch,
                )
            return trained, {"threads": self.threads}

        return stages.trained("backbone", self.key, train, on_epoch, wait)


@dataclass(frozen=True)
class ReadyBackbone:
    """A source whose backbone needs no more training."""

    source: MadeFeatures
    network: CachedNetwork | None  # None where there was nothing to train


def _found_again(stages: Stages, source: MadeFeatures, on_epoch: OnEpoch | None) -> ReadyBackbone:
    if source.backbone is None:
        return ReadyBackbone(source, None)
    if entry := stages.cache.get("backbone", source.backbone.key):
        return ReadyBackbone(source, CachedNetwork(entry))
    job = BackboneJob(stages, source.request, source.precision, source.backbone.threads)
    if job.key != source.backbone.key:
        raise InputError(f"The backbone {source.label} is gone from the cache, and this search cannot train it.")
    return ReadyBackbone(source, job.run(on_epoch))


def ready_backbone(
    stages: Stages, source: Source, on_epoch: OnEpoch | None = None, stop_after: int | None = None
) -> ReadyBackbone:
    """Train the backbone that a request asks for, or find the one that made earlier features.

    Args:
        stages: The data, split and seed to train with.
        source: The features that are wanted.
        on_epoch: Is told of each epoch, and may stop the training by raising.
        stop_after: The number of epochs for a request, where another run has chosen it.
    """
    if isinstance(source, MadeFeatures):
        return _found_again(stages, source, on_epoch)
    precision = native_precision(stages.device)
    if not source.settings.trains:
        return ReadyBackbone(MadeFeatures(request=source, precision=precision), None)
    network = BackboneJob(stages, source, precision, torch.get_num_threads(), stop_after).run(on_epoch)
    trained = TrainedBackbone(key=network.entry.key, seed=stages.seed, threads=network.entry.notes["threads"])
    return ReadyBackbone(MadeFeatures(request=source, precision=precision, backbone=trained), network)


def out_of_fold_jobs(stages: Stages, backbone: ReadyBackbone) -> dict[tuple[str, ...], BackboneJob]:
    """Return the backbones that make features out of fold, by the training videos of `stages` that each leaves out.

    They share the seed of `backbone`, and so its heads' starting weights, which keeps their features' meaning alike.
    There are none unless its source asks for them.
    """
    source = backbone.source
    if source.request.out_of_fold == 1 or source.backbone is None or backbone.network is None:
        return {}
    jobs = {}
    for left_out in stages.split.dealt(source.request.out_of_fold):
        others = tuple(video for video in stages.split.train if video not in left_out)
        without = replace(stages, split=Split(train=others, val=()), seed=source.backbone.seed)
        epochs = backbone.network.best.number
        jobs[left_out] = BackboneJob(without, source.request, source.precision, source.backbone.threads, epochs)
    return jobs
