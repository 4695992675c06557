import pytest
import torch

from cholec.temporal.reading import Reading


def test_a_step_holds_its_sample_the_recent_mean_and_the_memory_of_those():
    reading, features = Reading(stride=2, memory="both"), torch.tensor([[2.0], [4], [0], [0], [8], [2]])
    sample, mean, total, peak, elapsed = reading.with_memory(reading.steps(features, slice(1, None, 2))).T
    assert (sample.tolist(), mean.tolist(), peak.tolist()) == ([4, 0, 2], [3, 0, 5], [3, 3, 5])
    assert (20 * (2 * total).sinh()).tolist() == pytest.approx([6, 6, 16])
    assert (600 * elapsed.expm1()).tolist() == pytest.approx([2, 4, 6])
