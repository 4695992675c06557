"""The one trainer for all phase networks: one video a step."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cholec.data.procedure import UNLABELLED
from cholec.learning import Epoch, OnEpoch, Trained, require_finite, snapshot
from cholec.metrics.protocols import accuracy
from cholec.temporal.augmentation import disturbed, picked_samples
from cholec.temporal.base import PhaseModel
from cholec.temporal.examples import Example
from cholec.temporal.network import Network
from cholec.temporal.reading import Reading

VERSION = 2  # raise it when the same settings would train another network
_SMOOTHING_CAP = 16.0


def as_tensor(features: np.ndarray, device: torch.device) -> Tensor:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a read-only map; nothing writes to it
        return torch.from_numpy(features).to(device)


def _finite(logits: Tensor) -> np.ndarray:
    if not np.isfinite(values := logits.cpu().numpy()).all():
        raise FloatingPointError("the network's output is NaN or infinite; try a lower learning rate")
    return values


@torch.inference_mode()
def infer(model: PhaseModel, features: np.ndarray) -> np.ndarray:
    """A whole video's (T, K) logits, from a restored network."""
    return _finite(model.eval()(as_tensor(features, next(model.parameters()).device).float())[-1])


def _first_needed(labels: np.ndarray) -> int:
    """The first labelled step or, for the smoothing loss, the one before."""
    return max(0, int((labels != UNLABELLED).argmax()) - 1)


@torch.inference_mode()
def _score(model: PhaseModel, reading: Reading, validation: Sequence[Example], device: torch.device) -> float | None:
    """Mean accuracy on one lane of each video: the one that holds its first label."""
    model.eval()
    scores = []
    for each in validation:
        lane = slice(int((each.labels != UNLABELLED).argmax()) % reading.stride, None, reading.stride)
        rows = reading.with_memory(reading.steps(as_tensor(each.features, device).float(), lane))
        first = _first_needed(labels := each.labels[lane])
        scores.append(accuracy(_finite(model.logits_from(rows, first)[-1]).argmax(axis=1), labels[first:]))
    return float(np.mean(scores)) if scores else None


def _roughness(logits: Tensor, labelled: Tensor) -> Tensor:
    """The squared change in log-probability from the sample before, summed over stages and labelled samples."""
    log_probabilities = logits.log_softmax(dim=2)
    change = (log_probabilities[:, 1:] - log_probabilities[:, :-1].detach()).square().clamp(max=_SMOOTHING_CAP)
    return (change.mean(dim=2) * labelled[1:]).sum()


def train(
    network: Network,
    examples: Sequence[Example],
    validation: Sequence[Example],
    *,
    classes: int,
    seed: int,
    device: torch.device,
    base: dict[str, Tensor] | None = None,
    stop_after: int | None = None,
    on_epoch: OnEpoch | None = None,
) -> Trained:
    """Keep the epoch that `keep_epoch` names, or the last where there is nothing to validate on.

    `base` holds the weights of `network.frozen_base()`. `stop_after` ends the schedule early, for a refit.
    """
    settings, reading, rng = network.training, network.reading, np.random.default_rng(seed)
    torch.manual_seed(seed)
    model = network.build(examples[0].features.shape[1], classes).to(device)
    if base is not None:
        model.get_submodule("base").load_state_dict(base)
    optimizer = settings.build_optimizer([(model.parameters(), 1.0)])
    phase_loss = settings.phase_loss(np.concatenate([example.labels for example in examples]), classes, device)
    videos = [(as_tensor(each.features, device), each.labels) for each in examples]
    curve: list[Epoch] = []
    for number in range(1, (stop_after or settings.epochs) + 1):
        model.train()
        total = torch.zeros((), device=device)
        for step, index in enumerate(torch.randperm(len(videos)).tolist()):
            features, truth = videos[index]
            picks = picked_samples(truth, reading.stride, settings.time_warp, rng)
            if not (count := int(np.count_nonzero((truth := truth[picks]) != UNLABELLED))):
                continue
            settings.set_rate(optimizer, number - 1 + step / len(videos))
            steps = reading.steps(features.float(), picks if isinstance(picks, slice) else as_tensor(picks, device))
            rows, first = disturbed(reading.with_memory(steps), settings, reading.stride), _first_needed(truth)
            logits, labels = model.logits_from(rows, first), as_tensor(truth[first:], device)  # (stages, T, K), (T,)
            loss = phase_loss(logits.transpose(1, 2), labels.expand(len(logits), -1))
            if settings.smoothing_loss:
                loss = loss + settings.smoothing_loss * _roughness(logits, labels != UNLABELLED)
            loss = loss / (len(logits) * count)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
        mean_loss = require_finite(total.item() / len(videos), number)
        curve.append(Epoch(number=number, loss=mean_loss, score=_score(model, reading, validation, device)))
        if settings.kept(curve) is curve[-1]:
            weights = snapshot(model)
        if on_epoch:
            on_epoch(curve[-1])
    return Trained(weights, curve)
