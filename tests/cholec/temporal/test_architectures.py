"""One suite that every registered architecture must pass."""

import pytest
import torch
from safetensors.torch import load, save

from cholec.learning import snapshot
from cholec.temporal.causality import check_causal
from cholec.temporal.network import Network
from cholec.temporal.registry import ARCHITECTURES
from cholec.temporal.training import infer, train
from tests.cholec.temporal.networks import CPU, cue_videos, network

VARIANTS = [{"architecture": name} for name in ARCHITECTURES] + [
    {"architecture": "lstm", "carry_state": False, "sequence_length": 7, "layers": 2},
    {"architecture": "lstm", "sequence_length": 7, "layers": 2},
    {"architecture": "gru", "sequence_length": 7},
    {"architecture": "rnn", "carry_state": False, "sequence_length": 7},
    {"architecture": "tecno", "layers": 3},
    {"architecture": "trans_svnet", "width": 9, "positions": True, "sequence_length": 5, "tecno": {"layers": 2}},
    *({"architecture": name, "stride": 4, "memory": "both"} for name in ARCHITECTURES),
    {"architecture": "lstm", "stride": 3, "carry_state": False, "sequence_length": 7},
    {"architecture": "tecno", "layers": 2, "memory": "totals"},
    {"architecture": "gru", "hidden": 1, "memory": "peaks", "sequence_length": 7},  # its input counts as wide
]
every_variant = pytest.mark.parametrize("section", VARIANTS, ids=str)


def built(section, inputs=6, classes=4):
    torch.manual_seed(0)
    settings = network(**section)
    model = settings.restore(snapshot(settings.build(inputs, classes)), inputs, classes, CPU)
    return model.requires_grad_(False), torch.randn(90, inputs)


def tensors_in(value):
    if isinstance(value, dict | tuple | list):
        return sum(map(tensors_in, value.values() if isinstance(value, dict) else value))
    return value.numel() if isinstance(value, torch.Tensor) else 0


@pytest.mark.parametrize(("name", "count"), [("tecno", 132_846), ("trans_svnet", 29_568)])
def test_published_parameter_counts(name, count):
    assert sum(p.numel() for p in network(architecture=name).build(2048, 7).parameters() if p.requires_grad) == count


@every_variant
@pytest.mark.parametrize("training", [False, True])
def test_changing_the_future_never_changes_the_past(section, training):
    model, features = built(section)
    outputs = []
    for rows in (features, torch.cat([features[:40], 5 * torch.randn(50, 6)])):
        torch.manual_seed(1)
        outputs.append(model.train(training)(rows))
    torch.testing.assert_close(outputs[0][:, :40], outputs[1][:, :40], rtol=0, atol=1e-6)
    assert not torch.allclose(outputs[0][:, 40:], outputs[1][:, 40:])


@every_variant
@pytest.mark.parametrize("chunk", [1, 13])
def test_streaming_equals_batch(section, chunk):
    model, features = built(section)
    state = {}
    streamed = torch.cat([model(rows, state) for rows in features.split(chunk)], dim=1)
    torch.testing.assert_close(streamed, model(features), rtol=0, atol=1e-4)


@every_variant
def test_a_streams_state_is_bounded(section):
    model, state, sizes = built(section)[0], {}, []
    for _ in range(3):
        model(torch.randn(700, 6), state)
        sizes.append(tensors_in(state))
    assert sizes[1] == sizes[2] > 0


@every_variant
def test_saving_and_loading_changes_nothing(section):
    model, features = built(section)
    stored = Network.model_validate_json(network(**section).model_dump_json())
    assert stored == network(**section) == network(**stored.flat())
    assert torch.equal(stored.restore(load(save(snapshot(model.model))), 6, 4, CPU)(features), model(features))


@every_variant
def test_cutting_at_history_start_changes_no_later_output(section):
    model, features = built(section)
    start = network(**section).history_start(60)
    torch.testing.assert_close(model(features[start:])[:, 60 - start :], model(features)[:, 60:], rtol=0, atol=1e-5)


@pytest.mark.parametrize("section", [each for each in VARIANTS if each["architecture"] != "trans_svnet"], ids=str)
def test_training_computes_the_function_that_inference_does(section):
    model, features = built(section | {"dropout": 0})
    torch.testing.assert_close(model.train()(features), model.eval()(features), rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize("classes", [3, 2])
def test_learns_a_task_that_needs_memory(name, classes):
    small = {"layers": 3, "dropout": 0}
    own = {"tecno": small, "trans_svnet": {"tecno": small, "tecno_training": {"lr": 1e-2, "epochs": 6}}}.get(name, {})
    if name == "trans_svnet":  # the published window is order-blind, so it must be short to tell which cue came last
        own |= {"sequence_length": 1}
    settings, unseen = network(architecture=name, lr=1e-2, epochs=8, **own), cue_videos(2, 1, classes)[0]
    data = {"examples": cue_videos(0, 12, classes), "validation": cue_videos(1, 2, classes), "classes": classes}
    base = train(needed, **data, seed=0, device=CPU).weights if (needed := settings.frozen_base()) else None
    trained = train(settings, **data, seed=0, device=CPU, base=base)
    model = settings.restore(trained.weights, classes, classes, CPU)
    assert (infer(model, unseen.features).argmax(axis=1) == unseen.labels).mean() > 0.9
    assert base is None or all(torch.equal(trained.weights[f"base.{key}"], value) for key, value in base.items())


@every_variant
def test_the_check_of_plug_ins_finds_no_fault(section):
    check_causal(network(**section))
    check_causal(network(**section), inputs=600, classes=2)
