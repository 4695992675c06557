"""Fine-tuning a backbone on single frames or short clips, for phases, tools or both."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cholec.backbones.checkpoint import Progress
from cholec.backbones.images import augmented_image, in_batches, loaded, plain_image
from cholec.backbones.memory import piece_size, training_bytes
from cholec.backbones.network import Learner
from cholec.backbones.settings import Backbone
from cholec.data.dataset import Dataset
from cholec.data.procedure import UNLABELLED
from cholec.data.splits import Split
from cholec.device import Precision, autocast
from cholec.learning import Epoch, OnEpoch, Trained, best_epoch, require_finite, snapshot
from cholec.metrics.protocols import accuracy
from cholec.metrics.tools import tool_scores
from cholec.settings import derive_seed

VERSION = 2  # raise it when the same settings would train another backbone


class Frames:
    """The samples of several videos under one index."""

    def __init__(self, dataset: Dataset, videos: Sequence[str], settings: Backbone) -> None:
        self._stores = [dataset.frames(video) for video in videos]
        self.starts = np.cumsum([0, *(dataset.manifest.videos[video].samples for video in videos)])
        self.labels: dict[str, np.ndarray] = {}
        if settings.learns_phases:
            self.labels["phase"] = np.concatenate([dataset.phases(video) for video in videos])
        if settings.learns_tools:
            self.labels["tools"] = np.concatenate([dataset.tools(video) for video in videos])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, index: int) -> bytes:
        video = int(np.searchsorted(self.starts, index, side="right")) - 1
        return self._stores[video][index - self.starts[video]]

    def clips(self, length: int, rng: np.random.Generator) -> np.ndarray:
        """(clips, length) indices that tile each video from a random offset, without those that have no label."""
        known = np.any([labels.reshape(len(self), -1)[:, 0] != UNLABELLED for labels in self.labels.values()], axis=0)
        tiles = [
            (np.arange(start - rng.integers(length), end, length)[:, None] + np.arange(length)).clip(start, end - 1)
            for start, end in pairwise(self.starts)
        ]
        clips = np.concatenate(tiles)
        return clips[known[clips].any(axis=1)]


class Trainer:
    def __init__(
        self,
        settings: Backbone,
        weights: Path | None,
        dataset: Dataset,
        videos: Sequence[str],
        seed: int,
        device: torch.device,
        precision: Precision,
    ) -> None:
        self.settings, self.seed, self.device, self.precision = settings, seed, device, precision
        self.frames, procedure = Frames(dataset, videos, settings), dataset.manifest.procedure
        torch.manual_seed(seed)
        self.learner = Learner(settings, weights, len(procedure.phases), len(procedure.tools))
        self.bytes = training_bytes(self.learner, settings.image_size, precision)
        self.piece = piece_size(settings.batch_size, *self.bytes)
        self.learner.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        heads = [p for name, p in self.learner.named_parameters() if not name.startswith("encoder.")]
        groups = [
            (self.learner.encoder.parameters(), 1.0),
            (heads, settings.head_lr_multiple),
        ]
        self.optimizer = settings.build_optimizer(groups)
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")
        self._labels = {task: torch.from_numpy(labels).to(device) for task, labels in self.frames.labels.items()}
        if settings.learns_phases:
            self._phase_loss = settings.phase_loss(self.frames.labels["phase"], len(procedure.phases), device)

    def _summed_loss(self, images: Tensor, indices: Tensor) -> Tensor:
        with autocast(self.device, self.precision):
            logits = self.learner(images)
        loss = torch.zeros((), device=self.device)
        for head in (phase_heads := [head for head in ("phase", "clip") if head in logits]):
            loss = loss + self._phase_loss(logits[head], self._labels["phase"][indices]) / len(phase_heads)
        if "tools" in logits:
            tools = self._labels["tools"][indices]
            each = functional.binary_cross_entropy_with_logits(
                logits["tools"], tools.clamp(min=0).float(), reduction="none"
            )
            loss = loss + self.settings.tool_weight * (each * (tools != UNLABELLED)).mean(dim=1).sum()
        return loss

    def run_epoch(self, number: int, steps: int | None = None) -> float:
        """The mean loss. An epoch draws from its own seed, so a resumed run equals an unbroken one."""
        seed = derive_seed(self.seed, number)
        torch.manual_seed(seed)
        rng, length = np.random.default_rng(seed), self.settings.clip_length
        clips = rng.permutation(self.frames.clips(length, rng))
        count = min(self.settings.batch_size // length, len(clips))
        # One shape, which cuDNN tunes once.
        batches = clips[: len(clips) // count * count].reshape(-1, count, length)[:steps]

        def load(clip: list[int]) -> np.ndarray:  # all of a clip's frames are changed alike
            return np.stack(
                [augmented_image(self.frames[i], self.settings, np.random.default_rng([seed, clip[0]])) for i in clip]
            )

        self.learner.start_training()
        total = torch.zeros((), device=self.device)
        pieces = -(-count // max(1, self.piece // length))
        on_device = torch.from_numpy(batches).to(self.device)
        for step, (indices, images) in enumerate(zip(on_device, loaded(batches.tolist(), load), strict=True)):
            self.settings.set_rate(self.optimizer, number - 1 + step / len(batches))
            self.optimizer.zero_grad()
            for own, places in zip(images.tensor_split(pieces), indices.tensor_split(pieces), strict=True):
                loss = self._summed_loss(own, places.flatten()) / (count * length)
                self.scaler.scale(loss).backward()
                total += loss.detach()
            self.scaler.step(self.optimizer)
            self.scaler.update()
        return require_finite(total.item() / len(batches), number)

    @torch.no_grad()
    def validate(self, frames: Frames) -> dict[str, float]:
        self.learner.eval()
        batches = in_batches(range(len(frames)), min(self.piece, 64))
        with autocast(self.device, self.precision):
            outputs = list(map(self.learner, loaded(batches, lambda i: plain_image(frames[i], self.settings.view))))
        logits = {task: torch.cat([output[task] for output in outputs]).cpu().numpy() for task in frames.labels}
        metrics = tool_scores(logits["tools"], frames.labels["tools"]) if "tools" in logits else {}
        if "phase" in logits:
            said, truth = (
                np.split(ids, frames.starts[1:-1]) for ids in (logits["phase"].argmax(1), frames.labels["phase"])
            )
            metrics["phase_accuracy"] = float(np.mean(list(map(accuracy, said, truth))))
        return metrics


def train(
    settings: Backbone,
    weights: Path | None,
    dataset: Dataset,
    split: Split,
    *,
    seed: int,
    device: torch.device,
    precision: Precision,
    checkpoint: Path,
    stop_after: int | None = None,
    on_epoch: OnEpoch | None = None,
) -> Trained:
    """Keep the epoch with the best phase accuracy (tool mAP for `task: tools`), or the last without validation.

    Continues from `checkpoint` if it is there, replaying its epochs to `on_epoch`.
    """
    torch.backends.cudnn.benchmark = True
    trainer = Trainer(settings, weights, dataset, split.train, seed, device, precision)
    validation = Frames(dataset, split.val, settings) if split.val else None
    progress = Progress(trainer.learner, trainer.optimizer, trainer.scaler)
    progress.restore(checkpoint)
    for number in range(1, (stop_after or settings.epochs) + 1):
        if number > len(progress.curve):
            loss = trainer.run_epoch(number)
            metrics = trainer.validate(validation) if validation else {}
            score = metrics.get("phase_accuracy", metrics.get("tool_map"))
            progress.curve.append(Epoch(number=number, loss=loss, score=score, metrics=metrics))
            if best_epoch(progress.curve).number == number:
                progress.best = snapshot(trainer.learner)
            progress.save(checkpoint)
        if on_epoch:
            on_epoch(progress.curve[number - 1])
    return Trained(progress.best, progress.curve)
