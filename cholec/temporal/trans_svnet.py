"""Trans-SVNet: a frame's feature queries a window of a frozen TeCNO's logits (Gao et al., 2021)."""

from typing import Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from cholec.temporal.base import Architecture, PhaseModel, State, Training, with_padded_history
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
    tecno: TeCNO = TeCNO()
    tecno_training: Training = Training()

    def build(self, inputs: int, classes: int) -> PhaseModel:
        """Return an untrained model for features of the width `inputs`, and so many `classes`."""
        return _Head(self, inputs, classes)

    def history_start(self, sample: int) -> int:
        """Return where a video may be cut without changing the outputs from `sample` on."""
        return self.tecno.history_start(max(0, sample - self.sequence_length + 1))

    def frozen_base(self) -> tuple[Architecture, Training]:
        return self.tecno, self.tecno_training


class _Block(nn.Module):
    """Attention, then a feed-forward layer; each adds its input and is normed."""

    def __init__(self, settings: TransSVNet, width: int) -> None:
        super().__init__()
        self.heads, self.head_size = settings.heads, settings.head_size
        inner = settings.heads * settings.head_size
        self.query = nn.Linear(width, inner, bias=False)
        self.key = nn.Linear(width, inner, bias=False)
        self.value = nn.Linear(width, inner, bias=False)
        self.out = nn.Linear(inner, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, settings.feed_forward, bias=False),
            nn.ReLU(),
            nn.Linear(settings.feed_forward, width, bias=False),
        )

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:  # (T, Q, W) and (T, L, W) to (T, Q, W)
        width = queries.shape[2]
        rows = functional.layer_norm(queries + self._attend(queries, tokens), (width,))
        return functional.layer_norm(rows + self.feed_forward(rows), (width,))

    def _attend(self, queries: Tensor, tokens: Tensor) -> Tensor:
        """Multi-head attention, with each head's Q K^T and V O multiplied out into W x W matrices.

        Tokens are narrower than a head, so this is the same function for less work: all heads attend to the tokens
        themselves.
        """
        count, _, width = queries.shape
        by_head = (self.heads, self.head_size, width)
        query_key = torch.einsum("hdi,hdj->ihj", self.query.weight.view(by_head), self.key.weight.view(by_head))
        value_out = torch.einsum("hdi,hdj->hij", self.value.weight.view(by_head), self.out.weight.T.reshape(by_head))
        head_queries = (queries @ query_key.reshape(width, -1)).view(count, 1, -1, width)  # (T, 1, Q x heads, W)

        padding = (0, -width % 8)  # zeros change nothing, and let a GPU use the kernel that stores no score matrix
        head_queries = functional.pad(head_queries, padding)
        tokens = functional.pad(tokens[:, None], padding)
        attended = functional.scaled_dot_product_attention(head_queries, tokens, tokens, scale=self.head_size**-0.5)
        return attended[..., :width].reshape(count, -1, self.heads * width) @ value_out.flatten(0, 1)


class _Head(PhaseModel):
    def __init__(self, settings: TransSVNet, inputs: int, classes: int) -> None:
        super().__init__()
        self.length = settings.sequence_length
        width = settings.width or (classes if classes > 2 else _TWO_CLASS_WIDTH)
        self.base = settings.tecno.build(inputs, classes).requires_grad_(False).eval()
        self.embed = nn.Identity() if width == classes else nn.Linear(classes, width, bias=False)
        self.positions = nn.Parameter(0.1 * torch.randn(self.length, width)) if settings.positions else None
        self.ask = nn.Linear(inputs, width, bias=False)
        self.encoder = _Block(settings, width)
        self.decoder = _Block(settings, width)
        self.leave = nn.Linear(width, classes) if settings.output_layer or width != classes else nn.Identity()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.base.eval()
        return self

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        base_logits = self.base(features, state)[-1]
        tokens = self.embed(with_padded_history(base_logits, self.length - 1, state, self))
        windows = tokens.unfold(0, self.length, 1).transpose(1, 2).contiguous()  # (T, L, W)
        if self.positions is not None:
            windows = windows + self.positions
        queries = self.ask(features).tanh()[:, None]  # (T, 1, W)
        answers = self.decoder(queries, self.encoder(windows, windows))
        return self.leave(answers[:, 0])[None]
