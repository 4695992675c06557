"""Ray Tune with its Optuna searcher, ASHA and MLflow callback, as their tutorials join them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from search.running.cluster import connected  # first: it switches off the libraries' calls to the outside

# isort: split
import torch
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback


def run(
    trainable: Callable[..., None],
    data: dict[str, Any],
    folder: Path,
    space: dict[str, Any] | None = None,
    **tuning: Any,
) -> tune.ResultGrid:
    """One trial on each core, or GPU. `data` is kept in Ray's object store."""
    with connected(None, None):
        resources = {"cpu": 1, "gpu": int(torch.cuda.is_available())}
        logger = MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="baseline")
        return tune.Tuner(
            tune.with_resources(tune.with_parameters(trainable, **data), resources),
            param_space=space,
            tune_config=tune.TuneConfig(metric="score", mode="max", reuse_actors=True, **tuning),
            run_config=tune.RunConfig(storage_path=str(folder / "tune"), callbacks=[logger], verbose=0),
        ).fit()
