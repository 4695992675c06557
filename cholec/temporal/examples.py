"""What a phase network learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cholec.data.procedure import UNLABELLED
from cholec.temporal.network import Context, Network


@dataclass(frozen=True)
class Example:
    """One video."""

    features: np.ndarray  # (T, D), possibly a map of a file that other trials share
    labels: np.ndarray  # (T,)


def pair_examples(examples: Sequence[Example], pair: int, context: Context, network: Network) -> list[Example]:
    """Return the two-class task of a transition model, from the videos that have either of its phases.

    Args:
        examples: Whole videos.
        pair: The earlier of the two phases, which becomes class 0. The next phase becomes class 1.
        context: `clip` keeps those phases' samples alone. `full` leaves the other samples unlabelled, and cuts off
            only those that cannot reach a labelled output.
        network: The transition model, whose receptive field decides that cut.
    """
    chosen = []
    for example in examples:
        inside = np.isin(example.labels, (pair, pair + 1))
        indices = np.flatnonzero(inside)
        if not len(indices):
            continue
        first, end = int(indices[0]), int(indices[-1]) + 1
        rows: slice | np.ndarray
        if context == "full":
            rows = slice(network.history_start(first), end)
        elif len(indices) == end - first:
            rows = slice(first, end)  # unlike indices, a slice does not copy the features
        else:
            rows = indices
        labels = np.where(inside, example.labels - pair, UNLABELLED)
        chosen.append(Example(example.features[rows], labels[rows]))
    return chosen
