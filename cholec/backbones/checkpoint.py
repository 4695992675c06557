"""A backbone's training state after an epoch, in one safetensors file."""

import json
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from cholec.files.writing import atomic
from cholec.learning import Epoch, snapshot, under


@dataclass
class TrainingState:
    """All that a training needs to go on after its last finished epoch."""

    model: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    curve: list[Epoch] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)  # the weights of the best epoch so far

    def save(self, path: Path) -> None:
        """Write the checkpoint `path`, replacing the last one only once it is whole."""
        tensors = {f"model.{name}": tensor for name, tensor in snapshot(self.model).items()}
        tensors |= {f"best.{name}": tensor for name, tensor in self.best.items()}
        for index, slots in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{slot}": value.contiguous().cpu() for slot, value in slots.items()}
        notes = {"curve": [epoch.model_dump() for epoch in self.curve], "scaler": self.scaler.state_dict()}
        with atomic(path) as draft:
            draft.write_bytes(save(tensors, {"notes": json.dumps(notes)}))

    def restore(self, path: Path) -> None:
        """Take over the state saved at `path`. Without a readable file there, training starts from the beginning."""
        try:
            tensors = load_file(path)
            with safe_open(path, "pt") as file:
                notes = json.loads(file.metadata()["notes"])
        except (FileNotFoundError, SafetensorError):
            return
        self.model.load_state_dict(under("model.", tensors))
        parameters = chain.from_iterable(group["params"] for group in self.optimizer.param_groups)
        for index, parameter in enumerate(parameters):
            for slot, value in under(f"optimizer.{index}.", tensors).items():
                # Fused optimisers need their moments in the parameter's own memory layout.
                like = torch.empty_like(parameter if value.ndim else value, device=parameter.device)
                self.optimizer.state[parameter][slot] = like.copy_(value)
        self.scaler.load_state_dict(notes["scaler"])
        self.curve = [Epoch.model_validate(epoch) for epoch in notes["curve"]]
        self.best = {name: tensor.clone() for name, tensor in under("best.", tensors).items()}
