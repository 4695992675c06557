"""Timing a few steps of a backbone or of phase models here, and scaling them to a whole trial."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch

from cholec.backbones.features import Extractor
from cholec.backbones.memory import piece_size
from cholec.backbones.network import Encoder
from cholec.backbones.settings import Backbone
from cholec.backbones.training import Trainer
from cholec.device import cpu_threads, native_precision
from cholec.temporal.examples import Example, pair_examples
from cholec.temporal.network import Network, PhaseModels
from cholec.temporal.training import train
from search.trial.stages import Stages

_TIMED_SAMPLES = 1000  # of a phase network's video
_TIMED_VIDEOS = 2
_TIMED_FRAMES = {"cuda": 64, "cpu": 8}
_CUDA_CONTEXT_BYTES = 500_000_000
_FEATURE_BYTES = 2
_WEIGHT_BYTES = 4


@dataclass(frozen=True)
class Cost:
    """What one trial takes."""

    seconds: float = 0
    memory: int = 0  # bytes on the device
    disk: int = 0  # bytes
    width: int = 0  # of a backbone's features


def _seconds(work: Callable[[], object]) -> float:
    """Time the second run, since the first also tunes kernels and allocates."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Timer:
    def __init__(self, stages: Stages, device: torch.device) -> None:
        """Time trials on the data and split of `stages`, on `device`."""
        self._dataset, self._split, self._device = stages.dataset, stages.split, device
        self._precision = native_precision(device)
        self._first_video = stages.split.train[0]
        self._frames = _TIMED_FRAMES[device.type]

    def _samples(self, videos: Iterable[str]) -> int:
        return sum(self._dataset.manifest.videos[video].samples for video in videos)

    def backbone(self, settings: Backbone) -> Cost:
        """Return the cost of training a backbone with these `settings`, if it trains, and extracting its features."""
        if settings.input == "tool_signals":
            return Cost(width=self._dataset.tools(self._first_video).shape[1])
        if settings.input == "imported":
            return Cost(width=self._dataset.features(self._first_video).shape[1])
        encoder = Encoder(settings.view)
        extractor = Extractor(settings.view, encoder.state_dict(), self._device, self._precision)
        frames = self._dataset.frames(self._first_video)
        jpegs = [frames[sample] for sample in range(self._frames)]
        seconds_to_extract = _seconds(lambda: list(extractor.batches(jpegs))) / len(jpegs)
        seen = self._samples(self._split.seen)
        extraction = Cost(seconds_to_extract * seen, disk=_FEATURE_BYTES * encoder.width * seen, width=encoder.width)
        if not settings.trains:
            return extraction
        training = self._backbone_training(settings, seconds_to_extract)
        return Cost(
            extraction.seconds + training.seconds, training.memory, extraction.disk + training.disk, encoder.width
        )

    def _backbone_training(self, settings: Backbone, seconds_to_extract: float) -> Cost:
        clips = max(1, min(settings.batch_size, self._frames) // settings.clip_length)
        timed = settings.model_copy(update={"batch_size": clips * settings.clip_length})
        trainer = Trainer(timed, None, self._dataset, [self._first_video], 0, self._device, self._precision)
        seconds_to_train = _seconds(lambda: trainer.run_epoch(1, steps=1)) / timed.batch_size
        epoch = seconds_to_train * self._samples(self._split.train) + seconds_to_extract * self._samples(
            self._split.val
        )
        fixed, per_image = trainer.bytes
        images_at_once = max(settings.clip_length, piece_size(settings.batch_size, fixed, per_image))
        memory = fixed + per_image * images_at_once + _CUDA_CONTEXT_BYTES
        return Cost(settings.epochs * epoch, memory, disk=fixed // 4)  # `fixed` counts gradients and two moments too

    def _network(self, network: Network, width: int, samples: int, classes: int) -> Cost:
        example = Example(np.ones((_TIMED_SAMPLES, width), np.float16), np.arange(_TIMED_SAMPLES) % classes)

        def one_epoch() -> None:
            train(network, [example] * _TIMED_VIDEOS, [], classes=classes, seed=0, device=self._device, stop_after=1)

        with cpu_threads(1):
            seconds_per_sample = _seconds(one_epoch) / (_TIMED_VIDEOS * _TIMED_SAMPLES)
        seconds = seconds_per_sample * samples * network.training.epochs
        if base := network.frozen_base():
            seconds += self._network(base, width, samples, classes).seconds
        weights = sum(parameter.numel() for parameter in network.build(width, classes).parameters())
        return Cost(seconds, disk=_WEIGHT_BYTES * weights)

    def phase_models(self, models: PhaseModels, width: int) -> Cost:
        """Return the cost of training the baseline and transition `models` on features of this `width`."""
        classes = len(self._dataset.manifest.procedure.phases)
        videos = [Example(labels[:, None], labels) for labels in map(self._dataset.phases, self._split.train)]
        pair_samples = 0
        for pair in range(classes - 1):
            examples = pair_examples(videos, pair, models.context, models.transition)
            pair_samples += sum(len(example.labels) for example in examples)
        samples = self._samples(self._split.train)
        baseline = self._network(models.baseline, width, samples, classes)
        transitions = self._network(models.transition, width, pair_samples, 2)
        return Cost(
            seconds=baseline.seconds + transitions.seconds,
            memory=_FEATURE_BYTES * width * samples + _CUDA_CONTEXT_BYTES,
            disk=baseline.disk + transitions.disk * (classes - 1),
        )
