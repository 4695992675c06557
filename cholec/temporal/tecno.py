"""TeCNO: stages of dilated causal convolutions, each refining the last (Czempiel et al., 2020)."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from cholec.settings import DropRate
from cholec.temporal.base import Architecture, PhaseModel, State, dropout_mask, with_history


class TeCNO(Architecture):
    stages: int = Field(2, ge=1, le=8)
    layers: int = Field(8, ge=1, le=14)
    channels: int = Field(32, ge=1, le=1024)
    dropout: DropRate = 0.5

    def build(self, inputs: int, classes: int) -> PhaseModel:
        return _Stages(self, inputs, classes)

    def history_start(self, sample: int) -> int:
        return max(0, sample - self.stages * (2 ** (self.layers + 1) - 2))


def _hidden(rows: Tensor, taps: Tensor, bias: Tensor, dilation: int, count: int) -> Tensor:
    """The convolution and ReLU for the last `count` rows, as matrix products. Tap k looks k dilations back."""
    hidden = torch.addmm(bias, rows[-count:], taps[0])
    for k in (1, 2):
        if (reach := min(count, len(rows) - k * dilation)) > 0:
            hidden[-reach:].addmm_(rows[-reach - k * dilation : -k * dilation], taps[k])
    return hidden.relu_()


class _TrainingLayer(torch.autograd.Function):
    """A whole layer. Autograd would pad a copy of the gradient for every shifted slice."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, taps: Tensor, bias: Tensor, mix: Tensor, mix_bias: Tensor, mask: Tensor, dilation: int
    ) -> Tensor:
        hidden = _hidden(rows, taps, bias, dilation, len(rows))
        ctx.save_for_backward(rows, taps, mix, hidden, mask)
        ctx.dilation = dilation
        return torch.addmm(mix_bias, hidden, mix).mul_(mask).add_(rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, taps, mix, hidden, mask = ctx.saved_tensors
        d_mixed = grad * mask
        d_hidden = torch.ops.aten.threshold_backward(d_mixed @ mix.T, hidden, 0)
        d_rows, d_taps = grad.clone(memory_format=torch.contiguous_format), torch.zeros_like(taps)
        for k in range(3):
            if (reach := len(rows) - k * ctx.dilation) > 0:
                d_rows[:reach].addmm_(d_hidden[-reach:], taps[k].T)
                torch.mm(rows[:reach].T, d_hidden[-reach:], out=d_taps[k])
        return d_rows, d_taps, d_hidden.sum(0), hidden.T @ d_mixed, d_mixed.sum(0), None, None


class _Layer(nn.Module):
    def __init__(self, channels: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.dilation, self.dropout = dilation, dropout

        def uniform(fan_in: int, *shape: int) -> nn.Parameter:  # as nn.Conv1d starts
            return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))

        self.taps, self.bias = uniform(3 * channels, 3, channels, channels), uniform(3 * channels, channels)
        self.mix, self.mix_bias = uniform(channels, channels, channels), uniform(channels, channels)

    def forward(self, rows: Tensor, state: State | None) -> Tensor:  # (T, C)
        if self.training:
            mask = dropout_mask(rows.shape, self.dropout, rows.device)
            return _TrainingLayer.apply(rows, self.taps, self.bias, self.mix, self.mix_bias, mask, self.dilation)
        past = with_history(rows, 2 * self.dilation, state, self)
        if state is not None and (rows.shape[0], past.shape[0]) == (1, 2 * self.dilation + 1):
            # A stream's step costs what its calls do, so the three taps are one product.
            if (weights := state.get((self, "weights"))) is None:
                weights = state[self, "weights"] = self.taps.flip(0).flatten(0, 1), self.bias, self.mix, self.mix_bias
            taps, bias, mix, mix_bias = weights
            hidden = torch.addmm(bias, past[:: self.dilation].reshape(1, -1), taps).relu_()
            return torch.addmm(mix_bias, hidden, mix).add_(rows)
        hidden = _hidden(past, self.taps, self.bias, self.dilation, len(rows))
        return torch.addmm(self.mix_bias, hidden, self.mix).add_(rows)


class _Stage(nn.Module):
    def __init__(self, settings: TeCNO, inputs: int, classes: int) -> None:
        super().__init__()
        self.enter, self.leave = nn.Linear(inputs, settings.channels), nn.Linear(settings.channels, classes)
        self.layers = nn.ModuleList(_Layer(settings.channels, 2**i, settings.dropout) for i in range(settings.layers))

    def forward(self, rows: Tensor, state: State | None) -> Tensor:
        rows = self.enter(rows)
        for layer in self.layers:
            rows = layer.forward(rows, state)
        return self.leave(rows)


class _Stages(PhaseModel):
    def __init__(self, settings: TeCNO, inputs: int, classes: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(_Stage(settings, classes if i else inputs, classes) for i in range(settings.stages))

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        logits: list[Tensor] = []
        for stage in self.stages:
            logits.append(stage(logits[-1].softmax(dim=1) if logits else features, state))
        return torch.stack(logits)
