"""The tutorial stack on the tool-signal track. Each complete trial saves its logits, so that it can be rescored.

Usage: python -m benchmarks.plain.tool_search JOB_JSON
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.plain import stack

# isort: split
import numpy as np
import optuna
import torch
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from benchmarks.plain import cascade, phases
from cholec.data.annotations import tool_signals
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace


def space(trial: optuna.Trial) -> None:
    """The same as `PUBLISHED_MODELS` in benchmarks/speed/race.py, with N and t sampled."""
    trial.suggest_float("lr", 2e-3, 8e-3, log=True)
    trial.suggest_categorical("smoothing_loss", [0, 0.15])
    trial.suggest_float("time_masking", 0, 0.3)
    if trial.suggest_categorical("architecture", ["tecno", "lstm"]) == "tecno":
        trial.suggest_categorical("stages", [1, 2])
        trial.suggest_int("layers", 8, 11)
        trial.suggest_categorical("channels", [16, 32])
        trial.suggest_float("dropout", 0.1, 0.5)
    else:
        trial.suggest_categorical("hidden", [32, 64])
        trial.suggest_categorical("sequence_length", [100, 200, 500])
    trial.suggest_categorical("buffer_size", [1, 10, 30, 100, 200])
    trial.suggest_float("threshold", 0, 1)


def trial(config: dict[str, Any], job: dict[str, Any], videos: list[Any], classes: int) -> None:
    torch.manual_seed(job["seed"])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    videos = [(torch.tensor(x, device=device).float(), torch.tensor(y, device=device)) for x, y in videos]
    train, val = videos[: job["train"]], videos[job["train"] :]
    logits, picks = phases.fit_all(config | job["fixed"], train, val, classes, lambda s: tune.report({"score": s}))
    sure = cascade.confidences(logits, [labels.cpu().numpy() for _, labels in val])
    said = [
        cascade.decode(each.argmax(axis=1), *rest, config["buffer_size"], config["threshold"])
        for each, *rest in zip(logits, sure, picks, strict=True)
    ]
    score, name = phases.mean_accuracy(said, val), tune.get_context().get_trial_id()
    outputs = {"logits": np.concatenate(logits), "picks": np.concatenate(picks)}
    np.savez(Path(job["folder"], f"{name}.npz"), score=score, finished=time.time(), **outputs)
    tune.report({"score": score})


def main(job: dict[str, Any]) -> None:
    dataset = load_dataset(Workspace.open(job["workspace"]), job["data"])
    names = list(dataset.manifest.videos)[: job["train"] + job["val"]]
    videos = [(tool_signals(dataset.tools(name)), dataset.phases(name)) for name in names]
    stack.run(
        trial,
        {"job": job, "videos": videos, "classes": len(dataset.manifest.procedure.phases)},
        Path(job["folder"]),
        search_alg=OptunaSearch(space, "score", "max", points_to_evaluate=job["starting_points"], seed=job["seed"]),
        scheduler=ASHAScheduler(max_t=job["fixed"]["epochs"] + 1, grace_period=3, reduction_factor=2),
        num_samples=job["trials"],
        max_concurrent_trials=job["cores"],
        time_budget_s=job["seconds"],
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
