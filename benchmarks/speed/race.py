"""How soon a search on the tool-signal track reaches the score that the tutorial stack has after ten minutes."""

import signal
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from joblib import cpu_count

from benchmarks.speed.bench import Bench, Row, compared, require, run_baseline, search_command
from cholec.cascade.calibration import fit_temperature
from cholec.cascade.evaluation import evaluate
from cholec.cascade.strategies import Evidence
from cholec.cascade.sweep import Sweep, choose_strategies
from search.status.summary import read_note
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

PUBLISHED_MODELS = {
    "lr": {"log": [2e-3, 8e-3]},
    "smoothing_loss": {"choice": [0, 0.15]},
    "time_masking": {"uniform": [0, 0.3]},
    "architecture": {
        "choice": {
            "tecno": {
                "stages": {"choice": [1, 2]},
                "layers": {"int": [8, 11]},
                "channels": {"choice": [16, 32]},
                "dropout": {"uniform": [0.1, 0.5]},
            },
            "lstm": {"hidden": {"choice": [32, 64]}, "sequence_length": {"choice": [100, 200, 500]}},
        }
    },
}
_SECONDS, _PATIENCE = 600, 300
_MIDDLE = {"lr": 4e-3, "smoothing_loss": 0, "time_masking": 0.15}
STARTING_POINTS = [
    _MIDDLE | {"architecture": "tecno", "stages": 1, "layers": 10, "channels": 32, "dropout": 0.3},
    _MIDDLE | {"architecture": "lstm", "hidden": 64, "sequence_length": 200},
]


def _setting(bench: Bench) -> dict[str, Any]:
    fixed = {"epochs": bench.size(12, 2), "transition": {"epochs": bench.size(8, 1)}}
    return {"train": bench.size(40, 3), "val": bench.size(8, 2), "fixed": fixed, "trials": bench.size(1000, 1)}


def _rescored(saved: Any, truths: list[np.ndarray]) -> float:
    """By the product's objective: N and t are swept, and chosen for each video on the others."""
    cuts, temperature = np.cumsum(list(map(len, truths)))[:-1], fit_temperature(saved["logits"], np.concatenate(truths))
    parts = zip(truths, np.split(saved["logits"], cuts), np.split(saved["picks"], cuts), strict=True)
    videos = {str(i): Evidence(*part, temperature) for i, part in enumerate(parts)}
    held_out = choose_strategies(list(videos.values()), Sweep())["cascade"].held_out
    return evaluate(videos, {"cascade": held_out}).strategies["cascade"].accuracy


def baseline(bench: Bench, seed: int) -> dict[str, float]:
    workspace, folder, job = bench.workspace("cholec80-labels", "race"), bench.empty(f"race-{seed}"), _setting(bench)
    points, start = [point | {"buffer_size": 100, "threshold": 0.9} for point in STARTING_POINTS], time.time()
    where = {"workspace": workspace, "data": "data", "folder": folder}
    run_baseline("tool_search", **job, **where, seed=seed, starting_points=points, cores=cpu_count(), seconds=_SECONDS)
    trials = [dict(np.load(file)) for file in folder.glob("*.npz")]
    trials = [trial for trial in trials if trial["finished"] - start <= _SECONDS]
    require(trials, "the tutorial stack completed no trial")
    winner, dataset = max(trials, key=lambda trial: trial["score"]), load_dataset(Workspace.open(workspace), "data")
    truths = list(map(dataset.phases, list(dataset.manifest.videos)[job["train"] :][: job["val"]]))
    return {"score": _rescored(winner, truths), "found_after": float(winner["finished"] - start), "trials": len(trials)}


def _ours(bench: Bench, seed: int, goal: float) -> dict[str, Any]:
    """The wall time from the command's start, or None if it does not get there within `_PATIENCE`."""
    workspace, job = bench.workspace("cholec80-labels", "race"), _setting(bench)
    models = PUBLISHED_MODELS | job["fixed"] | {"schedule": "cosine", "reference": STARTING_POINTS}
    space = {
        "split": {"train": f"1-{job['train']}", "val": f"{job['train'] + 1}-{job['train'] + job['val']}"},
        "backbone": "tool_signals",
        "phase_model": models,
    }
    command, start = search_command(workspace, space, seed=seed, trials=job["trials"]), time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        best, ended, seconds = 0.0, False, 0.0
        while best < goal and not ended and seconds < _PATIENCE:
            time.sleep(0.25)
            ended, status = process.poll() is not None, read_note(workspace / "searches" / "bench", "status") or {}
            best, seconds = (status.get("best") or {}).get("objective", 0.0), time.monotonic() - start
        process.send_signal(signal.SIGTERM)
    require(best, "the search completed no trial")
    return {"score": best, "seconds": seconds if best >= goal else None, "each": seconds / status["trials"]["complete"]}


def rows(bench: Bench) -> Iterator[Row]:
    seeds = range(bench.size(3, 1))
    found = [bench.kept(f"race-baseline-{seed}", partial(baseline, bench, seed)) for seed in seeds]
    goals, when = [each["score"] for each in found], ", ".join(f"{each['found_after']:.0f}" for each in found)
    runs = [bench.kept(f"race-ours-{seed}", partial(_ours, bench, seed, goals[seed])) for seed in seeds]
    seconds = median(run["seconds"] or np.inf for run in runs)
    each = ", ".join(f"{run['seconds']:.0f}" if run["seconds"] else f"over {_PATIENCE}" for run in runs)
    scores = (", ".join(f"{100 * score:.1f}" for score in side) for side in (goals, [run["score"] for run in runs]))
    work, ratio = "Tool signals: time to the baseline's score", _SECONDS / seconds if np.isfinite(seconds) else None
    yield Row(work, f"{_SECONDS} s (winners at {when} s)", f"{each} s", ratio, "10x", "{}% and {}%".format(*scores))
    theirs, ours = median(_SECONDS / each["trials"] for each in found), median(run["each"] for run in runs)
    yield compared("Tool signals: time for each complete trial", theirs, ours, "", "The same searches, with start-up")
