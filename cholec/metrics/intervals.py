"""How sure a difference between two methods on the same videos is."""

from collections.abc import Sequence

import numpy as np

from cholec.settings import Settings

_RESAMPLES = 10_000


class Difference(Settings):
    """The mean difference and its 95% interval. One video gives no interval."""

    mean: float
    low: float | None
    high: float | None


def paired_difference(scores: Sequence[float] | np.ndarray, others: Sequence[float] | np.ndarray) -> Difference:
    """Return the mean of `scores - others`, which hold one value for each video, with a seeded bootstrap interval."""
    differences = np.subtract(scores, others)
    if len(differences) < 2:
        return Difference(mean=differences.mean(), low=None, high=None)
    resamples = np.random.default_rng(0).choice(differences, (_RESAMPLES, len(differences)))
    low, high = np.percentile(resamples.mean(axis=1), [2.5, 97.5])
    return Difference(mean=differences.mean(), low=low, high=high)
