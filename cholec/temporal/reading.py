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
    """What a network is given in place of the bare features. A step is one row of its input."""

    stride: int = Field(1, ge=1, le=64, description="The network steps this many samples at a time.")
    memory: Literal["none", "totals", "peaks", "both"] = Field(
        "none", description="Adds the elapsed time, and each feature's running total or maximum."
    )

    def width(self, inputs: int) -> int:
        """Return the width of a step, for features that are `inputs` wide."""
        step = inputs if self.stride == 1 else 2 * inputs
        memory = {"none": 0, "totals": inputs + 1, "peaks": inputs + 1, "both": 2 * inputs + 1}
        return step + memory[self.memory]

    def steps(self, features: Tensor, picks: Tensor | slice) -> Tensor:
        """Return the rows `picks` of (T, D) `features`.

        With a stride, each is joined by the mean of the stride that it ends, so that no sample goes unseen.
        """
        if self.stride == 1:
            return features[picks].float()
        features = features.float()
        ends = torch.arange(len(features), device=features.device)[picks]
        spans = (ends[:, None] - torch.arange(self.stride, device=features.device)).clamp_(min=0)
        means = functional.embedding_bag(spans, features, mode="sum").div_(self.stride)
        return torch.cat([features[picks], means], dim=1)

    def with_memory(self, steps: Tensor, state: State | None = None) -> Tensor:
        """Return `steps` joined by the memory of all steps so far, which in a stream continues from `state`."""
        if self.memory == "none":
            return steps
        if state is None:
            state = {}
        means = steps if self.stride == 1 else steps.chunk(2, dim=1)[1]
        parts = [steps]
        if self.memory in ("totals", "both"):
            totals = means.cumsum(dim=0) + state.get("totals", 0)
            state["totals"] = totals[-1]
            parts.append(totals.mul(self.stride / _TOTAL_SCALE).asinh_().div_(2))
        if self.memory in ("peaks", "both"):
            peaks = torch.maximum(means.cummax(dim=0).values, state.get("peaks", means[0]))
            state["peaks"] = peaks[-1]
            parts.append(peaks)
        earlier_steps = state.get("steps", 0)
        state["steps"] = earlier_steps + len(steps)
        elapsed = torch.arange(1, len(steps) + 1, device=steps.device) + earlier_steps
        parts.append((elapsed[:, None] * (self.stride / _ELAPSED_SCALE)).log1p_())
        return torch.cat(parts, dim=1)


class Reader(PhaseModel):
    """A trained model behind its `Reading`, which answers for every sample without delay.

    With a stride of n, the video is n interleaved subsequences, one for each starting offset. The model reads each
    of them as a video of its own.
    """

    def __init__(self, reading: Reading, model: PhaseModel) -> None:
        super().__init__()
        self.reading = reading
        self.model = model

    def forward(self, features: Tensor, state: State | None = None) -> Tensor:
        """Return the logits of every sample of `features`, with `state` as for `PhaseModel.forward`."""
        stride = self.reading.stride
        if stride == 1:
            return self._read(features, state, subsequence=0)
        known = with_history(features, stride - 1, state, self)
        first_new = len(known) - len(features)
        earlier_samples = 0
        if state is not None:
            earlier_samples = state.get((self, "samples"), 0)
            state[self, "samples"] = earlier_samples + len(features)

        answers = []
        for offset in range(min(stride, len(features))):
            steps = self.reading.steps(known, slice(first_new + offset, None, stride))
            answers.append(self._read(steps, state, subsequence=(earlier_samples + offset) % stride))
        stages, _, classes = answers[0].shape
        logits = answers[0].new_empty(stages, len(features), classes)
        for offset, answer in enumerate(answers):
            logits[:, offset::stride] = answer
        return logits

    def _read(self, steps: Tensor, state: State | None, subsequence: int) -> Tensor:
        if state is not None:
            state = state.setdefault((self, subsequence), {})
        return self.model(self.reading.with_memory(steps, state), state)
