"""Whether this machine is ready for a search."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import sqlalchemy
import torch
from huggingface_hub import constants as hub
from joblib import cpu_count

from cholec.device import default_device, native_precision, unusable_gpus
from cholec.errors import InputError
from cholec.settings import Frozen
from search.errors import SearchError, one_line
from search.workspace.databases import file_system, require_local_disk
from search.workspace.folder import Location, Workspace
from search.workspace.sqlite import check_integrity, sqlite_url

_ROOMY_BYTES = 20e9  # Cholec80's frames and a night's cache
_HUB_PREFIX = "models--timm--"


class Check(Frozen):
    ok: bool
    detail: str


class Examination(Frozen):
    ok: bool
    checks: dict[str, Check]


def _devices(home: Workspace) -> str:
    if cause := unusable_gpus():
        raise SearchError(cause)
    cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    described = ", ".join(f"{card.name} {card.total_memory / 2**30:.0f} GB" for card in cards)
    return f"{described or 'no GPU'}; {cpu_count()} cores; backbones run in {native_precision(default_device())}"


def _disk(home: Workspace) -> str:
    existing = next(folder for folder in (home.root, *home.root.parents) if folder.exists())
    if not os.access(existing, os.W_OK):
        raise InputError(f"{existing} cannot be written to")
    free = shutil.disk_usage(existing).free
    advice = "; the full Cholec80 wants about 20 GB" if free < _ROOMY_BYTES else ""
    return f"{free / 1e9:.0f} GB free at {home.root} ({file_system(existing)}){advice}"


def _weights(home: Workspace) -> str:
    folders = Path(hub.HF_HUB_CACHE).glob(f"{_HUB_PREFIX}*")
    names = ", ".join(sorted(folder.name.removeprefix(_HUB_PREFIX) for folder in folders))
    return f"on this machine: {names or 'none'}; others are downloaded when a space names them"


def _own_database(home: Workspace, file: Path) -> str:
    require_local_disk(home)
    if file.exists() and home.is_writable:
        check_integrity(file)
    return sqlite_url(file)


def _optuna(home: Workspace) -> str:
    url = os.environ.get("CHOLEC_STORAGE_URL")
    if not url:
        return _own_database(home, home.optuna_file)
    with sqlalchemy.create_engine(url).connect():
        return "the database at CHOLEC_STORAGE_URL answers"


def _mlflow(home: Workspace) -> str:
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        return _own_database(home, home.mlflow_file)
    from search.tracking.client import client_for  # takes seconds

    client_for(home).search_experiments(max_results=1)
    return "the server at MLFLOW_TRACKING_URI answers"


def _ray(home: Workspace) -> str:
    if not os.environ.get("RAY_ADDRESS"):
        return "starts on this machine, on loopback only"
    from search.running.cluster import connected  # takes seconds

    with connected(gpus=None, cpus=None) as resources:
        return f"{len(resources.nodes)} nodes, {resources.cpus} cores, {resources.gpus} GPUs"


_CHECKS: dict[str, Callable[[Workspace], str]] = {
    "devices": _devices,
    "disk": _disk,
    "weights": _weights,
    "optuna": _optuna,
    "mlflow": _mlflow,
    "ray": _ray,
}


def examine(workspace: Location) -> Examination:
    """Run every check for `workspace`, which need not exist yet. Only the servers that the user named are contacted."""
    home = Workspace.open(workspace)
    checks = {}
    for name, check in _CHECKS.items():
        try:
            checks[name] = Check(ok=True, detail=check(home))
        except Exception as error:  # finding out what fails is the job
            checks[name] = Check(ok=False, detail=one_line(error, 500))
    return Examination(ok=all(check.ok for check in checks.values()), checks=checks)
