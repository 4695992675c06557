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
    """`scores - others`, with a seeded percentile bootstrap over videos."""
    differences = np.subtract(scores, others)
    if len(differences) < 2:
        return Difference(mean=differences.mean(), low=None, high=None)
    means = np.random.default_rng(0).choice(differences, (_RESAMPLES, len(differences))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return Difference(mean=differences.mean(), low=low, high=high)
