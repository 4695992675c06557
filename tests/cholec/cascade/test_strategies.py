import numpy as np

from cholec.cascade.strategies import Strategy
from tests.cholec.cascade.reference import evidence


def test_majority_control_looks_only_back():
    video = evidence(0, 1)
    expected = [np.bincount(video.baseline[max(0, t - 4) : t + 1]).argmax() for t in range(160)]
    assert Strategy(kind="majority", buffer_size=5, thresholds=(0,) * 4).apply(video)[0].tolist() == expected
