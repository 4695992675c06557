"""What every architecture provides."""

import math
from abc import abstractmethod
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from cholec.learning import Epoch, Optimization, best_epoch
from cholec.settings import DropRate, Settings

State = dict[Any, Any]  # what a stream remembers, filed by the module that needs it; it must not grow without bound


class Training(Optimization):
    """How a phase network is trained."""

    smoothing_loss: NonNegativeFloat = Field(0, description="Weight of the change between neighbouring samples.")
    feature_dropout: DropRate = 0
    feature_noise: NonNegativeFloat = Field(0, description="In standard deviations of the video's features.")
    time_masking: DropRate = Field(0, description="Share of the samples that are blanked, in short spans.")
    time_warp: float = Field(0, ge=0, le=2, description="Each phase plays up to exp(this) times faster or slower.")
    keep_epoch: Literal["best", "last"] = "best"

    def kept(self, curve: list[Epoch]) -> Epoch:
        """Return the epoch of the learning `curve` whose weights are kept."""
        return best_epoch(curve) if self.keep_epoch == "best" else curve[-1]


class PhaseModel(nn.Module):
    """A causal network: its answer for a sample depends on that sample and earlier ones alone."""

    @abstractmethod
    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        """Turn (T, D) `features` into (stages, T, K) logits. Every stage is trained, and the last is the answer.

        Without `state`, the features are a whole video. With it, they continue those of earlier calls, and the
        model updates it in place; a stream starts from `{}`.
        """


class Architecture(Settings):
    """An architecture's settings, as fields, and how to build it."""

    @abstractmethod
    def build(self, inputs: int, classes: int) -> PhaseModel:
        """Return an untrained model that reads `inputs` features for each sample and tells `classes` phases apart."""

    def history_start(self, sample: int) -> int:
        """Return the index at which a video may be cut without changing the outputs from `sample` on."""
        return 0

    def frozen_base(self) -> "tuple[Architecture, Training] | None":
        """Return the network, if there is one, that is trained first and whose weights go into the model's `base`."""
        return None


def with_history(rows: Tensor, length: int, state: State | None, owner: object) -> Tensor:
    """Return `rows` preceded by those that came before them in a stream, and remember the latest for the next call.

    Args:
        rows: The new rows, with time as their first dimension.
        length: The most earlier rows that are wanted. Fewer are returned near the start of a stream.
        state: The stream's state. Without one, `rows` are a whole video and are returned as they are.
        owner: The key under which the rows are kept in `state`, usually the calling module.
    """
    if state is None or not length:
        return rows
    if owner in state:
        rows = torch.cat([state[owner], rows])
    state[owner] = rows[-length:]
    return rows


def with_padded_history(rows: Tensor, length: int, state: State | None, owner: object) -> Tensor:
    """Return (T, C) `rows` after exactly `length` earlier ones, which are zeros before the video's start.

    `state` and `owner` are as for `with_history`.
    """
    known = with_history(rows, length, state, owner)
    missing = length + len(rows) - len(known)
    return nn.functional.pad(known, (0, 0, missing, 0)) if missing else known


def dropout(values: Tensor, rate: float) -> Tensor:
    """Zero a random share `rate` of `values`, to the nearest 1/256, and scale the rest to keep the mean.

    Each random 64-bit word gives eight draws, which on a CPU is several times faster than torch's own dropout.
    """
    if not rate:
        return values
    count = values.numel()
    words = torch.empty(math.ceil(count / 8), dtype=torch.int64, device=values.device).random_(-(2**63), None)
    draws = words.view(torch.uint8)[:count].view(values.shape)  # from 0 to 255
    lowest_kept = round(rate * 256)
    kept = draws.float().sub_(lowest_kept - 1).clamp_(0, 1)
    return values * kept.mul_(256 / (256 - lowest_kept))
