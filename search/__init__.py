"""Hyperparameter search for surgical phase recognition. The names below are the Python API."""

import gc
import os
from importlib import import_module
from typing import Any

# Libraries read these as they are imported, here and in the processes that we start. This is patient video.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too, keeps Ray on loopback unless it is given an address
)

FEW_COLLECTIONS = 200_000  # importing torch, or reading annotations, makes many objects and little garbage
if os.environ.get("CHOLEC_WORKER"):
    gc.set_threshold(FEW_COLLECTIONS)

_API = {  # imported on first use, so that `cholec --help` and `cholec status` need no torch
    "prepare": "search.datasets",
    "run_search": "search.driver",
    "search_status": "search.status",
    "confirm": "search.confirmation",
    "score_on_test": "search.testing",
    "write_report": "search.report.page",
    "promote": "search.promotion",
    "dry_run": "search.estimate",
    "export_features": "search.export",
    "cache_usage": "search.cleanup",
    "rerun": "search.reproduction",
    "load_model": "search.registry",
    "list_models": "search.registry",
    "compare_versions": "search.registry",
    "roll_back": "search.registry",
    "score": "cholec.scoring",
    "InputError": "cholec.errors",
}
__all__ = list(_API)


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module 'search' has no attribute '{name}'")
    return getattr(import_module(_API[name]), name)
