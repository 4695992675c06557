"""Whether this machine is ready for a search."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from joblib import cpu_count

from cholec.errors import InputError
from search.workspace.folder import Location, Workspace, file_system

_ROOMY_BYTES = 20e9  # Cholec80's frames and a night's cache


def _devices(home: Workspace) -> str:
    import torch

    from cholec.device import native_precision

    cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    described = [f"{card.name} {card.total_memory / 2**30:.0f} GB" for card in cards]
    precision = native_precision(torch.device("cuda" if cards else "cpu"))
    return f"{', '.join(described) or 'no GPU'}; {cpu_count()} cores; backbones run in {precision}"


def _disk(home: Workspace) -> str:
    existing = next(folder for folder in (home.root, *home.root.parents) if folder.exists())
    if not os.access(existing, os.W_OK):
        raise InputError(f"{existing} cannot be written to")
    free = shutil.disk_usage(existing).free
    advice = "; the full Cholec80 wants about 20 GB" if free < _ROOMY_BYTES else ""
    return f"{free / 1e9:.0f} GB free at {home.root} ({file_system(existing)}){advice}"


def _weights(home: Workspace) -> str:
    from huggingface_hub import constants

    names = sorted(
        folder.name.removeprefix("models--timm--") for folder in Path(constants.HF_HUB_CACHE).glob("models--timm--*")
    )
    return f"on this machine: {', '.join(names) or 'none'}; others are downloaded when a space names them"


def _optuna(home: Workspace) -> str:
    import sqlalchemy

    if not (url := os.environ.get("CHOLEC_STORAGE_URL")):
        return home.sqlite_url(home.root / "optuna.db")
    with sqlalchemy.create_engine(url).connect() as connection:
        return f"{connection.engine.url} answers"  # the URL's text hides its password


def _mlflow(home: Workspace) -> str:
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        return home.sqlite_url(home.mlflow_file)
    from search.tracking.client import client_for

    client_for(home).search_experiments(max_results=1)
    return "the server at MLFLOW_TRACKING_URI answers"


def _ray(home: Workspace) -> str:
    if not os.environ.get("RAY_ADDRESS"):
        return "starts on this machine, on loopback only"
    from search.running.cluster import connected

    with connected(None, None) as resources:
        return f"{len(resources.nodes)} nodes, {sum(cpus for cpus, _ in resources.nodes)} cores, {resources.gpus} GPUs"


def doctor(*, workspace: Location = None) -> dict[str, Any]:
    """Contacts only the servers that the environment names."""
    home, found = Workspace.open(workspace), {}
    checks: list[Callable[[Workspace], str]] = [_devices, _disk, _weights, _optuna, _mlflow, _ray]
    for check in checks:
        try:
            outcome = {"ok": True, "detail": check(home)}
        except Exception as error:  # finding out what fails is the job
            outcome = {"ok": False, "detail": " ".join(str(error).split())[:300]}
        found[check.__name__.strip("_")] = outcome
    return {"ok": all(outcome["ok"] for outcome in found.values()), "checks": found}
