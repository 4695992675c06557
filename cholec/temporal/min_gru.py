"""Residual blocks around a minimal GRU, whose gates read the input alone, so that a video is one parallel scan."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from cholec.settings import DropRate
from cholec.temporal.base import Architecture, PhaseModel, State, dropout_mask

_SLOWEST_GATE = -6.0  # channels start with memories of 2 to 400 steps


class MinGRU(Architecture):
    layers: int = Field(2, ge=1, le=14)
    channels: int = Field(32, ge=1, le=1024)
    dropout: DropRate = 0.3

    def build(self, inputs: int, classes: int) -> PhaseModel:
        return _Model(self, inputs, classes)


def _scan(keep: Tensor, add: Tensor) -> Tensor:
    """h[t] = keep[t] h[t-1] + add[t], from h = 0, in log2(T) rounds."""
    keep, hidden, reach = keep.clone(), add.clone(), 1
    while reach < len(hidden):
        later = keep[reach:]
        hidden[reach:].add_(later * hidden[:-reach])
        later.copy_(later * keep[:-reach])
        reach *= 2
    return hidden


class _Recurrence(torch.autograd.Function):
    """Its gradient is the same scan, run backwards."""

    @staticmethod
    def forward(ctx: Any, keep: Tensor, add: Tensor) -> Tensor:
        hidden = _scan(keep, add)
        ctx.save_for_backward(keep, hidden)
        return hidden

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        keep, hidden = ctx.saved_tensors
        d_add = _scan(keep.roll(-1, 0).flip(0), grad.flip(0)).flip(0)
        return d_add * functional.pad(hidden[:-1], (0, 0, 1, 0)), d_add


class _Block(nn.Module):
    def __init__(self, channels: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.gates, self.mix = nn.Linear(channels, 2 * channels), nn.Linear(2 * channels, channels)
        self.leave = nn.Linear(channels, channels)
        self.gates.bias.data[:channels] = torch.linspace(0, _SLOWEST_GATE, channels)

    def forward(self, rows: Tensor, state: State | None) -> Tensor:  # (T, C)
        normed = functional.layer_norm(rows, rows.shape[1:])
        write, value = self.gates(normed).sigmoid().chunk(2, dim=1)
        keep, add = 1 - write, write * value
        if state is not None and self in state:
            add[0] += keep[0] * state[self]
        hidden = _Recurrence.apply(keep, add)
        if state is not None:
            state[self] = hidden[-1]
        change = self.leave(self.mix(torch.cat([4 * hidden - 2, normed], dim=1)).relu())
        return rows + (change * dropout_mask(rows.shape, self.dropout, rows.device) if self.training else change)


class _Model(PhaseModel):
    def __init__(self, settings: MinGRU, inputs: int, classes: int) -> None:
        super().__init__()
        self.enter, self.leave = nn.Linear(inputs, settings.channels), nn.Linear(settings.channels, classes)
        self.blocks = nn.ModuleList(_Block(settings.channels, settings.dropout) for _ in range(settings.layers))

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        rows = self.enter(features)
        for block in self.blocks:
            rows = block(rows, state)
        return self.leave(rows)[None]
