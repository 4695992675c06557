"""Hyperparameter search for surgical phase recognition. The names below are the Python API."""

import os
from functools import wraps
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

_API = {  # imported on first use, so that `cholec --help` and `cholec status` need no torch
    "prepare": "search.workspace.datasets",
    "run_search": "search.running.driver",
    "search_status": "search.status.summary",
    "read_logs": "search.status.logs",
    "confirm": "search.results.confirmation",
    "score_on_test": "search.results.held_out",
    "write_report": "search.report.page",
    "promote": "search.registry.promotion",
    "dry_run": "search.running.estimate",
    "export_features": "search.results.export",
    "cache_usage": "search.results.cleanup",
    "rerun": "search.results.reproduction",
    "load_model": "search.registry.versions",
    "list_models": "search.registry.versions",
    "compare_versions": "search.registry.versions",
    "roll_back": "search.registry.versions",
    "score": "cholec.scoring",
    "InputError": "cholec.errors",
}
__all__ = list(_API)


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module 'search' has no attribute '{name}'")
    found = getattr(import_module(_API[name]), name)
    return found if name in ("load_model", "InputError") else _at_the_edge(found)


def _at_the_edge(command: Any) -> Any:
    @wraps(command)
    def call(*arguments: Any, **options: Any) -> Any:
        result = command(*arguments, **options)
        return result if isinstance(result, dict) else result.document()

    return call
