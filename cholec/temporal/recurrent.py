"""RNN, GRU and LSTM over features. They differ only in their cell."""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from cholec.settings import DropRate
from cholec.temporal.base import Architecture, PhaseModel, State, dropout_mask
from cholec.temporal.compiled_cells import CompiledLayer

_MOST_COMPILED = 2**18  # recurrent weights of a layer. More leave a core's cache, and batches of windows are faster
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
        self.enter: nn.Module = nn.Identity()
        self.leave = nn.Linear(settings.hidden, classes)
        input_weights = self.cell.get_parameter("weight_ih_l0")
        if inputs > 2 * (gates := len(input_weights)):
            # The same function. A cell would multiply wide features once for the windows' starting states, again
            # for their outputs, and a third time for a gradient that nothing uses.
            self.enter = nn.Linear(inputs, gates, bias=False)
            self.enter.weight = input_weights
            self.cell = settings.cell(gates, settings.hidden, settings.layers)
            nn.init.eye_(self.cell.get_parameter("weight_ih_l0").requires_grad_(False))

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        if state is None and (self.training or not self.settings.carry_state):
            return self._logits(self._all_windows_at_once(self.enter(features), None))
        return self._logits(self._in_order(self.enter(features), {} if state is None else state))

    def logits_at(self, features: Tensor, first: int, step: int) -> Tensor:
        start = first - first % self.settings.sequence_length
        if features.is_cpu and self.cell.get_parameter("weight_hh_l0").numel() <= _MOST_COMPILED:
            return self._logits(self._compiled(features, start)[first - start :: step])
        if not (self.training and start and self.settings.carry_state):
            return super().logits_at(features, first, step)
        state: State = {}
        with torch.no_grad():
            self._in_order(self.enter(features[:start]), state)
        outputs = self._all_windows_at_once(self.enter(features[start:]), state[self][1])
        return self._logits(outputs[first - start :: step])

    def _compiled(self, features: Tensor, start: int) -> Tensor:
        """The outputs from `start`, which begins a window."""
        settings, states = self.settings, np.zeros((self.settings.layers, 2, self.settings.hidden), np.float32)

        def through(rows: Tensor) -> Tensor:
            for layer, state in enumerate(states):
                names = (f"{name}_l{layer}" for name in ("weight_ih", "bias_ih", "weight_hh", "bias_hh"))
                weights, bias, *recurrent = map(self.cell.get_parameter, names)
                if not layer and isinstance(self.enter, nn.Linear):
                    weights = self.enter.get_parameter("weight")
                inputs = nn.functional.linear(rows, weights, bias)
                rows = CompiledLayer.apply(inputs, *recurrent, state, settings.sequence_length, settings.carry_state)
            return rows

        if start and settings.carry_state:
            with torch.no_grad():
                through(features[:start])
        return through(features[start:])

    def _logits(self, outputs: Tensor) -> Tensor:
        if self.training and self.settings.dropout:
            outputs = outputs * dropout_mask(outputs.shape, self.settings.dropout, outputs.device)
        return self.leave(outputs)[None]

    def _in_order(self, rows: Tensor, state: State) -> Tensor:
        position, hidden = state.get(self, (0, None))
        length, outputs = self.settings.sequence_length, []
        while len(rows):
            count = _CUDNN_STEPS if self.settings.carry_state else length - position
            output, hidden = self.cell(rows[:count], hidden if position or self.settings.carry_state else None)
            outputs.append(output)
            rows, position = rows[count:], (position + len(output)) % length
        state[self] = position, hidden
        return torch.cat(outputs)

    def _all_windows_at_once(self, rows: Tensor, hidden: Any) -> Tensor:
        """Gradients stop at a window's start, so once the starting states are known the windows are one batch."""
        count, length = len(rows), min(self.settings.sequence_length, len(rows))
        windows = nn.functional.pad(rows, (0, 0, 0, -count % length)).view(-1, length, rows.shape[1])
        starts = self._starting_states(windows, hidden) if self.settings.carry_state else None
        return self.cell(windows.transpose(0, 1), starts)[0].transpose(0, 1).flatten(0, 1)[:count]

    @torch.no_grad()
    def _starting_states(self, windows: Tensor, hidden: Any) -> Any:
        """(layers, windows, hidden), or for an LSTM two of those."""
        paired, nothing = isinstance(self.cell, nn.LSTM), windows.new_zeros(self.settings.layers, self.settings.hidden)
        starts: list[Any] = [hidden if hidden is not None else (nothing, nothing) if paired else nothing]
        for window in windows[:-1]:
            starts.append(self.cell(window, starts[-1])[1])
        return tuple(torch.stack(part, 1) for part in zip(*starts, strict=True)) if paired else torch.stack(starts, 1)
