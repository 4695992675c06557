"""TeCNO: stages of dilated causal convolutions, each refining the last (Czempiel et al., 2020)."""

import torch
from pydantic import Field
from torch import Tensor, nn

from cholec.settings import DropRate
from cholec.temporal.base import Architecture, PhaseModel, State, dropout, with_padded_history


class TeCNO(Architecture):
    stages: int = Field(2, ge=1, le=8)
    layers: int = Field(8, ge=1, le=14)
    channels: int = Field(32, ge=1, le=1024)
    dropout: DropRate = 0.5

    def build(self, inputs: int, classes: int) -> PhaseModel:
        """Return an untrained model for features of the width `inputs`, and so many `classes`."""
        return _Model(self, inputs, classes)

    def history_start(self, sample: int) -> int:
        """Return where a video may be cut without changing the outputs from `sample` on."""
        reach_of_a_stage = 2 ** (self.layers + 1) - 2
        return max(0, sample - self.stages * reach_of_a_stage)


def _uniform(shape: tuple[int, ...], fan_in: int) -> nn.Parameter:
    """Return weights drawn as those of `nn.Conv1d` are."""
    bound = fan_in**-0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class _Stage(nn.Module):
    """Residual layers, each a convolution of three taps, a ReLU and a 1x1 convolution. The dilation doubles each time.

    The convolutions are written as matrix products, since cuDNN would plan anew for every length of video.
    """

    def __init__(self, settings: TeCNO, inputs: int, classes: int) -> None:
        super().__init__()
        layers, channels = settings.layers, settings.channels
        self.dropout = settings.dropout
        self.enter = nn.Linear(inputs, channels)
        self.leave = nn.Linear(channels, classes)
        self.taps = _uniform((layers, 3, channels, channels), fan_in=3 * channels)  # tap k reads k dilations back
        self.bias = _uniform((layers, channels), fan_in=3 * channels)
        self.mix = _uniform((layers, channels, channels), fan_in=channels)
        self.mix_bias = _uniform((layers, channels), fan_in=channels)

    def forward(self, features: Tensor, state: State | None) -> Tensor:  # (T, D) to (T, K)
        rows = self.enter(features)  # (T, C)
        layers = zip(self.taps.flatten(1, 2), self.bias, self.mix, self.mix_bias, strict=True)
        for layer, (taps, bias, mix, mix_bias) in enumerate(layers):
            dilation = 2**layer
            padded = with_padded_history(rows, 2 * dilation, state, (self, layer))
            tapped = torch.cat([rows, padded[dilation:-dilation], padded[: -2 * dilation]], dim=1)  # (T, 3C)
            hidden = torch.addmm(bias, tapped, taps).relu()
            change = torch.addmm(mix_bias, hidden, mix)
            if self.training:
                change = dropout(change, self.dropout)
            rows = rows + change
        return self.leave(rows)


class _Model(PhaseModel):
    def __init__(self, settings: TeCNO, inputs: int, classes: int) -> None:
        super().__init__()
        widths = [inputs] + [classes] * (settings.stages - 1)
        self.stages = nn.ModuleList(_Stage(settings, width, classes) for width in widths)

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        first, *refining = self.stages
        logits = [first(features, state)]
        for stage in refining:
            logits.append(stage(logits[-1].softmax(dim=1), state))
        return torch.stack(logits)
