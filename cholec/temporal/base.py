"""What every architecture provides."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from cholec.learning import Epoch, Optimization, best_epoch
from cholec.settings import DropRate, Settings

State = dict[Any, Any]  # what a stream remembers, filed by the module that needs it; it must not grow without bound
LossStride = Annotated[
    Literal["auto", 1, 2, 4, 8, 16, 32], Field(description="A step's loss is on one sample in so many.")
]


class Training(Optimization):
    smoothing_loss: NonNegativeFloat = Field(0, description="Weight of the change between neighbouring samples.")
    feature_dropout: DropRate = 0
    feature_noise: NonNegativeFloat = Field(0, description="In standard deviations of the video's features.")
    time_masking: DropRate = Field(0, description="Share of the samples that are blanked, in short spans.")
    time_warp: float = Field(0, ge=0, le=2, description="Each phase plays up to exp(this) times faster or slower.")
    keep_epoch: Literal["best", "last"] = "best"

    def kept(self, curve: list[Epoch]) -> Epoch:
        return best_epoch(curve) if self.keep_epoch == "best" else curve[-1]


class PhaseModel(nn.Module):
    loss_stride: LossStride = 1  # other than 1 where `logits_at` is faster with such a step

    @abstractmethod
    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        """(T, D) features to (stages, T, K) logits. Every stage is trained, and the last is the answer.

        Without `state`, the features are a whole video. With it, they continue those of earlier calls, and the
        model updates it in place; a stream starts from `{}`.
        """

    def logits_at(self, features: Tensor, first: int, step: int) -> Tensor:
        """A whole video's logits at `[first::step]`, for a power of two. A model may spare itself the other work."""
        return self(features)[:, first::step]

    def with_earlier(self, features: Tensor, first: int, step: int) -> tuple[Tensor, Tensor]:
        """`logits_at`, and without gradient the logits just before each of those. The video's first has none."""
        return and_earlier(self.logits_at, features, first, step)


def and_earlier(
    logits_at: Callable[[Tensor, int, int], Tensor], rows: Tensor, first: int, step: int
) -> tuple[Tensor, Tensor]:
    if step == 1:
        logits = logits_at(rows, max(0, first - 1), 1)
        return logits[:, min(1, first) :], logits[:, :-1].detach()
    with torch.no_grad():
        earlier = logits_at(rows[:-1], (first or step) - 1, step)
    return logits_at(rows, first, step), earlier


class Architecture(Settings):
    """An architecture's settings, as fields, and how to build it."""

    @abstractmethod
    def build(self, inputs: int, classes: int) -> PhaseModel: ...

    def history_start(self, sample: int) -> int:
        """Where a video may be cut without changing the outputs from `sample` on."""
        return 0

    def frozen_base(self) -> "tuple[Architecture, Training] | None":
        """A network that is trained first, and whose weights go into the model's `base`."""
        return None


def with_history(rows: Tensor, length: int, state: State | None, owner: object) -> Tensor:
    """`rows`, after up to `length` rows that `owner` saw before them in this stream."""
    if state is None or not length:
        return rows
    if owner in state:
        rows = torch.cat([state[owner], rows])
    state[owner] = rows[-length:]
    return rows


def dropout_mask(shape: tuple[int, ...], rate: float, device: torch.device) -> Tensor:
    """0, or 1 / (1 - rate). Drawing eight values from each random word is several times faster than `bernoulli_`."""
    count, cut = torch.Size(shape).numel(), round(rate * 256)
    words = torch.empty(-(-count // 8), dtype=torch.int64, device=device).random_(-(2**63), None)
    return words.view(torch.uint8)[:count].view(shape).float().sub_(cut - 1).clamp_(0, 1).mul_(256 / (256 - cut))
