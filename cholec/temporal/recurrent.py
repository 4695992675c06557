"""RNN, GRU and LSTM over features. They differ only in their cell."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from cholec.settings import DropRate
from cholec.temporal.base import Architecture, PhaseModel, State, dropout_mask

_CUDNN_STEPS = 32_768  # it refuses a sequence of 65,536


class _Recurrent(Architecture):
    cell: ClassVar[type[nn.RNN | nn.GRU | nn.LSTM]]
    hidden: int = Field(64, ge=1, le=4096)
    layers: int = Field(1, ge=1, le=8)
    dropout: DropRate = 0
    sequence_length: int = Field(100, ge=1, le=_CUDNN_STEPS, description="The training window, in samples.")
    carry_state: bool = Field(True, description="Else each window starts from nothing, in training and inference.")

    def build(self, inputs: int, classes: int) -> PhaseModel:
        return _Model(self, inputs, classes)

    def history_start(self, sample: int) -> int:
        return 0 if self.carry_state else sample - sample % self.sequence_length


class RNN(_Recurrent):
    cell = nn.RNN


class GRU(_Recurrent):
    cell = nn.GRU


class LSTM(_Recurrent):
    cell = nn.LSTM


class _Model(PhaseModel):
    def __init__(self, settings: _Recurrent, inputs: int, classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.cell = settings.cell(inputs, settings.hidden, settings.layers)
        self.leave = nn.Linear(settings.hidden, classes)

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        if state is None and (self.training or not self.settings.carry_state):
            outputs = self._all_windows_at_once(features)
        else:
            outputs = self._in_order(features, {} if state is None else state)
        if self.training and self.settings.dropout:
            outputs = outputs * dropout_mask(outputs.shape, self.settings.dropout, outputs.device)
        return self.leave(outputs)[None]

    def _in_order(self, features: Tensor, state: State) -> Tensor:
        position, hidden = state.get(self, (0, None))
        length, outputs = self.settings.sequence_length, []
        while len(features):
            count = _CUDNN_STEPS if self.settings.carry_state else length - position
            output, hidden = self.cell(features[:count], hidden if position or self.settings.carry_state else None)
            outputs.append(output)
            features, position = features[count:], (position + len(output)) % length
        state[self] = position, hidden
        return torch.cat(outputs)

    def _all_windows_at_once(self, features: Tensor) -> Tensor:
        """Gradients stop at a window's start, so once the starting states are known the windows are one batch."""
        count, length = len(features), min(self.settings.sequence_length, len(features))
        windows = nn.functional.pad(features, (0, 0, 0, -count % length)).view(-1, length, features.shape[1])
        starts = self._starting_states(windows) if self.settings.carry_state and len(windows) > 1 else None
        return self.cell(windows.transpose(0, 1), starts)[0].transpose(0, 1).flatten(0, 1)[:count]

    @torch.no_grad()
    def _starting_states(self, windows: Tensor) -> Any:
        ends: list[Any] = [None]
        for window in windows[:-1]:
            ends.append(self.cell(window, ends[-1])[1])

        def stacked(parts: Any) -> Tensor:  # (layers, windows, hidden)
            return torch.stack([torch.zeros_like(parts[0]), *parts], dim=1)

        return tuple(map(stacked, zip(*ends[1:], strict=True))) if isinstance(self.cell, nn.LSTM) else stacked(ends[1:])
