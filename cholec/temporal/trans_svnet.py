"""Trans-SVNet: a frame's feature queries a window of a frozen TeCNO's logits (Gao et al., 2021)."""

from typing import Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from cholec.temporal.base import Architecture, LossStride, PhaseModel, State, Training, with_history
from cholec.temporal.tecno import TeCNO

_TWO_CLASS_WIDTH = 8  # a layer norm over two values passes almost no gradient


class TransSVNet(Architecture):
    sequence_length: int = Field(30, ge=1, le=500, description="The window, in samples.")
    heads: int = Field(8, ge=1, le=32)
    head_size: int = Field(32, ge=1, le=256)
    feed_forward: int = Field(32, ge=1, le=4096)
    width: int | None = Field(None, ge=3, le=256, description="Published: the number of phases.")
    positions: bool = Field(False, description="Published: the window is order-blind.")
    output_layer: bool = Field(False, description="Published: a norm comes last, and caps the confidence.")
    loss_stride: LossStride = "auto"
    tecno: TeCNO = TeCNO()
    tecno_training: Training = Training()

    def build(self, inputs: int, classes: int) -> PhaseModel:
        return _Head(self, inputs, classes)

    def history_start(self, sample: int) -> int:
        return self.tecno.history_start(max(0, sample - self.sequence_length + 1))

    def frozen_base(self) -> tuple[Architecture, Training]:
        return self.tecno, self.tecno_training


class _Block(nn.Module):
    """Attention, then a feed-forward layer; each adds its input and is normed."""

    def __init__(self, settings: TransSVNet, width: int) -> None:
        super().__init__()
        self.heads, inner = settings.heads, settings.heads * settings.head_size
        self.query, self.key, self.value = (nn.Linear(width, inner, bias=False) for _ in range(3))
        self.out = nn.Linear(inner, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, settings.feed_forward, bias=False),
            nn.ReLU(),
            nn.Linear(settings.feed_forward, width, bias=False),
        )

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:  # (T, Q, W), (T, L, W)
        count, _, width = queries.shape
        query, key, value, out = (
            weight.reshape(self.heads, -1, width)
            for weight in (self.query.weight, self.key.weight, self.value.weight, self.out.weight.T)
        )
        # Tokens are narrower than a head. Folding each head's Q K^T and V O into W x W matrices gives the same
        # function, in which all heads attend to the tokens themselves.
        asked = queries @ torch.einsum("hdi,hdj->ihj", query, key).reshape(width, -1)
        spare = (0, -width % 8)  # zeros change nothing, and let a GPU use the kernel that stores no score matrix
        asked, seen = functional.pad(asked.view(count, 1, -1, width), spare), functional.pad(tokens[:, None], spare)
        found = functional.scaled_dot_product_attention(asked, seen, seen, scale=query.shape[1] ** -0.5)[..., :width]
        mixed = found.reshape(count, -1, self.heads * width) @ torch.einsum("hdi,hdj->hij", value, out).flatten(0, 1)
        rows = functional.layer_norm(queries + mixed, (width,))
        return functional.layer_norm(rows + self.feed_forward(rows), (width,))


class _Head(PhaseModel):
    def __init__(self, settings: TransSVNet, inputs: int, classes: int) -> None:
        super().__init__()
        self.length, self.loss_stride = settings.sequence_length, settings.loss_stride
        width = settings.width or (classes if classes > 2 else _TWO_CLASS_WIDTH)
        self.base = settings.tecno.build(inputs, classes).requires_grad_(False).eval()
        self.embed = nn.Identity() if width == classes else nn.Linear(classes, width, bias=False)
        self.positions = nn.Parameter(0.1 * torch.randn(self.length, width)) if settings.positions else None
        self.ask = nn.Linear(inputs, width, bias=False)
        self.encoder, self.decoder = _Block(settings, width), _Block(settings, width)
        self.leave = nn.Linear(width, classes) if settings.output_layer or width != classes else nn.Identity()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.base.eval()
        return self

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        return self._answer(features, with_history(self.base(features, state)[-1], self.length - 1, state, self))

    def logits_at(self, features: Tensor, first: int, step: int) -> Tensor:
        logits = self.base.logits_at(features, max(0, first - self.length + 1), 1)[-1]
        return self._answer(features[first:], logits, step)

    def _answer(self, features: Tensor, logits: Tensor, step: int = 1) -> Tensor:
        """`logits` are the base's for these features, after up to a window's worth before them."""
        padded = functional.pad(logits, (0, 0, len(features) + self.length - 1 - len(logits), 0))
        windows = self.embed(padded).unfold(0, self.length, step).transpose(1, 2).contiguous()  # (T, L, W)
        if self.positions is not None:
            windows = windows + self.positions
        answer = self.decoder(self.ask(features[::step]).tanh()[:, None], self.encoder(windows, windows))
        return self.leave(answer[:, 0])[None]
