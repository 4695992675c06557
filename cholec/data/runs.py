"""A sequence of labels as runs of equal ones."""

import numpy as np


def runs(phases: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the phase, the first index and the index after the last of each run in `phases`."""
    starts = np.flatnonzero(np.r_[True, phases[1:] != phases[:-1]])
    return phases[starts], starts, np.r_[starts[1:], len(phases)]
