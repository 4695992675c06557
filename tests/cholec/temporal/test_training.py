import numpy as np
import pytest
import torch
from safetensors.torch import save

from cholec.temporal.examples import Example
from cholec.temporal.training import _roughness, train
from tests.cholec.temporal.networks import CPU, cue_videos, network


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


def test_the_smoothing_loss_pulls_each_labelled_sample_towards_the_one_before():
    torch.manual_seed(0)
    logits, labelled = (3 * torch.randn(2, 30, 3)).requires_grad_(), torch.arange(30) % 3 > 0
    logs = logits.log_softmax(dim=2)
    changes = [logs[:, t] - logs[:, t - 1].detach() for t in range(1, 30) if labelled[t]]
    expected = sum(change.square().clamp(max=16).mean(dim=1).sum() for change in changes)
    ours = _roughness(logits, labelled)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, logits), torch.autograd.grad(expected, logits))
