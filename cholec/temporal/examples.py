"""What a phase network learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cholec.data.procedure import UNLABELLED
from cholec.temporal.network import Context, Network


@dataclass(frozen=True)
class Example:
    features: np.ndarray  # (T, D), possibly a map of a file that other trials share
    labels: np.ndarray  # (T,)


def pair_examples(examples: Sequence[Example], pair: int, context: Context, network: Network) -> list[Example]:
    """The two-class task of phase `pair` against the next, from the videos that have either.

    `clip` keeps those phases' samples alone. `full` masks the loss on the rest, and cuts off only the samples that
    cannot reach a labelled output.
    """
    chosen = []
    for example in examples:
        inside = np.isin(example.labels, (pair, pair + 1))
        if len(indices := np.flatnonzero(inside)):
            first, end = int(indices[0]), int(indices[-1]) + 1
            rows: slice | np.ndarray = slice(first, end)
            if context == "full":
                rows = slice(network.history_start(first), end)
            elif len(indices) < end - first:
                rows = indices
            chosen.append(Example(example.features[rows], np.where(inside, example.labels - pair, UNLABELLED)[rows]))
    return chosen
