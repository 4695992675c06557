import numpy as np

from cholec.temporal.examples import Example, pair_examples
from tests.cholec.temporal.networks import network


def test_clip_keeps_the_pairs_samples_and_full_keeps_their_history():
    labels = np.array([0, 0, 0, 0, 1, 3, 2, 2, 3])
    videos = [Example(np.arange(9)[:, None], labels), Example(np.zeros((2, 1)), np.array([0, 3]))]
    (clip,) = pair_examples(videos, 1, "clip", network())
    assert (clip.features[:, 0].tolist(), clip.labels.tolist()) == ([4, 6, 7], [0, 1, 1])
    (full,) = pair_examples(videos, 1, "full", network(stages=1, layers=1))
    assert (full.features[:, 0].tolist(), full.labels.tolist()) == ([2, 3, 4, 5, 6, 7], [-1, -1, 0, -1, 1, 1])
