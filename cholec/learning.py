"""What backbone training and phase-model training share: optimiser, schedule, phase loss and learning curve."""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from cholec.data.procedure import UNLABELLED
from cholec.settings import DropRate, Settings


@cache
def _eager(kind: type[torch.optim.Optimizer]) -> Any:
    """Without the wrappers that hide it from torch's compiler. They import that, which costs each worker seconds."""
    bare = {name: inspect.unwrap(getattr(kind, name)) for name in ("add_param_group", "zero_grad", "step")}
    return type(kind.__name__, (kind,), bare | {"step": torch.no_grad()(bare["step"])})


class Optimization(Settings):
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: PositiveFloat = 5e-4
    momentum: float = Field(0.9, ge=0, lt=1, description="SGD only.")
    weight_decay: NonNegativeFloat = 0
    schedule: Literal["constant", "cosine", "step"] = "constant"
    epochs: int = Field(10, ge=1, le=10_000)
    class_weights: Literal["none", "median_frequency"] = "none"
    label_smoothing: DropRate = 0

    def build_optimizer(self, groups: Iterable[tuple[Iterable[nn.Parameter], float]]) -> torch.optim.Optimizer:
        """`groups` pairs parameters with the multiple of `lr` that they learn at."""
        params = [{"params": [p for p in group if p.requires_grad], "multiple": multiple} for group, multiple in groups]
        shared: dict[str, Any] = {"lr": self.lr, "weight_decay": self.weight_decay}
        if self.optimizer == "sgd":
            return _eager(torch.optim.SGD)(params, momentum=self.momentum, foreach=True, **shared)
        return _eager(torch.optim.Adam if self.optimizer == "adam" else torch.optim.AdamW)(params, fused=True, **shared)

    def set_rate(self, optimizer: torch.optim.Optimizer, epochs_done: float) -> None:
        progress = epochs_done / self.epochs
        factor = {
            "constant": 1.0,
            "cosine": min(1.0, 0.1 + progress * 18) * (1 + math.cos(math.pi * progress)) / 2,  # 5% warm-up
            "step": 0.1 ** int(progress * 3),
        }[self.schedule]
        for group in optimizer.param_groups:
            group["lr"] = self.lr * group["multiple"] * factor

    def phase_loss(self, labels: np.ndarray, classes: int, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
        """Summed cross-entropy over labelled samples. Weights come from `labels`, and average 1 over them."""
        weight = None
        if self.class_weights == "median_frequency":
            counts = np.bincount(labels[labels != UNLABELLED], minlength=classes)
            inverse = np.where(counts > 0, 1 / np.maximum(counts, 1), 0)
            weight = torch.tensor(inverse * counts.sum() / (counts > 0).sum(), dtype=torch.float32, device=device)
        return nn.CrossEntropyLoss(
            weight, ignore_index=UNLABELLED, reduction="sum", label_smoothing=self.label_smoothing
        )


class Epoch(Settings):
    number: int  # from 1
    loss: float
    score: float | None  # what epochs are compared by; None without validation videos
    metrics: dict[str, float] = Field(default_factory=dict)


OnEpoch = Callable[[Epoch], None]


@dataclass(frozen=True)
class Trained:
    weights: dict[str, Tensor]  # of the best epoch
    curve: list[Epoch]


def best_epoch(curve: list[Epoch]) -> Epoch:
    """The earliest with the top score, or the last where nothing was scored."""
    return curve[-1] if curve[-1].score is None else max(curve, key=lambda epoch: epoch.score or 0.0)


def require_finite(loss: float, epoch: int) -> float:
    if not math.isfinite(loss):
        raise FloatingPointError(f"the training loss became {loss} in epoch {epoch}; try a lower learning rate")
    return loss


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    """A copy of the weights in the form that safetensors stores."""
    return {
        name: value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in model.state_dict().items()
    }


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
