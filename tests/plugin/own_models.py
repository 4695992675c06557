"""Architectures from a user's own module. Tests also use them to make a trial wait, fail or die."""

import ctypes
import os
import resource
import time
from pathlib import Path

import torch
from torch import nn

from cholec.temporal.base import Architecture, PhaseModel


class _Linear(PhaseModel):
    def __init__(self, inputs, classes):
        super().__init__()
        self.layer = nn.Linear(inputs, classes)

    def forward(self, features, state=None):
        return self.layer(features)[None]


class Linear(Architecture):
    fault: str = "none"
    folder: str = ""
    crowd: int = 0
    pause: float = 0  # seconds

    def build(self, inputs, classes):
        model = _Linear(inputs, classes)
        if not torch.is_grad_enabled():  # planning is checking it; faults wait for training
            return model
        time.sleep(self.pause)
        if self.crowd:  # wait until so many workers are here at once
            Path(self.folder, str(os.getpid())).write_text(os.environ["CUDA_VISIBLE_DEVICES"])
            deadline = time.monotonic() + 200
            while len(os.listdir(self.folder)) < self.crowd:  # noqa: PTH208
                assert time.monotonic() < deadline, "the other trials never came"
                time.sleep(0.2)
        if self.fault == "memory":
            raise torch.OutOfMemoryError("CUDA out of memory")
        if self.fault == "die once" and not Path(self.folder, "died").exists():
            Path(self.folder, "died").touch()
            os._exit(1)
        if self.fault == "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        if self.fault == "nan":
            nn.init.constant_(model.layer.weight, float("nan"))
        return model
