import random
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from cholec.errors import InputError
from cholec.temporal.base import Architecture, PhaseModel, Training
from cholec.temporal.causality import check_causal
from cholec.temporal.network import Network


class Model(PhaseModel):
    """A linear layer, whose (T, K) output a test's function turns into the answer."""

    def __init__(self, inputs, classes, finish):
        super().__init__()
        self.layer, self.finish = nn.Linear(inputs, classes), finish
        self.norm = nn.BatchNorm1d(classes)
        self.spectral = nn.utils.parametrizations.spectral_norm(nn.Linear(classes, classes))
        self.gate = nn.Parameter(torch.zeros(()))
        self.layer_scale = nn.Parameter(torch.full((classes,), 1e-6))
        self.centred = nn.Conv1d(classes, classes, 3, padding=1)
        nn.init.dirac_(self.centred.weight)
        self.total = 0

    def forward(self, features, state=None):
        return self.finish(self, self.layer(features), state)


def check(finish):
    class Plugin(Architecture):
        def build(self, inputs, classes):
            return Model(inputs, classes, finish)

    check_causal(Network(architecture=Plugin(), training=Training()))


def later(rows, by=1):
    return functional.pad(rows, (0, 0, 0, by))[by:]


def block_means(rows):
    return torch.cat([block.mean(dim=0).expand_as(block) for block in rows.split(2)])


def total_on_the_module(model, rows, state):
    totals = rows.cumsum(dim=0) + model.total
    model.total = totals[-1]
    return totals[None]


def total_in_the_state(model, rows, state):
    state = {} if state is None else state
    totals = rows.cumsum(dim=0) + state.get(model, 0)
    state[model] = totals[-1]
    return totals[None]


AHEAD = "looks ahead: its answer for a sample changes with later samples"
FAULTS = {
    "one sample ahead": (lambda m, rows, s: (rows + 0.01 * later(rows))[None], AHEAD),
    "far ahead": (lambda m, rows, s: (rows + later(rows, 200))[None], AHEAD),
    "a norm over time": (lambda m, rows, s: (rows - rows.mean(dim=0))[None], AHEAD),
    "pooling over time": (lambda m, rows, s: (rows + rows.amax(dim=0).detach())[None], AHEAD),
    "pooling in blocks": (lambda m, rows, s: block_means(rows)[None], AHEAD),
    "an earlier stage": (lambda m, rows, s: torch.stack([later(rows), rows]), AHEAD),
    "behind a zero gate": (lambda m, rows, s: (rows + m.gate * later(rows))[None], AHEAD),
    "behind a layer scale": (lambda m, rows, s: (rows + m.layer_scale * later(rows))[None], AHEAD),
    "behind zero taps": (lambda m, rows, s: m.centred(rows.T).T[None], AHEAD),
    "progress": (lambda m, rows, s: (rows + torch.linspace(0, 1, len(rows))[:, None])[None], "the length of the video"),
    "a batch norm": (lambda m, rows, s: m.norm(rows)[None], "looks ahead in training mode"),
    "ignoring the state": (lambda m, rows, s: rows.cumsum(dim=0)[None], "other answers in chunks"),
    "state on the module": (total_on_the_module, "the same video differently"),
    "no stages": (lambda m, rows, s: rows, r"returns the shape \(211, 5\).*\(stages, 211, 5\)"),
    "channels first": (lambda m, rows, s: rows.T[None], r"returns the shape \(1, 5, 211\)"),
    "a list": (lambda m, rows, s: [rows], "returns a list"),
    "an error": (lambda m, rows, s: rows[None] + 0 * rows[1], r"fails on a stream's chunk .* IndexError"),
}
SOUND = {
    "a running total": total_in_the_state,
    "a zero gate": lambda m, rows, s: (rows + m.gate * rows.square())[None],
    "dropout": lambda m, rows, s: functional.dropout(rows, 0.5, m.training)[None],
    "skipping at random": lambda m, rows, s: (rows * (random.random() + np.random.rand() if m.training else 1))[None],
    "weights that move": lambda m, rows, s: m.spectral(rows)[None],
    "changing in place": lambda m, rows, s: rows.relu_()[None],
    "not finite, which training reports": lambda m, rows, s: rows[None] * torch.nan,
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(name):
    finish, cause = FAULTS[name]
    with pytest.raises(InputError, match=rf"^phase_model\.architecture: '.*:Plugin' .*{cause}"):
        check(finish)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_passes(name):
    check(SOUND[name])


def test_the_documented_plug_in_passes():
    page = (Path(__file__).parents[3] / "docs" / "python.md").read_text()
    (code,) = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "(Architecture)" in block]
    names = {"__name__": "example"}
    exec(code, names)
    for window in (1, 5, 300):
        check_causal(Network(architecture=names["Smoothed"](window=window), training=Training()))


def test_the_global_generators_are_left_alone():
    def draws(between):
        random.seed(1)
        np.random.seed(1)
        torch.manual_seed(1)
        between()
        return random.random(), np.random.rand(), torch.rand(()).item()

    assert draws(lambda: check(SOUND["skipping at random"])) == draws(lambda: None)
