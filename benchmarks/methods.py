"""What each method adds to a baseline on the tool-signal track, in four folds of videos 1-48, with and without noise.

Usage: python -m benchmarks.methods LABELS WORKSPACE
"""

import sys
from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed

import search
from cholec.cascade.calibration import ensemble_logits
from cholec.data.annotations import tool_signals
from cholec.device import cpu_threads
from cholec.metrics.intervals import paired_difference
from cholec.metrics.protocols import accuracy
from cholec.temporal.examples import Example
from cholec.temporal.network import Network
from cholec.temporal.training import infer, train
from search.report.tables import Table, percent, points
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

FOLDS, VIDEOS = 4, 48
_BURST = 8  # samples, on average
_CLEANER, _NOISIER = (0.05, 0.005), (0.2, 0.02)  # shares of a tool's time in view that is missed, and of the rest
TRACKS = {  # the errors in training videos and in others, and the number of seeds
    "Annotated": (None, None, 2),
    "Noisy": (_CLEANER, _NOISIER, 1),
    "Noisy in training too": (_NOISIER, _NOISIER, 1),
}
_PLAIN = {"stages": 1, "layers": 9, "epochs": 12, "schedule": "cosine"}
_SHARED = {"optimizer": "adamw", "weight_decay": 0.01, "lr": 4e-3, "dropout": 0.3}
_STRIDED = _PLAIN | {"stride": 8, "layers": 6, "epochs": 30}
_MEMORY = _STRIDED | {"memory": "both", "layers": 4}
_WARPED = _MEMORY | {"time_warp": 1}
_MIN_GRU = {key: value for key, value in _WARPED.items() if key not in ("stages", "memory")}
METHODS = {
    "A plain TCN": _PLAIN,
    "+ loss stride": _PLAIN,
    "+ stride": _STRIDED,
    "+ memory": _MEMORY,
    "+ time warp": _WARPED,
    "minGRU for TCN and memory": _MIN_GRU | {"architecture": "min_gru", "layers": 2},
}
ENSEMBLE = "Ensemble of the last two"


def with_errors(signals: np.ndarray, rates: tuple[float, float] | None, seed: int) -> np.ndarray:
    rng, noisy = np.random.default_rng(seed), signals.copy()
    for tool, (truth, rate) in product(range(signals.shape[1]), zip((1, 0), rates or (0, 0), strict=True)):
        for start in rng.integers(len(signals), size=rng.poisson(rate * len(signals) / _BURST)):
            burst = slice(start, start + rng.geometric(1 / _BURST))
            noisy[burst, tool][signals[burst, tool] == truth] = 1 - truth
    return noisy


def held_out_logits(
    videos: list[Example], classes: int, section: dict[str, Any], track: str, seed: int, fold: int
) -> dict[int, np.ndarray]:
    """Of the last epoch, so the held-out videos choose nothing."""
    network, cpu = Network.from_section(_SHARED | section, "benchmark"), torch.device("cpu")
    held = [number % FOLDS == fold for number in range(1, len(videos) + 1)]
    noisy = [Example(with_errors(v.features, TRACKS[track][held[i]], i), v.labels) for i, v in enumerate(videos)]
    with cpu_threads(1):
        examples = [video for video, out in zip(noisy, held, strict=True) if not out]
        weights = train(network, examples, [], classes=classes, seed=FOLDS * seed + fold, device=cpu).weights
        model = network.restore(weights, videos[0].features.shape[1], classes, cpu)
        return {i: infer(model, noisy[i].features) for i in np.flatnonzero(held)}


def main(folder: str, workspace: str) -> None:
    search.prepare(folder, "labels", workspace=workspace)
    dataset = load_dataset(Workspace.open(workspace), "labels")
    videos = [
        Example(tool_signals(dataset.tools(v)), dataset.phases(v)) for v in list(dataset.manifest.videos)[:VIDEOS]
    ]
    classes = len(dataset.manifest.procedure.phases)
    runs = [(name, track, seed) for name in METHODS for track in TRACKS for seed in range(TRACKS[track][2])]
    jobs = list(product(runs, range(FOLDS)))
    done = Parallel(-1)(
        delayed(held_out_logits)(videos, classes, METHODS[run[0]], *run[1:], fold) for run, fold in jobs
    )
    logits: dict[tuple[str, str, int], dict[int, np.ndarray]] = defaultdict(dict)
    for (run, _), part in zip(jobs, done, strict=True):
        logits[run] |= part

    def per_video(names: list[str], track: str) -> np.ndarray:
        return np.mean(
            [
                [
                    accuracy(
                        ensemble_logits([logits[name, track, seed][i] for name in names]).argmax(axis=1), video.labels
                    )
                    for i, video in enumerate(videos)
                ]
                for seed in range(TRACKS[track][2])
            ],
            axis=0,
        )

    members = {name: [name] for name in METHODS} | {ENSEMBLE: list(METHODS)[-2:]}
    rows = [[name] for name in members]
    for track in TRACKS:
        scores = [per_video(names, track) for names in members.values()]
        for row, own, before in zip(rows, scores, [None, *scores], strict=False):
            row += [
                percent(own.mean(), 1),
                "" if before is None else points(paired_difference(own, before).model_dump()),
            ]
    print(
        Table("", ["Method", *(title for track in TRACKS for title in (f"{track} %", "Change [95%]"))], rows).markdown()
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
