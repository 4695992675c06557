"""Checking that a model can run online, before any time is spent on training it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from cholec.errors import InputError
from cholec.temporal.base import PhaseModel, State
from cholec.temporal.network import Network

_SAMPLES = 211
_CUTS = (1, 37, 158)  # no block of several samples ends at all of these
_CHUNKINGS = ((1, 1, 2, 13, 64, 130), (101, 1, 109))  # each adds up to _SAMPLES
_NEAR_ZERO = 1e-3
# As shares of the largest logit. Inputs of one shape are summed in one order, and those of other shapes may not be.
_SAME_SHAPE_TOLERANCE = 1e-4
_OTHER_SHAPE_TOLERANCE = 1e-3
_LIKELY_CAUSES = "Look for padding on the right, or a norm, pooling or attention over time."


class _Unfit(Exception):
    """The message continues a sentence that starts with the model's name."""


def check_causal(network: Network, inputs: int = 16, classes: int = 5, where: str = "phase_model") -> None:
    """Raise an InputError that names the cause, unless the network's model keeps the promises of `PhaseModel`.

    It must return (stages, T, K) logits, ignore later samples in evaluation and in training, and answer a stream as it
    answers the whole video. An untrained model is tried on the CPU, on 211 random samples, so a fault that shows only
    on longer videos is not found. The global random generators are left as they were.

    Args:
        network: The network whose model is built and tried.
        inputs: The width of the features.
        classes: The number of phases; 2 for a transition model.
        where: The key of the space with which the message starts.
    """
    try:
        with _seeded(), torch.no_grad():
            with _reporting("while it is built"):
                model = network.build(inputs, classes)
                _fill_zero_weights(model)
            probe = _Probe(model, torch.randn(_SAMPLES, network.reading.width(inputs)), classes)
            probe.check()
    except _Unfit as fault:
        raise InputError(f"{where}.architecture: '{network.name}' {fault}") from fault.__cause__


@contextmanager
def _seeded() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(0)
            np.random.seed(0)
            torch.default_generator.manual_seed(0)  # `torch.manual_seed` would also seed every GPU
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _reporting(situation: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a user's code may raise anything
        raise _Unfit(f"fails {situation}: {type(error).__name__}: {error}") from error


def _fill_zero_weights(model: nn.Module) -> None:
    """A path that starts with weights of zero, or nearly, would hide what it reads until training had opened it."""
    for parameter in model.parameters():
        if nn.parameter.is_lazy(parameter) or not parameter.is_floating_point() or not parameter.numel():
            continue
        if parameter.ndim < 2:
            filling = torch.empty_like(parameter).uniform_(0.25, 0.5)  # a scale may have to be positive
        else:
            filling = torch.empty_like(parameter).uniform_(-1, 1) / parameter[0].numel() ** 0.5
        parameter.copy_(torch.where(parameter.abs() < _NEAR_ZERO, filling, parameter))


def _agree(first: Tensor, second: Tensor, tolerance: float) -> bool:
    """NaN agrees with NaN: it is no sign of looking ahead, and training reports it."""
    largest = float(first.nan_to_num(0, 0, 0).abs().max())
    return first.shape == second.shape and torch.allclose(first, second, 0, tolerance * largest, equal_nan=True)


class _Probe:
    """One model and one random video."""

    def __init__(self, model: PhaseModel, features: Tensor, classes: int) -> None:
        self.model = model
        self.features = features
        self.classes = classes

    def check(self) -> None:
        self.model.eval()
        whole = self._logits(self.features)
        if not _agree(whole, self._logits(self.features), _SAME_SHAPE_TOLERANCE):
            raise _Unfit("answers the same video differently a second time. Keep what it remembers in `state`.")
        if self._reads_later_samples(whole):
            raise _Unfit(f"looks ahead: its answer for a sample changes with later samples. {_LIKELY_CAUSES}")
        if self._reads_the_length(whole):
            raise _Unfit("looks ahead: its answer for a sample changes with the length of the video.")
        if not self._streams_alike(whole):
            raise _Unfit(
                "gives other answers in chunks with `state` than on the whole video. It must keep in `state` all that "
                "it needs of earlier chunks; see `with_history`."
            )

        self.model.train()
        whole = self._logits(self.features)
        # A model with a random generator of its own, or weights that move at each call, cannot be compared.
        repeats = _agree(whole, self._logits(self.features), _SAME_SHAPE_TOLERANCE / 10)
        if repeats and self._reads_later_samples(whole):
            raise _Unfit(
                "looks ahead in training mode: its answer for a sample changes with later samples. A batch norm does "
                "that, since a batch is one video; use a layer norm over the channels."
            )

    def _logits(self, features: Tensor, state: State | None = None) -> Tensor:
        form = "a video" if state is None else "a stream's chunk"
        with _seeded(), _reporting(f"on {form} of shape {tuple(features.shape)}"):
            rows = features.clone()
            logits = self.model(rows) if state is None else self.model(rows, state)
        wanted = (len(features), self.classes)
        if not isinstance(logits, Tensor):
            got = f"a {type(logits).__name__}"
        elif logits.shape[1:] != wanted or not len(logits):
            got = f"the shape {tuple(logits.shape)}"
        elif not logits.is_floating_point():
            got = f"values of type {logits.dtype}"
        else:
            return logits
        raise _Unfit(f"returns {got} for {form}, where logits of shape (stages, {wanted[0]}, {wanted[1]}) are needed.")

    def _reads_later_samples(self, whole: Tensor) -> bool:
        for cut in _CUTS:
            changed = self.features.clone()
            changed[cut:] = 2 + 4 * torch.randn_like(changed[cut:])  # another mean and spread, which a norm would show
            if not _agree(whole[:, :cut], self._logits(changed)[:, :cut], _SAME_SHAPE_TOLERANCE):
                return True
        return False

    def _reads_the_length(self, whole: Tensor) -> bool:
        cut = _CUTS[1]
        return not _agree(whole[:, :cut], self._logits(self.features[:cut]), _OTHER_SHAPE_TOLERANCE)

    def _streams_alike(self, whole: Tensor) -> bool:
        for sizes in _CHUNKINGS:
            state: State = {}
            answers = [self._logits(chunk, state)[-1] for chunk in self.features.split(list(sizes))]
            if not _agree(whole[-1], torch.cat(answers), _OTHER_SHAPE_TOLERANCE):
                return False
        return True
