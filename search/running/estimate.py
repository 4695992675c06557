"""A dry run: the space and data are checked, a few steps are timed here, and the rest is arithmetic."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import optuna
import torch
from joblib import cpu_count

from cholec.backbones.features import Extractor
from cholec.backbones.memory import piece_size
from cholec.backbones.network import Encoder
from cholec.backbones.settings import Backbone
from cholec.backbones.training import Trainer
from cholec.data.dataset import Dataset
from cholec.device import cpu_threads, default_device, native_precision
from cholec.temporal.examples import Example, pair_examples
from cholec.temporal.network import Network, PhaseModels
from cholec.temporal.training import train
from search.plan import Search
from search.planning.levels import backbone_domain
from search.planning.new_search import new_search, untrained_sources
from search.running.cluster import Resources
from search.space import distributions
from search.space.definition import Space, backbone_from, phase_models_from, read_space
from search.study.trials import suggest
from search.workspace.folder import Location, Workspace

_DRAWS = {"backbone": 2, "phase_model": 5}
_TIMED_SAMPLES = 1000  # of a phase network's video
_CUDA_CONTEXT_BYTES = 500_000_000


@dataclass(frozen=True)
class _Cost:
    seconds: float = 0
    memory: int = 0  # bytes on the device
    disk: int = 0
    width: int = 0


def _seconds(work: Callable[[], object]) -> float:
    """Of the second run, since the first also tunes kernels and allocates."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _draws(tree: Any, references: list[Any], count: int) -> list[Any]:
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return references + [distributions.draw(tree, partial(suggest, study.ask())) for _ in range(count)]


class _Timer:
    def __init__(self, search: Search) -> None:
        self._split, self._dataset = search.plan.split, Dataset(search.workspace.data, search.plan.data)
        self._device, self._videos = default_device(), search.plan.data.videos
        self._precision = native_precision(self._device)

    def _samples(self, videos: Iterable[str]) -> int:
        return sum(self._videos[video].samples for video in videos)

    def backbone(self, settings: Backbone) -> _Cost:
        first, seen = self._split.train[0], self._samples(self._split.seen)
        if settings.input != "pixels":
            width = (self._dataset.tools if settings.input == "tool_signals" else self._dataset.features)(first).shape[
                1
            ]
            return _Cost(width=width)
        encoder, frames = Encoder(settings.view), self._dataset.frames(first)
        count = 64 if self._device.type == "cuda" else 8
        extractor = Extractor(settings.view, encoder.state_dict(), self._device, self._precision)
        forward = _seconds(lambda: list(extractor.batches(map(frames.__getitem__, range(count))))) / count
        cost = _Cost(forward * seen, 0, 2 * encoder.width * seen, encoder.width)
        if not settings.trains:
            return cost
        timed = settings.model_copy(
            update={
                "batch_size": max(1, min(settings.batch_size, count) // settings.clip_length) * settings.clip_length
            }
        )
        trainer = Trainer(timed, None, self._dataset, [first], 0, self._device, self._precision)
        step = _seconds(lambda: trainer.run_epoch(1, steps=1)) / timed.batch_size
        epoch = step * self._samples(self._split.train) + forward * self._samples(self._split.val)
        fixed, per_image = trainer.bytes
        memory = (
            fixed
            + per_image * max(settings.clip_length, piece_size(settings.batch_size, fixed, per_image))
            + _CUDA_CONTEXT_BYTES
        )
        return replace(cost, seconds=cost.seconds + settings.epochs * epoch, memory=memory, disk=cost.disk + fixed // 4)

    def _network(self, network: Network, width: int, samples: int, classes: int) -> _Cost:
        example = Example(np.ones((_TIMED_SAMPLES, width), np.float16), np.arange(_TIMED_SAMPLES) % classes)
        with cpu_threads(1):
            step = _seconds(
                lambda: train(network, [example] * 2, [], classes=classes, seed=0, device=self._device, stop_after=1)
            )
        base = self._network(needed, width, samples, classes).seconds if (needed := network.frozen_base()) else 0
        size = 4 * sum(parameter.numel() for parameter in network.build(width, classes).parameters())
        return _Cost(step / (2 * _TIMED_SAMPLES) * samples * network.training.epochs + base, disk=size)

    def phase_models(self, models: PhaseModels, width: int) -> _Cost:
        classes = len(self._dataset.manifest.procedure.phases)
        videos = [Example(labels[:, None], labels) for labels in map(self._dataset.phases, self._split.train)]
        pairs = (pair_examples(videos, pair, models.context, models.transition) for pair in range(classes - 1))
        baseline = self._network(models.baseline, width, self._samples(self._split.train), classes)
        transitions = self._network(models.transition, width, sum(len(e.labels) for pair in pairs for e in pair), 2)
        memory = 2 * width * self._samples(self._split.train) + _CUDA_CONTEXT_BYTES
        return _Cost(baseline.seconds + transitions.seconds, memory, baseline.disk + transitions.disk * (classes - 1))


def dry_run(
    space: str | Path | Mapping[str, Any],
    data: str,
    *,
    workspace: Location = None,
    trials: int | None = None,
    overrides: Iterable[str] = (),
    gpus: int | None = None,
    cpus: int | None = None,
) -> dict[str, Any]:
    """Expected hours, GPU memory and disk if no trial is pruned and nothing is cached. No search is stored."""
    tree = read_space(space, overrides)
    parsed, search = Space.parse(tree), new_search(Workspace.open(workspace), "dry-run", tree, data, 0, None)
    timer, trials = _Timer(search), trials or parsed.phase_budget.trials
    found = torch.cuda.device_count() if gpus is None else min(gpus, torch.cuda.device_count())
    resources = Resources([(cpus or cpu_count(), found)])
    fold_backbones = 0
    if parsed.trains_backbones:
        backbone_trials = backbone_domain(search, parsed)[1]
        settings = list(
            map(backbone_from, _draws(parsed.backbone_tree, parsed.backbone_references, _DRAWS["backbone"]))
        )
        resources = resources.for_training(parsed.backbone_extremes(), backbone_trials)
        slots, budget = resources.share("backbone").slots, parsed.backbone_budget
        rounds: float = math.ceil(backbone_trials / slots)
        if (held := budget.out_of_fold) > 1:
            fold_backbones = min(backbone_trials, budget.keep) * held
            rounds += budget.fold_training(backbone_trials) * math.ceil(held / slots) / held
    else:
        settings = [source.settings for source in search.plan.borrowed or untrained_sources(search, parsed)]
        settings = [each.model_copy(update={"task": "frozen"}) for each in settings]
        backbone_trials, rounds = len(settings), len(settings) / resources.share("backbone").slots
    with cpu_threads(min(resources.share("backbone").cpus, cpu_count())):
        backbones = list(map(timer.backbone, {each.model_dump_json(): each for each in settings}.values()))
    width = max(cost.width for cost in backbones)
    drawn = _draws(parsed.phase_tree, parsed.phase_references, _DRAWS["phase_model"])
    models = [timer.phase_models(phase_models_from(each)[0], width) for each in drawn]
    judging = timer.phase_models(parsed.backbone_judge(), width).seconds if parsed.trains_backbones else 0
    share, folds = resources.share("phase_model"), search.plan.folds
    hours = {
        "backbones": rounds * (mean(cost.seconds for cost in backbones) + judging) / 3600,
        "phase_models": math.ceil(trials / share.slots) * folds * mean(cost.seconds for cost in models) / 3600,
    }
    packed = max(cost.memory for cost in models) / (share.gpus or 1)
    disk = (backbone_trials + fold_backbones) * mean(c.disk for c in backbones) + trials * folds * mean(
        c.disk for c in models
    )
    return {
        "device": torch.cuda.get_device_name() if found else "cpu",
        "gpus": found,
        "trials": {"backbone": backbone_trials if parsed.trains_backbones else 0, "phase_model": trials},
        "hours": hours | {"total": sum(hours.values())},
        "gpu_memory_gb": max(packed, *(cost.memory for cost in backbones)) / 1e9,
        "disk_gb": disk / 1e9,
    }
