import numpy as np
import pytest

from cholec.cascade.calibration import confidence
from cholec.cascade.evaluation import evaluate
from cholec.cascade.strategies import Evidence
from cholec.cascade.sweep import Sweep, accuracy_table, choose_strategies, grid
from tests.cholec.cascade.reference import evidence, slow_cascade

SWEEP = Sweep(buffer_size=(1, 5), threshold=(0.4, 0.6, 0.8, 1))


def test_sweep_table_equals_the_obvious_rule_and_leaves_out_unlabelled_samples():
    video = evidence(0, 0.5)
    video.truth[50:70] = -1
    sizes, thresholds = grid(SWEEP.buffer_size, SWEEP.thresholds, 4)
    inputs = (video.baseline, confidence(video.logits, 0.7), video.picks)
    expected = [
        (slow_cascade(*inputs, *setting) == video.truth).sum() / 140 for setting in zip(sizes, thresholds, strict=True)
    ]
    assert accuracy_table([video], "calibrated", sizes, thresholds)[0] == pytest.approx(expected)


def test_a_video_has_no_say_in_the_settings_that_score_it():
    group = [evidence(seed, 0.6) for seed in range(4)]
    choices = choose_strategies(group, SWEEP)
    for index in range(4):
        without = choose_strategies(group[:index] + group[index + 1 :], SWEEP)
        assert {name: c.held_out[index] for name, c in choices.items()} == {name: c.kept for name, c in without.items()}
    assert len({choice.held_out[i] for i in range(4) for choice in [choices["cascade_per_phase"]]}) > 1


def test_cascade_is_kept_only_if_it_beats_the_baseline_by_a_standard_error():
    helpful = {str(seed): evidence(seed, 0.1) for seed in range(4)}
    choices = choose_strategies(list(helpful.values()), SWEEP)
    scores = evaluate(helpful, {name: choice.held_out for name, choice in choices.items()}).strategies
    assert scores["cascade"].accuracy > scores["baseline"].accuracy + 0.1
    assert scores["cascade"].transition_share > 0 == scores["baseline"].transition_share
    assert choices["confidence_uncalibrated"].kept.thresholds == choices["confidence"].kept.thresholds

    lucky = helpful["0"]
    agreeing = [Evidence(lucky.truth, np.eye(4)[lucky.truth] * 50, lucky.picks, 1)] * 3  # a gain in one video of four
    only_one = Sweep(buffer_size=1, threshold=0.8)
    assert choose_strategies([lucky], only_one)["cascade"].kept.thresholds == (0.8,) * 4
    assert choose_strategies([lucky, *agreeing], only_one)["cascade"].kept.thresholds == (0,) * 4
