"""How any architecture reads a video: every sample or every few, with or without a memory of all that came before."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from cholec.settings import Settings
from cholec.temporal.base import PhaseModel, State, with_history

# In samples. Totals and time count in proportion below these, and by their logarithm above.
_TOTAL_SCALE = 20
_ELAPSED_SCALE = 600


class Reading(Settings):
    stride: int = Field(1, ge=1, le=64, description="The network steps this many samples at a time.")
    memory: Literal["none", "totals", "peaks", "both"] = Field(
        "none", description="Adds the elapsed time, and each feature's running total or maximum."
    )

    def width(self, inputs: int) -> int:
        kept = {"none": 0, "totals": 1, "peaks": 1, "both": 2}[self.memory]
        return inputs * (1 + (self.stride > 1) + kept) + (kept > 0)

    def steps(self, features: Tensor, picks: Tensor | slice) -> Tensor:
        """The picked samples, each followed by the mean of the stride that it ends, so that none goes unseen."""
        if self.stride == 1:
            return features[picks].float()
        features = features.float()
        ends = torch.arange(len(features), device=features.device)[picks]
        spans = (ends[:, None] - torch.arange(self.stride, device=features.device)).clamp_(min=0)
        means = functional.embedding_bag(spans, features, mode="sum").div_(self.stride)
        return torch.cat([features[picks], means], dim=1)

    def with_memory(self, steps: Tensor, state: State | None = None) -> Tensor:
        if self.memory == "none":
            return steps
        state = {} if state is None else state
        means, parts = steps if self.stride == 1 else steps.chunk(2, dim=1)[1], [steps]
        if self.memory != "peaks":
            totals = means.cumsum(dim=0) + state.get("totals", 0)
            parts.append(totals.mul(self.stride / _TOTAL_SCALE).asinh_().div_(2))
            state["totals"] = totals[-1]
        if self.memory != "totals":
            parts.append(peaks := torch.maximum(means.cummax(dim=0).values, state.get("peaks", means[0])))
            state["peaks"] = peaks[-1]
        elapsed = torch.arange(1, len(steps) + 1, device=steps.device) + state.get("steps", 0)
        state["steps"] = state.get("steps", 0) + len(steps)
        return torch.cat([*parts, (elapsed[:, None] * (self.stride / _ELAPSED_SCALE)).log1p_()], dim=1)


class Reader(PhaseModel):
    """Answers for every sample without delay: the video is dealt into `stride` lanes, and the model reads each."""

    def __init__(self, reading: Reading, model: PhaseModel) -> None:
        super().__init__()
        self.reading, self.model = reading, model

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        reading, stride = self.reading, self.reading.stride
        if stride == 1:
            own = None if state is None else state.setdefault(self, {})
            return self.model(reading.with_memory(features, own), own)
        past, seen, lanes = with_history(features, stride - 1, state, self), 0, []
        if state is not None:
            seen = state.get((self, "seen"), 0)
            state[self, "seen"] = seen + len(features)
        for offset in range(min(stride, len(features))):
            own = None if state is None else state.setdefault((self, (seen + offset) % stride), {})
            steps = reading.steps(past, slice(len(past) - len(features) + offset, None, stride))
            lanes.append(self.model(reading.with_memory(steps, own), own))
        logits = lanes[0].new_empty(len(lanes[0]), len(features), lanes[0].shape[2])
        for offset, lane in enumerate(lanes):
            logits[:, offset::stride] = lane
        return logits
