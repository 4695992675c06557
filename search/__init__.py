"""Hyperparameter search for surgical phase recognition. The names below are the Python API."""

import os
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING, ParamSpec

# Libraries read these as they are imported, here and in the processes that we start. This is patient video.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too, keeps Ray on loopback unless it is given an address
)

_Arguments = ParamSpec("_Arguments")


def _returning_json(command: "Callable[_Arguments, Frozen]") -> "Callable[_Arguments, Document]":
    """This is the API's edge, where a typed result becomes the dictionary that `--json` prints."""

    @wraps(command, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> "Document":
        return command(*arguments, **options).document()

    return call


# Each name is imported at its first use, so that `cholec --help` and `cholec status` need no torch.
_COMMANDS = {
    "prepare": "search.workspace.datasets",
    "run_search": "search.running.driver",
    "dry_run": "search.running.estimate",
    "search_status": "search.status.summary",
    "read_logs": "search.status.logs",
    "confirm": "search.results.confirmation",
    "score_on_test": "search.results.held_out",
    "export_features": "search.results.export",
    "rerun": "search.results.reproduction",
    "cache_usage": "search.results.cleanup",
    "write_report": "search.report.page",
    "promote": "search.registry.promotion",
    "list_models": "search.registry.versions",
    "compare_versions": "search.registry.versions",
    "roll_back": "search.registry.versions",
    "score": "cholec.scoring",
}
_OTHER_NAMES = {"load_model": "search.registry.versions", "InputError": "cholec.errors", "SearchError": "search.errors"}

if TYPE_CHECKING:  # the same names, for editors and mypy
    from cholec import scoring
    from cholec.errors import InputError as InputError
    from cholec.settings import Document, Frozen
    from search.errors import SearchError as SearchError
    from search.registry import promotion, versions
    from search.registry.versions import load_model as load_model
    from search.report import page
    from search.results import cleanup, confirmation, export, held_out, reproduction
    from search.running import driver, estimate
    from search.status import logs, summary
    from search.workspace import datasets

    prepare = _returning_json(datasets.prepare)
    run_search = _returning_json(driver.run_search)
    dry_run = _returning_json(estimate.dry_run)
    search_status = _returning_json(summary.search_status)
    read_logs = _returning_json(logs.read_logs)
    confirm = _returning_json(confirmation.confirm)
    score_on_test = _returning_json(held_out.score_on_test)
    export_features = _returning_json(export.export_features)
    rerun = _returning_json(reproduction.rerun)
    cache_usage = _returning_json(cleanup.cache_usage)
    write_report = _returning_json(page.write_report)
    promote = _returning_json(promotion.promote)
    list_models = _returning_json(versions.list_models)
    compare_versions = _returning_json(versions.compare_versions)
    roll_back = _returning_json(versions.roll_back)
    score = _returning_json(scoring.score)
else:
    __all__ = [*_COMMANDS, *_OTHER_NAMES]

    def __getattr__(name: str) -> object:
        if name in _COMMANDS:
            found = _returning_json(getattr(import_module(_COMMANDS[name]), name))
        elif name in _OTHER_NAMES:
            found = getattr(import_module(_OTHER_NAMES[name]), name)
        else:
            raise AttributeError(f"module 'search' has no attribute '{name}'")
        globals()[name] = found
        return found

    def __dir__() -> list[str]:
        return __all__
