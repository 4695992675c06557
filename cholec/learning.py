"""What backbone training and phase-model training share: optimiser, schedule, phase loss and learning curve."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from cholec.data.procedure import UNLABELLED
from cholec.settings import DropRate, Settings

PhaseLoss = Callable[[Tensor, Tensor], Tensor]  # of (N, K) logits and (N,) labels


class Optimization(Settings):
    """The settings that every kind of training has."""

    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: PositiveFloat = 5e-4
    momentum: float = Field(0.9, ge=0, lt=1, description="SGD only.")
    weight_decay: NonNegativeFloat = 0
    schedule: Literal["constant", "cosine", "step"] = "constant"
    epochs: int = Field(10, ge=1, le=10_000)
    class_weights: Literal["none", "median_frequency"] = "none"
    label_smoothing: DropRate = 0

    def build_optimizer(self, groups: Iterable[tuple[Iterable[nn.Parameter], float]]) -> torch.optim.Optimizer:
        """Return the optimiser for `groups`, which pair parameters with the multiple of `lr` that they learn at."""
        trained = []
        for parameters, multiple in groups:
            unfrozen = [parameter for parameter in parameters if parameter.requires_grad]
            trained.append({"params": unfrozen, "multiple": multiple})
        if self.optimizer == "sgd":
            return torch.optim.SGD(trained, self.lr, self.momentum, weight_decay=self.weight_decay, foreach=True)
        adam = torch.optim.Adam if self.optimizer == "adam" else torch.optim.AdamW
        return adam(trained, self.lr, weight_decay=self.weight_decay, fused=True)

    def set_rate(self, optimizer: torch.optim.Optimizer, epochs_done: float) -> None:
        """Give an `optimizer` from `build_optimizer` the schedule's rate after `epochs_done`, which may be a part."""
        progress = epochs_done / self.epochs
        factor = 1.0
        if self.schedule == "cosine":
            warm_up = min(1.0, 0.1 + progress * 18)  # from a tenth to the full rate over the first 5%
            factor = warm_up * (1 + math.cos(math.pi * progress)) / 2
        elif self.schedule == "step":
            factor = 0.1 ** int(progress * 3)
        for group in optimizer.param_groups:
            group["lr"] = self.lr * group["multiple"] * factor

    def phase_loss(self, labels: np.ndarray, classes: int, device: torch.device) -> PhaseLoss:
        """Return the cross-entropy, summed over labelled samples.

        Args:
            labels: All training labels. Class weights come from their counts, and average 1 over them.
            classes: The number of phases.
            device: Where the loss is computed.
        """
        weight = None
        if self.class_weights == "median_frequency":
            counts = np.bincount(labels[labels != UNLABELLED], minlength=classes)
            present = counts > 0
            inverse = np.where(present, 1 / np.maximum(counts, 1), 0)
            weight = torch.tensor(inverse * counts.sum() / present.sum(), dtype=torch.float32, device=device)
        return nn.CrossEntropyLoss(
            weight, ignore_index=UNLABELLED, reduction="sum", label_smoothing=self.label_smoothing
        )


class Epoch(Settings):
    """One point of a learning curve."""

    number: int  # from 1
    loss: float
    score: float | None  # what epochs are compared by; None without validation videos
    metrics: dict[str, float] = Field(default_factory=dict)


OnEpoch = Callable[[Epoch], None]


@dataclass(frozen=True)
class Trained:
    """What a training leaves."""

    weights: dict[str, Tensor]  # of the epoch that was kept
    curve: list[Epoch]


def best_epoch(curve: list[Epoch]) -> Epoch:
    """Return the earliest epoch of `curve` with the top score, or the last where nothing was scored."""
    if curve[-1].score is None:
        return curve[-1]
    return max(curve, key=lambda epoch: epoch.score or 0.0)


def require_finite(loss: float, epoch: int) -> float:
    """Return `loss`, or raise a FloatingPointError that names the `epoch` if it is NaN or infinite."""
    if not math.isfinite(loss):
        raise FloatingPointError(f"the training loss became {loss} in epoch {epoch}; try a lower learning rate")
    return loss


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    """Return a copy of the weights of `model`, in the form that safetensors stores."""
    return {
        name: value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in model.state_dict().items()
    }


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return those `tensors` whose names start with `prefix`, named without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
