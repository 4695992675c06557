"""The one trainer for all phase networks: one video a step."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cholec.data.procedure import UNLABELLED
from cholec.learning import Epoch, OnEpoch, PhaseLoss, Trained, require_finite, snapshot
from cholec.metrics.protocols import accuracy
from cholec.temporal.augmentation import disturbed, picked_samples
from cholec.temporal.base import PhaseModel
from cholec.temporal.examples import Example
from cholec.temporal.network import Network
from cholec.temporal.reading import Reading

VERSION = 5  # raise it when the same settings would train another network
_SMOOTHING_CAP = 16.0


def _as_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a read-only map; nothing writes to it
        return torch.from_numpy(array).to(device)


def _finite(logits: Tensor) -> np.ndarray:
    values = logits.cpu().numpy()
    if not np.isfinite(values).all():
        raise FloatingPointError("the network's output is NaN or infinite; try a lower learning rate")
    return values


@torch.inference_mode()
def infer(model: PhaseModel, features: np.ndarray) -> np.ndarray:
    """Return the (T, K) logits that a `model` from `Network.restore` gives for a whole video's (T, D) `features`."""
    device = next(model.parameters()).device
    model.eval()
    return _finite(model(_as_tensor(features, device).float())[-1])


@torch.inference_mode()
def _score(model: PhaseModel, reading: Reading, validation: Sequence[Example], device: torch.device) -> float | None:
    """Return the mean accuracy. With a stride, each video is scored on the subsequence that holds its first label."""
    model.eval()
    scores = []
    for video in validation:
        first_labelled = int((video.labels != UNLABELLED).argmax())
        picks = slice(first_labelled % reading.stride, None, reading.stride)
        steps = reading.steps(_as_tensor(video.features, device), picks)
        logits = _finite(model(reading.with_memory(steps))[-1])
        scores.append(accuracy(logits.argmax(axis=1), video.labels[picks]))
    return float(np.mean(scores)) if scores else None


def _roughness(logits: Tensor, labelled: Tensor) -> Tensor:
    """Return the squared change in log-probability from the sample before, summed over stages and labelled samples."""
    log_probabilities = logits.log_softmax(dim=2)
    change = log_probabilities[:, 1:] - log_probabilities[:, :-1].detach()
    per_sample = change.square().clamp(max=_SMOOTHING_CAP).mean(dim=2)
    return (per_sample * labelled[1:]).sum()


def _summed_loss(logits: Tensor, labels: Tensor, phase_loss: PhaseLoss, smoothing: float) -> Tensor:
    """Return the loss of (stages, T, K) logits, summed over labelled samples and averaged over stages."""
    stages = len(logits)
    loss = phase_loss(logits.flatten(0, 1), labels.repeat(stages))
    if smoothing:
        loss = loss + smoothing * _roughness(logits, labels != UNLABELLED)
    return loss / stages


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
    """Train a phase network, and return its learning curve and the weights of the epoch that `keep_epoch` names.

    Args:
        network: What is trained, and how.
        examples: The training videos.
        validation: The videos that score each epoch. Without any, the last epoch is kept.
        classes: The number of phases.
        seed: Fixes the starting weights, the order of the videos and their augmentation.
        device: Where it trains. All training features are put there.
        base: The trained weights of `network.frozen_base()`, if it has one.
        stop_after: Ends the schedule after this epoch, for a refit.
        on_epoch: Called after each epoch. It may raise to stop the training.
    """
    settings, reading = network.training, network.reading
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    model = network.build(examples[0].features.shape[1], classes).to(device)
    if base is not None:
        model.get_submodule("base").load_state_dict(base)
    optimizer = settings.build_optimizer([(model.parameters(), 1.0)])
    all_labels = np.concatenate([video.labels for video in examples])
    phase_loss = settings.phase_loss(all_labels, classes, device)
    features = [_as_tensor(video.features, device) for video in examples]

    def run_epoch(number: int) -> float:
        model.train()
        total = torch.zeros((), device=device)
        for done, index in enumerate(torch.randperm(len(examples)).tolist()):
            picks = picked_samples(examples[index].labels, reading.stride, settings.time_warp, rng)
            labels = examples[index].labels[picks]
            labelled_count = int(np.count_nonzero(labels != UNLABELLED))
            if not labelled_count:
                continue
            steps = reading.steps(features[index], picks if isinstance(picks, slice) else _as_tensor(picks, device))
            logits = model(disturbed(reading.with_memory(steps), settings, reading.stride))
            loss = _summed_loss(logits, _as_tensor(labels, device), phase_loss, settings.smoothing_loss)
            loss = loss / labelled_count
            settings.set_rate(optimizer, number - 1 + done / len(examples))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
        return require_finite(total.item() / len(examples), number)

    curve: list[Epoch] = []
    for number in range(1, (stop_after or settings.epochs) + 1):
        loss = run_epoch(number)
        epoch = Epoch(number=number, loss=loss, score=_score(model, reading, validation, device))
        curve.append(epoch)
        if settings.kept(curve) is epoch:
            weights = snapshot(model)
        if on_epoch:
            on_epoch(epoch)
    return Trained(weights, curve)
