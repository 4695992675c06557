import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cholec.cascade import decode
from cholec.cascade.rule import Decoder, count_right
from cholec.errors import InputError
from tests.cholec.cascade.reference import slow_cascade

LEVELS = [0.0, 0.25, 0.5, 0.75, 1.0]  # few values, so that confidence often equals the threshold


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
    confidences = np.where(rng.random(length) < doubtful, rng.choice(LEVELS[1:4], length), 0.9)
    picks = np.arange(3) + rng.integers(2, size=(length, 3))
    sizes, thresholds = rng.choice([1, 2, 7, 40, 500], 30), rng.choice(LEVELS, (30, 4), p=[0.24] * 4 + [0.04])
    settings = zip(sizes, thresholds, strict=True)
    expected = [(decode(baseline, confidences, picks, buffer_size=n, threshold=t) == truth).sum() for n, t in settings]
    assert count_right(baseline, confidences, picks, truth, sizes, thresholds).tolist() == expected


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
    for phase, value, picks in zip(*video, strict=True):
        last = phase if value > threshold else picks[min(last, len(picks) - 1)]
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
