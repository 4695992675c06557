"""How a training video is varied from step to step."""

import numpy as np
import torch
from torch import Tensor

from cholec.temporal.base import Training, dropout_mask

_MASK_SPAN = 8  # samples


def picked_samples(labels: np.ndarray, stride: int, warp: float, rng: np.random.Generator) -> np.ndarray | slice:
    """One sample in `stride`, from a random start. With `warp`, each phase plays at a speed of its own."""
    if not warp:
        return slice(int(rng.integers(min(stride, len(labels)))), None, stride)
    run = np.r_[0, (np.diff(labels) != 0).cumsum()]
    clock = np.exp(rng.uniform(-warp, warp, run[-1] + 1))[run].cumsum()
    times = np.arange(rng.uniform(0, min(stride, clock[-1])), clock[-1], stride)
    return np.searchsorted(clock[:-1], times)


def disturbed(steps: Tensor, settings: Training, stride: int) -> Tensor:
    if settings.feature_noise:
        steps = torch.addcmul(steps, torch.randn_like(steps), steps.std(correction=0) * settings.feature_noise)
    if settings.feature_dropout:
        steps = steps * dropout_mask(steps.shape, settings.feature_dropout, steps.device)
    if settings.time_masking:
        span = max(1, _MASK_SPAN // stride)
        kept = torch.rand(len(steps) // span + 2, 1, device=steps.device) >= settings.time_masking
        shift = int(torch.randint(span, ()))
        steps = steps * kept.repeat_interleave(span, dim=0)[shift : shift + len(steps)]
    return steps
