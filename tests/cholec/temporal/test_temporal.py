"""One suite that every registered architecture must pass, and checks against plain forms of the published models."""

from itertools import accumulate

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load, save
from torch.nn import functional

from cholec.learning import Optimization, snapshot
from cholec.temporal.augmentation import picked_samples
from cholec.temporal.base import dropout_mask
from cholec.temporal.examples import Example, pair_examples
from cholec.temporal.min_gru import _Recurrence
from cholec.temporal.network import Network, PhaseModels
from cholec.temporal.reading import Reading
from cholec.temporal.registry import ARCHITECTURES
from cholec.temporal.training import _loss_stride, _roughness, _thinned, infer, train

CPU = torch.device("cpu")
VARIANTS = [{"architecture": name} for name in ARCHITECTURES] + [
    {"architecture": "lstm", "carry_state": False, "sequence_length": 7, "layers": 2},
    {"architecture": "lstm", "sequence_length": 7, "layers": 2},
    {"architecture": "gru", "sequence_length": 7},
    {"architecture": "lstm", "hidden": 257, "sequence_length": 7},  # too large for compiled cells: it runs as on a GPU
    {"architecture": "rnn", "carry_state": False, "sequence_length": 7},
    {"architecture": "tecno", "layers": 3},
    {"architecture": "trans_svnet", "width": 9, "positions": True, "sequence_length": 5, "tecno": {"layers": 2}},
    *({"architecture": name, "stride": 4, "memory": "both"} for name in ARCHITECTURES),
    {"architecture": "lstm", "stride": 3, "carry_state": False, "sequence_length": 7},
    {"architecture": "tecno", "layers": 2, "memory": "totals"},
    {"architecture": "gru", "hidden": 1, "memory": "peaks", "sequence_length": 7},  # its input counts as wide
]
every_variant = pytest.mark.parametrize("section", VARIANTS, ids=str)


def network(**section):
    return Network.from_section(section, "test")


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


@every_variant
@pytest.mark.parametrize(("first", "step"), [(1, 1), (40, 1), (0, 8), (29, 4)])
def test_skipping_samples_changes_no_logit_or_gradient_of_the_others(section, first, step):
    settings = network(**section | ({} if section["architecture"] == "trans_svnet" else {"dropout": 0}))
    model, rows = settings.build(6, 4), torch.randn(60, settings.reading.width(6))
    short, whole = model.logits_at(rows, first, step), model(rows)[:, first::step]
    torch.testing.assert_close(short, whole, rtol=0, atol=1e-5)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = (torch.autograd.grad(out[..., 0].sum(), trained) for out in (short, whole))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_a_lane_holds_its_samples_their_recent_mean_and_the_memory_of_those():
    reading, features = Reading(stride=2, memory="both"), torch.tensor([[2.0], [4], [0], [0], [8], [2]])
    sample, mean, total, peak, elapsed = reading.with_memory(reading.steps(features, slice(1, None, 2))).T
    assert (sample.tolist(), mean.tolist(), peak.tolist()) == ([4, 0, 2], [3, 0, 5], [3, 3, 5])
    assert (20 * (2 * total).sinh()).tolist() == pytest.approx([6, 6, 16])
    assert (600 * elapsed.expm1()).tolist() == pytest.approx([2, 4, 6])


@given(st.lists(st.integers(-1, 2), min_size=1, max_size=60), st.integers(1, 9), st.sampled_from([0, 0.5, 2]))
def test_a_warped_video_keeps_its_order_and_never_runs_empty(labels, stride, warp):
    picks = np.arange(len(labels))[picked_samples(np.array(labels), stride, warp, np.random.default_rng(0))]
    assert len(picks)
    assert ((np.diff(picks) >= 0) & (np.diff(picks) <= stride * np.exp(warp) + 1)).all()


def test_time_warp_changes_each_phases_length_apart():
    labels, rng = np.arange(2).repeat(1000), np.random.default_rng(0)
    lengths = np.log([np.bincount(labels[picked_samples(labels, 4, 1, rng)]) / 250 for _ in range(200)])
    assert 0.9 < np.abs(lengths).max() < 1.02
    assert abs(np.corrcoef(lengths.T)[0, 1]) < 0.2


def test_the_scan_and_its_gradients_equal_the_recurrence():
    keep, add = (torch.rand(37, 3, dtype=torch.double, requires_grad=True) for _ in range(2))
    plain = torch.stack(list(accumulate(range(1, 37), lambda h, t: keep[t] * h + add[t], initial=add[0])))
    torch.testing.assert_close(ours := _Recurrence.apply(keep, add), plain)
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), [keep, add]) for out in (ours, plain)))


def cue_videos(seed, count, classes):
    """The phase shows for one sample in six, so a model without memory cannot pass 45%, or 60% with two classes."""
    labels = np.random.default_rng(seed).integers(classes, size=(count, 12)).repeat(6, axis=1)
    return [Example(np.eye(classes, dtype=np.float32)[row] * (np.arange(72) % 6 == 0)[:, None], row) for row in labels]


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


@pytest.mark.parametrize(
    "change",
    [
        {"optimizer": "sgd"},
        {"optimizer": "adamw", "weight_decay": 0.1},
        {"schedule": "cosine"},
        {"schedule": "step"},
        {"class_weights": "median_frequency"},
        {"label_smoothing": 0.1},
        {"smoothing_loss": 0.15},
        {"feature_dropout": 0.3},
        {"feature_noise": 0.3},
        {"time_masking": 0.3},
        {"time_warp": 0.5},
        {"stride": 2},
        {"memory": "peaks"},
    ],
    ids=str,
)
def test_each_training_setting_changes_the_result_and_a_seed_fixes_it(change):
    def weights(**more):
        settings = network(layers=2, stages=1, epochs=2, **more)
        return save(train(settings, cue_videos(0, 3, 3), [], classes=4, seed=0, device=CPU).weights)

    assert weights(**change) == weights(**change) != weights()


def test_the_best_epoch_is_kept_and_a_refit_stops_there():
    settings, data = network(layers=2, epochs=6, lr=0.1), cue_videos(0, 4, 3)
    contrary = [Example(each.features, (each.labels + 1) % 3) for each in data]
    trained = train(settings, data, contrary, classes=3, seed=0, device=CPU)
    best = int(np.argmax([epoch.score for epoch in trained.curve])) + 1
    assert best < 6
    assert save(train(settings, data, [], classes=3, seed=0, device=CPU, stop_after=best).weights) == save(
        trained.weights
    )
    last = train(network(layers=2, epochs=6, lr=0.1, keep_epoch="last"), data, contrary, classes=3, seed=0, device=CPU)
    assert save(last.weights) == save(train(settings, data, [], classes=3, seed=0, device=CPU).weights)


def test_median_frequency_weights_are_inverse_to_class_counts():
    loss = Optimization(class_weights="median_frequency").phase_loss(np.array([0, 0, 0, 1, -1]), 3, CPU)
    assert loss.weight.tolist() == pytest.approx([2 / 3, 2, 0])


def test_dropout_mask_has_the_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    mask = dropout_mask((1001, 333), 0.25, CPU)
    assert (mask == 0).float().mean() == pytest.approx(0.25, abs=0.005)
    assert mask.unique().tolist() == pytest.approx([0, 4 / 3])


@given(st.integers(1, 5), st.integers(1, 90), st.sampled_from([1, 2, 4, 8, 32]), st.integers(0, 89))
def test_tecno_and_its_gradients_equal_left_padded_convolutions(layers, length, step, first):
    model = network(stages=1, layers=layers, channels=3, dropout=0).build(4, 3).double()
    (stage,), first = model.stages, first % length
    rows = stage.enter(features := torch.randn(length, 4, dtype=torch.double))
    for i in range(layers):
        kernel, padded = stage.taps[i].flip(0).permute(2, 1, 0), functional.pad(rows.T, (2 * 2**i, 0))
        hidden = functional.conv1d(padded, kernel, stage.bias[i], dilation=2**i).relu().T
        rows = rows + hidden @ stage.mix[i] + stage.mix_bias[i]
    ours, plain = model.logits_at(features, first, step)[0], stage.leave(rows)[first::step]
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.square().sum(), [*model.parameters()]) for out in (ours, plain))
    )


def test_tecnos_gradients_follow_its_dropout():
    model = network(stages=1, layers=3, channels=3).build(4, 3).double()

    def logits(features):
        torch.manual_seed(0)
        return model.logits_at(features, 1, 2)

    assert torch.autograd.gradcheck(logits, features := torch.randn(12, 4, dtype=torch.double, requires_grad=True))
    assert not torch.allclose(logits(features), model.eval()(features)[:, 1::2])


@pytest.mark.parametrize(("first", "step"), [(0, 1), (5, 1), (0, 4), (1, 4), (6, 4)])
def test_the_smoothing_loss_compares_each_sample_with_the_one_before(first, step):
    model, rows, labelled = network(layers=2, dropout=0).build(4, 3), torch.randn(30, 4), torch.arange(30) % 3 > 0
    changes = functional.pad(model(rows).log_softmax(dim=2).diff(dim=1).square().mean(dim=2), (1, 0))
    ours = _roughness(*model.with_earlier(rows, first, step), labelled[first::step])
    torch.testing.assert_close(ours, (changes * labelled)[:, first::step].sum())


@pytest.mark.parametrize(
    ("section", "labelled", "repeats", "step"),
    [
        ({}, 1000, 10, 8),
        ({}, 1000, 1, 1),
        ({"loss_stride": 4}, 1000, 1, 4),
        ({}, 200, 10, 4),
        ({}, 40, 10, 1),
        ({"loss_stride": 1}, 1000, 10, 1),
        ({"stride": 3}, 1000, 10, 2),
        ({"stride": 16}, 1000, 10, 1),
        ({"architecture": "lstm"}, 1000, 10, 1),
    ],
    ids=str,
)
def test_the_loss_skips_samples_only_if_they_repeat_and_many_are_left(section, labelled, repeats, step):
    settings, labels = network(**section), np.repeat([-1, 0], [500, labelled])
    features = np.random.default_rng(0).normal(size=(len(labels) // repeats, 4)).repeat(repeats, axis=0)
    loss_stride = _loss_stride(settings.build(4, 3), settings.reading, [Example(features, labels)])
    assert _thinned(labels, loss_stride) == (500, step)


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
    for logits in (model(features), model.logits_at(features, 0, 1)):  # torch's windows at once; compiled cells
        torch.testing.assert_close(torch.autograd.grad(logits.square().sum(), trained), expected, rtol=1e-3, atol=1e-4)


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


def test_clip_keeps_the_pairs_samples_and_full_keeps_their_history():
    labels = np.array([0, 0, 0, 0, 1, 3, 2, 2, 3])
    videos = [Example(np.arange(9)[:, None], labels), Example(np.zeros((2, 1)), np.array([0, 3]))]
    (clip,) = pair_examples(videos, 1, "clip", network())
    assert (clip.features[:, 0].tolist(), clip.labels.tolist()) == ([4, 6, 7], [0, 1, 1])
    (full,) = pair_examples(videos, 1, "full", network(stages=1, layers=1))
    assert (full.features[:, 0].tolist(), full.labels.tolist()) == ([2, 3, 4, 5, 6, 7], [-1, -1, 0, -1, 1, 1])


def test_transition_models_follow_the_baseline_unless_told_otherwise():
    section = {"architecture": "lstm", "hidden": 9, "lr": 0.1}
    alike = PhaseModels.from_section(section | {"transition": {"epochs": 3}}, "test")
    assert alike.transition == network(**section, epochs=3)
    clipped = PhaseModels.from_section({"stride": 2, "memory": "both", "transition": {"context": "clip"}}, "test")
    assert clipped.transition.reading == Reading(stride=2)
    other = PhaseModels.from_section(section | {"transition": {"architecture": "tecno", "context": "clip"}}, "test")
    assert (other.transition, other.context) == (network(lr=0.1), "clip")
