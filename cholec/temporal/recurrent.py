"""RNN, GRU and LSTM over features. They differ only in their cell."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from cholec.settings import DropRate
from cholec.temporal.base import Architecture, PhaseModel, State, dropout

_CUDNN_STEPS = 32_768  # it refuses a sequence of 65,536
_Hidden = Tensor | tuple[Tensor, Tensor]  # an LSTM's has two parts


class _Recurrent(Architecture):
    cell: ClassVar[type[nn.RNN | nn.GRU | nn.LSTM]]
    hidden: int = Field(64, ge=1, le=4096)
    layers: int = Field(1, ge=1, le=8)
    dropout: DropRate = 0
    sequence_length: int = Field(100, ge=1, le=_CUDNN_STEPS, description="The training window, in samples.")
    carry_state: bool = Field(True, description="Else each window starts from nothing, in training and inference.")

    def build(self, inputs: int, classes: int) -> PhaseModel:
        """Return an untrained model for features of the width `inputs`, and so many `classes`."""
        return _Model(self, inputs, classes)

    def history_start(self, sample: int) -> int:
        """Return where a video may be cut without changing the outputs from `sample` on."""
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
        self.enter: nn.Module = nn.Identity()
        self.leave = nn.Linear(settings.hidden, classes)
        input_weights = self.cell.get_parameter("weight_ih_l0")
        gates = len(input_weights)
        if inputs > 2 * gates:
            # The input weights move in front of the cell, which gives the same function. Inside it, wide features
            # would be multiplied for the windows' starting states, again for their outputs, and a third time for a
            # gradient that nothing uses.
            self.enter = nn.Linear(inputs, gates, bias=False)
            self.enter.weight = input_weights
            self.cell = settings.cell(gates, settings.hidden, settings.layers)
            nn.init.eye_(self.cell.get_parameter("weight_ih_l0").requires_grad_(False))

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        rows = self.enter(features)
        if state is None and (self.training or not self.settings.carry_state):
            outputs = self._all_windows_at_once(rows)
        else:
            outputs = self._in_order(rows, {} if state is None else state)
        if self.training:
            outputs = dropout(outputs, self.settings.dropout)
        return self.leave(outputs)[None]

    def _in_order(self, rows: Tensor, state: State) -> Tensor:
        position, hidden = state.get(self, (0, None))  # the position is within the current window
        window, carry_state = self.settings.sequence_length, self.settings.carry_state
        outputs = []
        while len(rows):
            if position == 0 and not carry_state:
                hidden = None
            count = _CUDNN_STEPS if carry_state else window - position
            output, hidden = self.cell(rows[:count], hidden)
            outputs.append(output)
            rows = rows[count:]
            position = (position + len(output)) % window
        state[self] = position, hidden
        return torch.cat(outputs)

    def _all_windows_at_once(self, rows: Tensor) -> Tensor:
        """Gradients stop at a window's start, so once the starting states are known the windows are one batch."""
        count, width = rows.shape
        length = min(self.settings.sequence_length, count)
        padded = nn.functional.pad(rows, (0, 0, 0, -count % length))
        windows = padded.view(-1, length, width)
        starts = self._starting_states(windows) if self.settings.carry_state else None
        outputs, _ = self.cell(windows.transpose(0, 1), starts)  # (length, windows, hidden)
        return outputs.transpose(0, 1).flatten(0, 1)[:count]

    @torch.no_grad()
    def _starting_states(self, windows: Tensor) -> _Hidden:
        """Return the hidden state before each window, as (layers, windows, hidden)."""
        is_lstm = isinstance(self.cell, nn.LSTM)
        zeros = windows.new_zeros(self.settings.layers, self.settings.hidden)
        starts: list = [(zeros, zeros) if is_lstm else zeros]
        for window in windows[:-1]:
            _, hidden = self.cell(window, starts[-1])
            starts.append(hidden)
        if not is_lstm:
            return torch.stack(starts, dim=1)
        outputs, memories = zip(*starts, strict=True)
        return torch.stack(outputs, dim=1), torch.stack(memories, dim=1)
