"""Residual blocks around a minimal GRU, whose gates read the input alone, so that a video is one parallel scan."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from cholec.settings import DropRate
from cholec.temporal.base import Architecture, PhaseModel, State, dropout

_SLOWEST_GATE = -6.0  # channels start with memories of 2 to 400 steps


class MinGRU(Architecture):
    layers: int = Field(2, ge=1, le=14)
    channels: int = Field(32, ge=1, le=1024)
    dropout: DropRate = 0.3

    def build(self, inputs: int, classes: int) -> PhaseModel:
        """Return an untrained model for features of the width `inputs`, and so many `classes`."""
        return _Model(self, inputs, classes)


def _scan(keep: Tensor, add: Tensor) -> Tensor:
    """Return h[t] = keep[t] h[t-1] + add[t], from h = 0, in log2(T) rounds that each reach twice as far back."""
    keep, hidden = keep.clone(), add.clone()
    reach = 1
    while reach < len(hidden):
        later = keep[reach:]
        hidden[reach:].add_(later * hidden[:-reach])
        later.copy_(later * keep[:-reach])
        reach *= 2
    return hidden


class _Recurrence(torch.autograd.Function):
    """`_scan` with a gradient, which is the same scan run backwards. Autograd cannot follow its updates in place."""

    @staticmethod
    def forward(ctx: Any, keep: Tensor, add: Tensor) -> Tensor:
        hidden = _scan(keep, add)
        ctx.save_for_backward(keep, hidden)
        return hidden

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        keep, hidden = ctx.saved_tensors
        d_add = _scan(keep.roll(-1, 0).flip(0), grad.flip(0)).flip(0)
        previous = functional.pad(hidden[:-1], (0, 0, 1, 0))
        return d_add * previous, d_add


class _Block(nn.Module):
    def __init__(self, channels: int, dropout_rate: float) -> None:
        super().__init__()
        self.dropout_rate = dropout_rate
        self.gates = nn.Linear(channels, 2 * channels)
        self.mix = nn.Linear(2 * channels, channels)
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
        centred = 4 * hidden - 2  # from -2 to 2, on the scale of the normed rows
        mixed = self.mix(torch.cat([centred, normed], dim=1)).relu()
        change = self.leave(mixed)
        if self.training:
            change = dropout(change, self.dropout_rate)
        return rows + change


class _Model(PhaseModel):
    def __init__(self, settings: MinGRU, inputs: int, classes: int) -> None:
        super().__init__()
        self.enter = nn.Linear(inputs, settings.channels)
        self.leave = nn.Linear(settings.channels, classes)
        self.blocks = nn.ModuleList(_Block(settings.channels, settings.dropout) for _ in range(settings.layers))

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        rows = self.enter(features)
        for block in self.blocks:
            rows = block(rows, state)
        return self.leave(rows)[None]
