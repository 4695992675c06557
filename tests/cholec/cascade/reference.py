"""The rule written the obvious way, and made-up evidence."""

from collections import Counter

import numpy as np

from cholec.cascade.strategies import Evidence, pair_picks


def slow_cascade(baseline, confidences, transitions, size, thresholds):
    buffer, outputs = [0] * size, []
    for phase, value, picks in zip(baseline, confidences, transitions, strict=True):
        if not value > thresholds[phase]:
            counts = Counter(buffer)
            commonest = min(counts, key=lambda candidate: (-counts[candidate], candidate))
            phase = picks[min(commonest, len(picks) - 1)]
        buffer = [*buffer[1:], phase]
        outputs.append(phase)
    return outputs


def evidence(seed, transition_noise):
    rng, truth = np.random.default_rng(seed), np.arange(4).repeat(40)
    pairs = [np.eye(2)[(truth > i) * 1] + rng.normal(0, transition_noise, (160, 2)) for i in range(3)]
    logits = np.eye(4)[truth] * 2 + rng.normal(0, 1, (160, 4))
    return Evidence(truth, logits, pair_picks(logits, pairs), 0.7)
