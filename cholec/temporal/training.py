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

VERSION = 4  # raise it when the same settings would train another network
_SMOOTHING_CAP = 16.0
_AUTO_LOSS_STRIDE = 8
_FEWEST_LOSS_SAMPLES = 32  # of a video, below which `loss_stride` gives way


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


def _loss_stride(model: PhaseModel, reading: Reading, examples: Sequence[Example]) -> int:
    """In the network's steps. `auto` skips only where most samples repeat the one before."""
    if model.loss_stride != "auto":
        return model.loss_stride // reading.stride
    rows = max((example.features for example in examples), key=len)[:512]
    repeats = np.count_nonzero((rows[1:] == rows[:-1]).all(axis=1))
    return _AUTO_LOSS_STRIDE // reading.stride if repeats > len(rows) / 2 else 1


def _thinned(labels: np.ndarray, loss_stride: int) -> tuple[int, int]:
    """The first labelled step, and how far apart the steps that count may be."""
    labelled = labels != UNLABELLED
    most = min(loss_stride, int(labelled.sum()) // _FEWEST_LOSS_SAMPLES)
    return int(labelled.argmax()), 2 ** max(0, most.bit_length() - 1)


@torch.inference_mode()
def _score(
    model: PhaseModel, reading: Reading, validation: Sequence[Example], loss_stride: int, device: torch.device
) -> float | None:
    """Mean accuracy on one lane of each video: the one that holds its first label."""
    model.eval()
    scores = []
    for each in validation:
        lane = slice(int((each.labels != UNLABELLED).argmax()) % reading.stride, None, reading.stride)
        rows = reading.with_memory(reading.steps(as_tensor(each.features, device), lane))
        first, step = _thinned(labels := each.labels[lane], loss_stride)
        scores.append(accuracy(_finite(model.logits_at(rows, first, step)[-1]).argmax(axis=1), labels[first::step]))
    return float(np.mean(scores)) if scores else None


def _roughness(logits: Tensor, earlier: Tensor, labelled: Tensor) -> Tensor:
    """The squared change in log-probability from the sample before, summed over stages and labelled samples."""
    start = len(labelled) - earlier.shape[1]
    change = (logits[:, start:].log_softmax(dim=2) - earlier.log_softmax(dim=2)).square().clamp(max=_SMOOTHING_CAP)
    return (change.mean(dim=2) * labelled[start:]).sum()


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
    loss_stride = _loss_stride(model, reading, examples)
    curve: list[Epoch] = []
    for number in range(1, (stop_after or settings.epochs) + 1):
        model.train()
        total = torch.zeros((), device=device)
        for done, index in enumerate(torch.randperm(len(videos)).tolist()):
            features, truth = videos[index]
            picks = picked_samples(truth, reading.stride, settings.time_warp, rng)
            first, step = _thinned(truth := truth[picks], loss_stride)
            first += int(rng.integers(step))
            if not (count := int(np.count_nonzero(truth[first::step] != UNLABELLED))):
                continue
            settings.set_rate(optimizer, number - 1 + done / len(videos))
            steps = reading.steps(features, picks if isinstance(picks, slice) else as_tensor(picks, device))
            rows = disturbed(reading.with_memory(steps), settings, reading.stride)
            labels = as_tensor(truth[first::step], device)
            if settings.smoothing_loss:
                logits, earlier = model.with_earlier(rows, first, step)
            else:
                logits = model.logits_at(rows, first, step)  # (stages, T, K)
            loss = phase_loss(logits.flatten(0, 1), labels.repeat(len(logits)))
            if settings.smoothing_loss:
                loss = loss + settings.smoothing_loss * _roughness(logits, earlier, labels != UNLABELLED)
            loss = loss / (len(logits) * count)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
        mean_loss = require_finite(total.item() / len(videos), number)
        curve.append(
            Epoch(number=number, loss=mean_loss, score=_score(model, reading, validation, loss_stride, device))
        )
        if settings.kept(curve) is curve[-1]:
            weights = snapshot(model)
        if on_epoch:
            on_epoch(curve[-1])
    return Trained(weights, curve)
