"""Fine-tuning a backbone on single frames or short clips, for phases, tools or both."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cholec.backbones.checkpoint import TrainingState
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
        """Return the indices of clips of `length` samples that tile each video from an offset that `rng` draws.

        A video's first and last clips repeat a frame to fill up. Clips without any label are left out.
        """
        labelled = np.zeros(len(self), bool)
        for labels in self.labels.values():
            labelled |= labels.reshape(len(self), -1)[:, 0] != UNLABELLED
        tiles = []
        for start, end in pairwise(self.starts):
            clip_starts = np.arange(start - rng.integers(length), end, length)
            indices = clip_starts[:, None] + np.arange(length)
            tiles.append(indices.clip(start, end - 1))
        clips = np.concatenate(tiles)  # (clips, length)
        return clips[labelled[clips].any(axis=1)]


class Trainer:
    """A backbone with its optimiser and its training frames.

    Args:
        settings: What is trained, and how.
        weights: The trunk's starting weights, or None for random ones.
        dataset: Holds the frames and labels.
        videos: The training videos.
        seed: Fixes the heads' starting weights, the order of the frames and their augmentation.
        device: Where it trains.
        precision: The number format that it computes in.
    """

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
        self.frames = Frames(dataset, videos, settings)
        procedure = dataset.manifest.procedure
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
        phase_heads = [head for head in ("phase", "clip") if head in logits]
        for head in phase_heads:
            loss = loss + self._phase_loss(logits[head], self._labels["phase"][indices]) / len(phase_heads)
        if "tools" in logits:
            tools = self._labels["tools"][indices]
            tool_losses = functional.binary_cross_entropy_with_logits(
                logits["tools"], tools.clamp(min=0).float(), reduction="none"
            )
            loss = loss + self.settings.tool_weight * (tool_losses * (tools != UNLABELLED)).mean(dim=1).sum()
        return loss

    def run_epoch(self, number: int, steps: int | None = None) -> float:
        """Train epoch `number`, or only its first `steps`, and return the mean loss.

        An epoch draws from its own seed, so a resumed run equals an unbroken one.
        """
        seed = derive_seed(self.seed, number)
        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        length = self.settings.clip_length
        clips = rng.permutation(self.frames.clips(length, rng))
        clips_per_batch = min(self.settings.batch_size // length, len(clips))
        whole_batches = len(clips) // clips_per_batch  # the rest is dropped, so that cuDNN tunes for one shape
        batches = clips[: whole_batches * clips_per_batch].reshape(whole_batches, clips_per_batch, length)[:steps]

        def load(clip: list[int]) -> np.ndarray:
            images = []
            for index in clip:
                clip_rng = np.random.default_rng([seed, clip[0]])  # all of a clip's frames are changed alike
                images.append(augmented_image(self.frames[index], self.settings, clip_rng))
            return np.stack(images)

        self.learner.start_training()
        total = torch.zeros((), device=self.device)
        clips_per_piece = max(1, self.piece // length)
        pieces = math.ceil(clips_per_batch / clips_per_piece)
        on_device = torch.from_numpy(batches).to(self.device)
        for step, (indices, images) in enumerate(zip(on_device, loaded(batches.tolist(), load), strict=True)):
            self.settings.set_rate(self.optimizer, number - 1 + step / len(batches))
            self.optimizer.zero_grad()
            for piece, piece_indices in zip(images.tensor_split(pieces), indices.tensor_split(pieces), strict=True):
                loss = self._summed_loss(piece, piece_indices.flatten()) / (clips_per_batch * length)
                self.scaler.scale(loss).backward()
                total += loss.detach()
            self.scaler.step(self.optimizer)
            self.scaler.update()
        return require_finite(total.item() / len(batches), number)

    @torch.no_grad()
    def validate(self, frames: Frames) -> dict[str, float]:
        """Return the phase accuracy and the tool scores on `frames`, as far as the backbone learns them."""
        self.learner.eval()
        batches = in_batches(range(len(frames)), min(self.piece, 64))
        images = loaded(batches, lambda index: plain_image(frames[index], self.settings.view))
        with autocast(self.device, self.precision):
            outputs = [self.learner(batch) for batch in images]
        logits = {}
        for task in frames.labels:
            logits[task] = torch.cat([output[task] for output in outputs]).cpu().numpy()
        metrics = tool_scores(logits["tools"], frames.labels["tools"]) if "tools" in logits else {}
        if "phase" in logits:
            predicted, truth = logits["phase"].argmax(axis=1), frames.labels["phase"]
            per_video = [accuracy(predicted[start:end], truth[start:end]) for start, end in pairwise(frames.starts)]
            metrics["phase_accuracy"] = float(np.mean(per_video))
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
    """Fine-tune a backbone, and return its learning curve and the weights of its best epoch.

    Epochs are compared by phase accuracy, or by tool mAP for `task: tools`.

    Args:
        settings: What is trained, and how.
        weights: The trunk's starting weights, or None for random ones.
        dataset: Holds the frames and labels.
        split: The training and validation videos. Without validation videos, the last epoch is kept.
        seed: Fixes the heads' starting weights, the order of the frames and their augmentation.
        device: Where it trains.
        precision: The number format that it computes in.
        checkpoint: Written after each epoch. If it is already there, the training continues from it.
        stop_after: Ends the schedule after this epoch, for a refit.
        on_epoch: Called after each epoch, also for those that the checkpoint holds. It may raise to stop the training.
    """
    torch.backends.cudnn.benchmark = True
    trainer = Trainer(settings, weights, dataset, split.train, seed, device, precision)
    validation = Frames(dataset, split.val, settings) if split.val else None
    state = TrainingState(trainer.learner, trainer.optimizer, trainer.scaler)
    state.restore(checkpoint)
    for number in range(1, (stop_after or settings.epochs) + 1):
        if number > len(state.curve):
            loss = trainer.run_epoch(number)
            metrics = trainer.validate(validation) if validation else {}
            score = metrics.get("phase_accuracy", metrics.get("tool_map"))
            state.curve.append(Epoch(number=number, loss=loss, score=score, metrics=metrics))
            if best_epoch(state.curve).number == number:
                state.best = snapshot(trainer.learner)
            state.save(checkpoint)
        if on_epoch:
            on_epoch(state.curve[number - 1])
    return Trained(state.best, state.curve)
