"""TeCNO: stages of dilated causal convolutions, each refining the last (Czempiel et al., 2020)."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, cast

import torch
from pydantic import Field
from torch import Tensor, nn

from cholec.settings import DropRate
from cholec.temporal.base import Architecture, LossStride, PhaseModel, State, and_earlier, dropout_mask, with_history


class TeCNO(Architecture):
    stages: int = Field(2, ge=1, le=8)
    layers: int = Field(8, ge=1, le=14)
    channels: int = Field(32, ge=1, le=1024)
    dropout: DropRate = 0.5
    loss_stride: LossStride = "auto"

    def build(self, inputs: int, classes: int) -> PhaseModel:
        return _Stages(self, inputs, classes)

    def history_start(self, sample: int) -> int:
        return max(0, sample - self.stages * (2 ** (self.layers + 1) - 2))


class _Pass(NamedTuple):
    """One layer's work: `count` outputs, of which the last is the last input's."""

    count_: int
    taps: list[slice]  # the inputs that tap k reads, k dilations back. It has none for the first outputs


def _ending(end: int, step: int, count: int) -> slice:
    """Up to `count` rows, `step` apart, of which the last is the one before `end`."""
    return slice(max((end - 1) % step, end - 1 - (count - 1) * step), end, step)


@lru_cache(maxsize=1024)
def _plan(layers: int, length: int, step: int, count: int) -> list[_Pass]:
    """The least work that gives `count` outputs, `step` samples apart, up to the last of `length` samples.

    A layer reads samples that are its dilation apart. So for a `step` that is a power of two, each layer computes
    half as many rows as the one before, until they are `step` apart.
    """
    passes, span = [], (count - 1) * step + 2 ** (layers + 1) - 2
    for i in range(layers):
        span -= 2 * 2**i
        apart, wanted = min(2**i, step), step if i == layers - 1 else min(2 * 2**i, step)
        count = min(span // wanted, (length - 1) * apart // wanted) + 1
        ends = range(length, 0, -(2**i // apart))[:3]
        passes.append(_Pass(count, [_ending(end, wanted // apart, count) for end in ends]))
        length = count
    return passes


def _hidden(read: list[Tensor], taps: Tensor, bias: Tensor) -> Tensor:
    """The convolution and ReLU, as a matrix product for each tap."""
    hidden = torch.addmm(bias, read[0], taps[0])
    for k, rows in enumerate(read[1:], start=1):
        hidden[-rows.shape[0] :].addmm_(rows, taps[k])
    return hidden.relu_()


class _TrainingLayers(torch.autograd.Function):
    """All of a stage's layers. Autograd would pad a copy of the gradient for every shifted slice."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, passes: list[_Pass], masks: list[Tensor], *weights: Tensor) -> Tensor:
        ctx.save_for_backward(*weights)
        ctx.layers = []
        for (_, places), mask, taps, bias, mix, mix_bias in zip(passes, masks, *weights, strict=True):
            hidden = _hidden(read := [rows[place] for place in places], taps, bias)
            ctx.layers.append((rows, places, read, hidden, mask))
            rows = torch.addcmul(read[0], torch.addmm(mix_bias, hidden, mix), mask)
        return rows

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        taps, _, mix, _ = weights = ctx.saved_tensors
        grads = [torch.zeros_like(weight) for weight in weights]
        for (rows, places, read, hidden, mask), back, mix_back, d_taps, d_bias, d_mix, d_mix_bias in reversed(
            list(zip(ctx.layers, taps.mT, mix.mT, *grads, strict=True))
        ):
            d_mixed = grad * mask
            d_hidden = torch.ops.aten.threshold_backward.default(d_mixed.mm(mix_back), hidden, 0)
            torch.mm(hidden.t(), d_mixed, out=d_mix)
            torch.sum(d_mixed, 0, out=d_mix_bias)
            torch.sum(d_hidden, 0, out=d_bias)
            d_rows = torch.zeros_like(rows)
            d_rows[places[0]] = grad
            for k, (place, seen) in enumerate(zip(places, read, strict=True)):
                reached = d_hidden[-seen.shape[0] :]
                d_rows[place].addmm_(reached, back[k])
                torch.mm(seen.t(), reached, out=d_taps[k])
            grad = d_rows
        return grad, None, None, *grads


class _Stage(nn.Module):
    def __init__(self, settings: TeCNO, inputs: int, classes: int) -> None:
        super().__init__()
        self.layers, self.dropout, channels = settings.layers, settings.dropout, settings.channels

        def uniform(fan_in: int, *shape: int) -> nn.Parameter:  # as nn.Conv1d starts
            return nn.Parameter(torch.empty(self.layers, *shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))

        self.enter, self.leave = nn.Linear(inputs, channels), nn.Linear(channels, classes)
        self.taps, self.bias = uniform(3 * channels, 3, channels, channels), uniform(3 * channels, channels)
        self.mix, self.mix_bias = uniform(channels, channels, channels), uniform(channels, channels)

    def _weights(self) -> tuple[Tensor, ...]:
        return self.taps, self.bias, self.mix, self.mix_bias

    def forward(self, features: Tensor, step: int, count: int) -> Tensor:
        """The last sample's logits, after those of `count - 1` others that are `step` apart."""
        rows = self.enter(features)
        passes = _plan(self.layers, len(rows), step, count)
        if self.training:
            counts = [each.count_ for each in passes]
            masks = dropout_mask((sum(counts), rows.shape[1]), self.dropout, rows.device).split(counts)
            return self.leave(_TrainingLayers.apply(rows, passes, masks, *self._weights()))
        for (_, places), taps, bias, mix, mix_bias in zip(passes, *self._weights(), strict=True):
            hidden = _hidden(read := [rows[place] for place in places], taps, bias)
            rows = torch.addmm(mix_bias, hidden, mix).add_(read[0])
        return self.leave(rows)

    def extend(self, features: Tensor, state: State) -> Tensor:
        if self not in state:
            state[self] = list(zip(self.taps, self.taps.flip(1).flatten(1, 2), *self._weights()[1:], strict=True))
        rows = self.enter(features)
        for i, (taps, joined, bias, mix, mix_bias) in enumerate(state[self]):
            past, count = with_history(rows, 2 * 2**i, state, (self, i)), rows.shape[0]
            if (count, past.shape[0]) == (1, 2 * 2**i + 1):  # a step costs what its calls do, so it is one product
                hidden = torch.addmm(bias, past[:: 2**i].reshape(1, -1), joined).relu_()
            else:
                hidden = _hidden([past[_ending(end, 1, count)] for end in range(len(past), 0, -(2**i))[:3]], taps, bias)
            rows = torch.addmm(mix_bias, hidden, mix).add_(rows)
        return self.leave(rows)


class _Stages(PhaseModel):
    def __init__(self, settings: TeCNO, inputs: int, classes: int) -> None:
        super().__init__()
        self.loss_stride = settings.loss_stride
        self.stages = nn.ModuleList(_Stage(settings, classes if i else inputs, classes) for i in range(settings.stages))

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        if state is None:
            return self.logits_at(features, 0, 1)
        logits: list[Tensor] = []
        for stage in cast(list[_Stage], self.stages):
            logits.append(stage.extend(logits[-1].softmax(dim=1) if logits else features, state))
        return torch.stack(logits)

    def _but_last(self, features: Tensor) -> tuple[Tensor, Callable[[Tensor, int, int], Tensor]]:
        """The last stage's input, and `logits_at` from that. It reads every sample, so the other stages skip none."""
        wholes: list[Tensor] = []
        for stage in self.stages[:-1]:
            wholes.append(stage(features, 1, len(features)))
            features = wholes[-1].softmax(dim=1)

        def finish(rows: Tensor, first: int, step: int) -> Tensor:
            wanted = range(first, len(rows), step)
            last = self.stages[-1](rows[: wanted[-1] + 1], step, len(wanted))
            return torch.stack([*(whole[first : len(rows) : step] for whole in wholes), last])

        return features, finish

    def logits_at(self, features: Tensor, first: int, step: int) -> Tensor:
        rows, finish = self._but_last(features)
        return finish(rows, first, step)

    def with_earlier(self, features: Tensor, first: int, step: int) -> tuple[Tensor, Tensor]:
        rows, finish = self._but_last(features)
        return and_earlier(finish, rows, first, step)
