import pytest
import torch

from cholec.temporal.base import dropout


def test_dropout_has_the_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    mask = dropout(torch.ones(1001, 333), 0.25)
    assert (mask == 0).float().mean() == pytest.approx(0.25, abs=0.005)
    assert mask.unique().tolist() == pytest.approx([0, 4 / 3])
