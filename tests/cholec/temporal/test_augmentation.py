import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cholec.temporal.augmentation import picked_samples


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
