"""How a training video is varied from step to step."""

import numpy as np
import torch
from torch import Tensor

from cholec.temporal.base import Training, dropout

_MASK_SPAN = 8  # samples


def picked_samples(labels: np.ndarray, stride: int, warp: float, rng: np.random.Generator) -> np.ndarray | slice:
    """Return the samples of a video that one training step reads, in order and from a random start.

    Args:
        labels: The video's (T,) phases.
        stride: One sample in so many is picked.
        warp: Each run of one phase plays up to exp(warp) times faster or slower. With 0, the result is a slice.
        rng: The source of the start and the speeds.
    """
    if not warp:
        start = int(rng.integers(min(stride, len(labels))))
        return slice(start, None, stride)
    run_of_sample = np.r_[0, (np.diff(labels) != 0).cumsum()]
    stretch_of_run = np.exp(rng.uniform(-warp, warp, run_of_sample[-1] + 1))
    sample_ends = stretch_of_run[run_of_sample].cumsum()  # on the warped clock
    duration = sample_ends[-1]
    times = np.arange(rng.uniform(0, min(stride, duration)), duration, stride)
    return np.searchsorted(sample_ends[:-1], times)


def disturbed(steps: Tensor, settings: Training, stride: int) -> Tensor:
    """Return a network's input with noise, dropout and blanked spans.

    Args:
        steps: The (T, D) input.
        settings: How much of each disturbance there is.
        stride: The samples that one step stands for, so that a blanked span keeps its length in time.
    """
    if settings.feature_noise:
        deviation = steps.std(correction=0) * settings.feature_noise
        steps = torch.addcmul(steps, torch.randn_like(steps), deviation)
    steps = dropout(steps, settings.feature_dropout)
    if settings.time_masking:
        span = max(1, _MASK_SPAN // stride)
        kept_spans = torch.rand(len(steps) // span + 2, 1, device=steps.device) >= settings.time_masking
        shift = int(torch.randint(span, ()))
        steps = steps * kept_spans.repeat_interleave(span, dim=0)[shift : shift + len(steps)]
    return steps
