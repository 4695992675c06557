"""What the tests of phase models share."""

import numpy as np
import torch

from cholec.temporal.examples import Example
from cholec.temporal.network import Network

CPU = torch.device("cpu")


def network(**section):
    return Network.from_section(section, "test")


def cue_videos(seed, count, classes):
    """The phase shows for one sample in six, so a model without memory cannot pass 45%, or 60% with two classes."""
    labels = np.random.default_rng(seed).integers(classes, size=(count, 12)).repeat(6, axis=1)
    return [Example(np.eye(classes, dtype=np.float32)[row] * (np.arange(72) % 6 == 0)[:, None], row) for row in labels]
