import pytest
import torch
from torch.nn import functional

from tests.cholec.temporal.networks import network


@pytest.mark.parametrize("scale", [1, 300])
def test_trans_svnet_and_its_gradients_equal_plain_multi_head_attention(scale):
    torch.manual_seed(0)
    model = network(architecture="trans_svnet").build(6, 7).double()
    features = scale * torch.randn(70, 6, dtype=torch.double)

    def block(part, queries, tokens):
        q, k, v = (
            f(x).unflatten(1, (8, 32)).transpose(0, 1)
            for f, x in ((part.query, queries), (part.key, tokens), (part.value, tokens))
        )
        attended = ((q @ k.transpose(1, 2) / 32**0.5).softmax(dim=2) @ v).transpose(0, 1).flatten(1)
        rows = functional.layer_norm(queries + part.out(attended), (7,))
        return functional.layer_norm(rows + part.feed_forward(rows), (7,))

    logits = functional.pad(model.base(features)[-1], (0, 0, 29, 0))
    encoded = [block(model.encoder, logits[t : t + 30], logits[t : t + 30]) for t in range(70)]
    plain = torch.cat([block(model.decoder, model.ask(features[t : t + 1]).tanh(), encoded[t]) for t in range(70)])
    ours, trained = model(features)[0], [p for p in model.parameters() if p.requires_grad]
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(out[:, 0].sum(), trained) for out in (ours, plain)))
    assert ours.softmax(dim=1).max() < 0.745  # the published form's cap
