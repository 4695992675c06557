"""The one trainer for all phase networks: one video a step."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cholec.data.procedure import UNLABELLED
from cholec.learning import Epoch, OnEpoch, Trained, best_epoch, require_finite, snapshot
from cholec.metrics.protocols import accuracy
from cholec.temporal.base import PhaseModel, Training, dropout_mask
from cholec.temporal.examples import Example
from cholec.temporal.network import Network

VERSION = 1  # raise it when the same settings would train another network
_MASK_SPAN = 8  # samples
_SMOOTHING_CAP = 16.0


def as_tensor(features: np.ndarray, device: torch.device) -> Tensor:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a read-only map; nothing writes to it
        return torch.from_numpy(features).to(device)


@torch.inference_mode()
def infer(model: PhaseModel, features: np.ndarray) -> np.ndarray:
    """A whole video's (T, K) logits."""
    logits = model.eval()(as_tensor(features, next(model.parameters()).device).float())[-1].cpu().numpy()
    if not np.isfinite(logits).all():
        raise FloatingPointError("the network's output is NaN or infinite; try a lower learning rate")
    return logits


def _augment(features: Tensor, settings: Training) -> Tensor:
    if settings.feature_noise:
        features = torch.addcmul(features, torch.randn_like(features), features.std() * settings.feature_noise)
    if settings.feature_dropout:
        features = features * dropout_mask(features.shape, settings.feature_dropout, features.device)
    if settings.time_masking:
        spans = torch.rand(len(features) // _MASK_SPAN + 2, 1, device=features.device) >= settings.time_masking
        shift = int(torch.randint(_MASK_SPAN, ()))
        features = features * spans.repeat_interleave(_MASK_SPAN, dim=0)[shift : shift + len(features)]
    return features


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
    """Keep the epoch with the best validation accuracy, or the last where there is nothing to validate on.

    `base` holds the weights of `network.frozen_base()`. `stop_after` ends the schedule early, for a refit.
    """
    settings = network.training
    torch.manual_seed(seed)
    model = network.build(examples[0].features.shape[1], classes).to(device)
    if base is not None:
        model.get_submodule("base").load_state_dict(base)
    optimizer = settings.build_optimizer([(model.parameters(), 1.0)])
    phase_loss = settings.phase_loss(np.concatenate([example.labels for example in examples]), classes, device)
    videos = [(as_tensor(each.features, device), as_tensor(each.labels, device)) for each in examples]
    curve: list[Epoch] = []
    for number in range(1, (stop_after or settings.epochs) + 1):
        model.train()
        total = torch.zeros((), device=device)
        for step, index in enumerate(torch.randperm(len(videos)).tolist()):
            features, labels = videos[index]
            settings.set_rate(optimizer, number - 1 + step / len(videos))
            logits = model(_augment(features.float(), settings))  # (stages, T, K)
            labelled = labels != UNLABELLED
            loss = phase_loss(logits.transpose(1, 2), labels.expand(len(logits), -1))
            if settings.smoothing_loss:
                loss = loss + settings.smoothing_loss * _roughness(logits, labelled)
            loss = loss / (len(logits) * labelled.sum())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
        mean_loss = require_finite(total.item() / len(videos), number)
        scores = [accuracy(infer(model, each.features).argmax(axis=1), each.labels) for each in validation]
        curve.append(Epoch(number=number, loss=mean_loss, score=float(np.mean(scores)) if scores else None))
        if best_epoch(curve) is curve[-1]:
            weights = snapshot(model)
        if on_epoch:
            on_epoch(curve[-1])
    return Trained(weights, curve)
