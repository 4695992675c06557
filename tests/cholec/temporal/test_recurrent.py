import pytest
import torch

from tests.cholec.temporal.networks import network


@pytest.mark.parametrize("name", ["rnn", "gru", "lstm"])
@pytest.mark.parametrize("inputs", [6, 300])
@pytest.mark.parametrize("scale", [1, 20])  # the larger saturates the gates
def test_recurrent_gradients_equal_truncated_backpropagation(name, inputs, scale):
    torch.manual_seed(0)
    model = network(architecture=name, hidden=11, layers=2, sequence_length=7).build(inputs, 3)
    features, hidden, outputs = scale * torch.randn(30, inputs), None, []
    for window in features.split(7):
        output, hidden = model.cell(model.enter(window), hidden)
        hidden = tuple(part.detach() for part in hidden) if name == "lstm" else hidden.detach()
        outputs.append(model.leave(output))
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    expected = torch.autograd.grad(torch.cat(outputs).square().sum(), trained)
    ours = torch.autograd.grad(model(features).square().sum(), trained)
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-4)
