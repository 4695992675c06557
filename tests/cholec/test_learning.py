import numpy as np
import pytest
import torch

from cholec.learning import Optimization


def test_median_frequency_weights_are_inverse_to_class_counts():
    loss = Optimization(class_weights="median_frequency").phase_loss(np.array([0, 0, 0, 1, -1]), 3, torch.device("cpu"))
    assert loss.weight.tolist() == pytest.approx([2 / 3, 2, 0])
