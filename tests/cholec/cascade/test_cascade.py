from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cholec.cascade import decode
from cholec.cascade.calibration import confidence, ece, fit_temperature, nll
from cholec.cascade.evaluation import evaluate
from cholec.cascade.rule import Decoder, count_right
from cholec.cascade.strategies import Evidence, Strategy, pair_picks
from cholec.cascade.sweep import Sweep, accuracy_table, choose_strategies, grid
from cholec.errors import InputError

LEVELS = [0.0, 0.25, 0.5, 0.75, 1.0]  # few values, so that confidence often equals the threshold


def slow_cascade(baseline, sure, transitions, size, thresholds):
    buffer, outputs = [0] * size, []
    for phase, value, picks in zip(baseline, sure, transitions, strict=True):
        if not value > thresholds[phase]:
            counts = Counter(buffer)
            commonest = min(counts, key=lambda candidate: (-counts[candidate], candidate))
            phase = picks[min(commonest, len(picks) - 1)]
        buffer = [*buffer[1:], phase]
        outputs.append(phase)
    return outputs


@st.composite
def videos(draw):
    classes, length = draw(st.integers(2, 8)), draw(st.integers(0, 120))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    baseline = rng.integers(classes, size=length).repeat(draw(st.integers(1, 6)))[:length]
    return (
        baseline,
        rng.choice(LEVELS[1:], length),
        np.arange(classes - 1) + rng.integers(2, size=(length, classes - 1)),
    )


@given(videos(), st.integers(1, 15), st.data())
def test_compiled_rule_equals_the_obvious_one(video, size, data):
    classes = video[2].shape[1] + 1
    thresholds = data.draw(st.lists(st.sampled_from(LEVELS), min_size=classes, max_size=classes))
    assert decode(*video, buffer_size=size, threshold=thresholds).tolist() == slow_cascade(*video, size, thresholds)
    one = thresholds[0]
    assert decode(*video, buffer_size=size, threshold=one).tolist() == slow_cascade(*video, size, [one] * classes)


@given(st.integers(0, 10**6), st.integers(0, 400), st.sampled_from([0.01, 0.1, 1]))
def test_a_sweep_that_reuses_its_last_setting_equals_running_each_afresh(seed, length, doubtful):
    rng = np.random.default_rng(seed)
    baseline, truth = rng.integers(4, size=length), rng.integers(-1, 4, size=length)
    sure = np.where(rng.random(length) < doubtful, rng.choice(LEVELS[1:4], length), 0.9)
    picks = np.arange(3) + rng.integers(2, size=(length, 3))
    sizes, thresholds = rng.choice([1, 2, 7, 40, 500], 30), rng.choice(LEVELS, (30, 4), p=[0.24] * 4 + [0.04])
    settings = zip(sizes, thresholds, strict=True)
    expected = [(decode(baseline, sure, picks, buffer_size=n, threshold=t) == truth).sum() for n, t in settings]
    assert count_right(baseline, sure, picks, truth, sizes, thresholds).tolist() == expected


@given(videos(), st.integers(1, 100))
def test_threshold_one_is_the_papers_transition_based_strategy(video, size):
    buffer, expected = [0] * size, []
    for picks in video[2]:
        expected.append(picks[min(np.bincount(buffer).argmax(), len(picks) - 1)])
        buffer = [*buffer[1:], expected[-1]]
    assert decode(*video, buffer_size=size, threshold=1).tolist() == expected


@given(videos(), st.sampled_from(LEVELS))
def test_buffer_of_one_is_the_papers_confidence_based_strategy(video, threshold):
    last, expected = 0, []
    for phase, sure, picks in zip(*video, strict=True):
        last = phase if sure > threshold else picks[min(last, len(picks) - 1)]
        expected.append(last)
    assert decode(*video, buffer_size=1, threshold=threshold).tolist() == expected


@given(videos(), st.integers(1, 15), st.integers(0, 120))
def test_uncompiled_stream_equals_the_batch(video, size, cut):
    decoder = Decoder(size, [0.5] * (video[2].shape[1] + 1), compiled=False)
    pieces = [decoder.extend(*(part[rows] for part in video))[0] for rows in (slice(cut), slice(cut, None))]
    assert np.concatenate(pieces).tolist() == decode(*video, buffer_size=size, threshold=0.5).tolist()


@pytest.mark.parametrize(
    "change", [{"baseline": [9]}, {"confidence": [1, 1]}, {"buffer_size": 0}, {"threshold": [0] * 5}]
)
def test_decode_refuses_what_would_index_outside_its_arrays(change):
    sound = {"baseline": [0], "confidence": [1], "transitions": [[0, 1]], "buffer_size": 1, "threshold": 0}
    with pytest.raises(InputError):
        decode(**sound | change)


def test_temperature_is_recovered_and_lowers_nll_and_ece():
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 2, (20_000, 5))
    truth = (honest + rng.gumbel(size=honest.shape)).argmax(axis=1)
    temperature = fit_temperature(honest * 3, truth)
    assert temperature == pytest.approx(3, rel=0.03)
    assert nll(honest * 3, truth, temperature) < nll(honest * 3, truth)
    assert ece(honest * 3, truth, temperature) < 0.015 < 0.15 < ece(honest * 3, truth)


def test_ece_and_nll_by_hand():
    logits, truth = np.log([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.3, 0.7]]), np.array([0, 1, 1, 1])
    assert ece(logits, truth) == pytest.approx(0.5 * 0.4 + 0.5 * 0.3)
    assert nll(logits, truth) == pytest.approx(-np.log([0.9, 0.1, 0.7, 0.7]).mean())


def evidence(seed, transition_noise):
    rng, truth = np.random.default_rng(seed), np.arange(4).repeat(40)
    pairs = [np.eye(2)[(truth > i) * 1] + rng.normal(0, transition_noise, (160, 2)) for i in range(3)]
    logits = np.eye(4)[truth] * 2 + rng.normal(0, 1, (160, 4))
    return Evidence(truth, logits, pair_picks(logits, pairs), 0.7)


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


def test_majority_control_looks_only_back():
    video = evidence(0, 1)
    expected = [np.bincount(video.baseline[max(0, t - 4) : t + 1]).argmax() for t in range(160)]
    assert Strategy(kind="majority", buffer_size=5, thresholds=(0,) * 4).apply(video)[0].tolist() == expected
