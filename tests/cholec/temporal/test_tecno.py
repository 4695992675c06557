import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from tests.cholec.temporal.networks import network


@given(st.integers(1, 5), st.integers(1, 90))
def test_tecno_and_its_gradients_equal_left_padded_convolutions(layers, length):
    model = network(stages=1, layers=layers, channels=3, dropout=0).build(4, 3).double()
    (stage,) = model.stages
    rows = stage.enter(features := torch.randn(length, 4, dtype=torch.double))
    for i in range(layers):
        kernel, padded = stage.taps[i].flip(0).permute(2, 1, 0), functional.pad(rows.T, (2 * 2**i, 0))
        hidden = functional.conv1d(padded, kernel, stage.bias[i], dilation=2**i).relu().T
        rows = rows + hidden @ stage.mix[i] + stage.mix_bias[i]
    ours, plain = model(features)[0], stage.leave(rows)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), [*model.parameters()]) for out in (ours, plain))
    )


def test_dropout_acts_in_training_alone():
    model, features = network(stages=1, layers=3).build(4, 3), torch.randn(12, 4)
    assert not torch.allclose(model.train()(features), model(features))
    assert torch.equal(model.eval()(features), model(features))
