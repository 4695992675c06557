"""What each method adds to a baseline on the tool-signal track, in four folds of videos 1-48, with and without noise.

Usage: python -m benchmarks.methods LABELS WORKSPACE
"""

import sys
from collections import defaultdict
from itertools import product
from typing import NamedTuple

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


class Track(NamedTuple):
    training_errors: tuple[float, float] | None
    other_errors: tuple[float, float] | None
    seeds: int


TRACKS = {
    "Annotated": Track(None, None, seeds=2),
    "Noisy": Track(_CLEANER, _NOISIER, seeds=1),
    "Noisy in training too": Track(_NOISIER, _NOISIER, seeds=1),
}
_PLAIN = {"stages": 1, "layers": 9, "epochs": 12, "schedule": "cosine"}
_SHARED = {"optimizer": "adamw", "weight_decay": 0.01, "lr": 4e-3, "dropout": 0.3}
_STRIDED = _PLAIN | {"stride": 8, "layers": 6, "epochs": 30}
_MEMORY = _STRIDED | {"memory": "both", "layers": 4}
_WARPED = _MEMORY | {"time_warp": 1}
_MIN_GRU = {key: value for key, value in _WARPED.items() if key not in ("stages", "memory")}
METHODS = {
    "A plain TCN": _PLAIN,
    "+ stride": _STRIDED,
    "+ memory": _MEMORY,
    "+ time warp": _WARPED,
    "minGRU for TCN and memory": _MIN_GRU | {"architecture": "min_gru", "layers": 2},
}
ENSEMBLE = "Ensemble of the last two"


def with_errors(signals: np.ndarray, rates: tuple[float, float] | None, seed: int) -> np.ndarray:
    """Return (T, tools) `signals` with bursts of misses and false alarms at these `rates`, drawn from `seed`."""
    rng = np.random.default_rng(seed)
    noisy = signals.copy()
    miss_rate, false_alarm_rate = rates or (0, 0)
    for tool in range(signals.shape[1]):
        for truth, rate in ((1, miss_rate), (0, false_alarm_rate)):
            bursts = rng.poisson(rate * len(signals) / _BURST)
            for start in rng.integers(len(signals), size=bursts):
                burst = slice(start, start + rng.geometric(1 / _BURST))
                noisy[burst, tool][signals[burst, tool] == truth] = 1 - truth
    return noisy


class Run(NamedTuple):
    method: str
    track: str
    seed: int


def held_out_logits(videos: list[Example], classes: int, run: Run, fold: int) -> dict[int, np.ndarray]:
    """Return the logits of the videos that `fold` holds out, by index. They choose no epoch."""
    network = Network.from_section(_SHARED | METHODS[run.method], "benchmark")
    track = TRACKS[run.track]
    examples, held_out = [], {}
    for index, video in enumerate(videos):
        if (index + 1) % FOLDS == fold:
            held_out[index] = with_errors(video.features, track.other_errors, index)
        else:
            examples.append(Example(with_errors(video.features, track.training_errors, index), video.labels))
    cpu = torch.device("cpu")
    with cpu_threads(1):
        weights = train(network, examples, [], classes=classes, seed=FOLDS * run.seed + fold, device=cpu).weights
        model = network.restore(weights, videos[0].features.shape[1], classes, cpu)
        return {index: infer(model, features) for index, features in held_out.items()}


def main(folder: str, workspace: str) -> None:
    search.prepare(folder, "labels", workspace=workspace)
    dataset = load_dataset(Workspace.open(workspace), "labels")
    names = list(dataset.manifest.videos)[:VIDEOS]
    videos = [Example(tool_signals(dataset.tools(name)), dataset.phases(name)) for name in names]
    classes = len(dataset.manifest.procedure.phases)
    jobs = []
    for method, track in product(METHODS, TRACKS):
        jobs += [(Run(method, track, seed), fold) for seed, fold in product(range(TRACKS[track].seeds), range(FOLDS))]
    done = Parallel(-1)(delayed(held_out_logits)(videos, classes, run, fold) for run, fold in jobs)
    logits: dict[Run, dict[int, np.ndarray]] = defaultdict(dict)
    for (run, _), part in zip(jobs, done, strict=True):
        logits[run] |= part

    def per_video(members: list[str], track: str) -> np.ndarray:
        scores = np.empty((TRACKS[track].seeds, len(videos)))
        for seed, index in np.ndindex(scores.shape):
            joined = ensemble_logits([logits[Run(method, track, seed)][index] for method in members])
            scores[seed, index] = accuracy(joined.argmax(axis=1), videos[index].labels)
        return scores.mean(axis=0)

    members_by_row = {method: [method] for method in METHODS} | {ENSEMBLE: list(METHODS)[-2:]}
    header = ["Method"]
    rows = [[title] for title in members_by_row]
    for track in TRACKS:
        header += [f"{track} %", "Change [95%]"]
        above = None
        for row, members in zip(rows, members_by_row.values(), strict=True):
            scores = per_video(members, track)
            row += [percent(scores.mean(), 1), "" if above is None else points(paired_difference(scores, above))]
            above = scores
    print(Table("", header, rows).markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
