"""Keeping the demo off a user's own files, and off their dataset, search or model that is also named `demo`."""

import tempfile
from pathlib import Path
from typing import NoReturn

from cholec.data.dataset import Manifest
from cholec.errors import InputError
from search.plan import Search
from search.registry.store import Registry
from search.tracking.client import needs_mlflow
from search.workspace.datasets import load_dataset, prepare
from search.workspace.folder import Workspace

NAME = "demo"


def files_to_copy(generated: Path, folder: Path) -> dict[Path, bytes]:
    """Return the content of each file under `generated`, by its path under `folder`, unless it is there already."""
    contents = {}
    for file in sorted(filter(Path.is_file, generated.rglob("*"))):
        target, content = folder / file.relative_to(generated), file.read_bytes()
        if not target.is_file() or target.read_bytes() != content:
            contents[target] = content
    return contents


@needs_mlflow()
def refuse_namesakes(workspace: Workspace, generated: Path) -> None:
    """Raise `InputError` unless all that is named `demo` in `workspace` came from the videos in `generated`."""
    dataset = load_dataset(workspace, NAME).manifest if NAME in workspace.datasets() else None
    plan = Search.open(workspace, NAME).plan if NAME in workspace.searches() else None
    if dataset or plan:
        own = _manifest_of(generated)
        if dataset and not _same_videos(dataset, own):
            _refuse(workspace, "dataset")
        if plan and not _same_videos(plan.data, own):
            _refuse(workspace, "search")

    if workspace.mlflow_file.exists():
        registry = Registry(workspace, reading=True)
        versions = registry.versions(NAME).values() if registry.find(NAME) else []
        for version in versions:
            if plan is None or version.tags.get("search_id") != plan.id:
                _refuse(workspace, "model")


def _manifest_of(generated: Path) -> Manifest:
    with tempfile.TemporaryDirectory() as scratch:
        prepare(generated, NAME, workspace=scratch)
        return load_dataset(Workspace.open(scratch), NAME).manifest


def _same_videos(manifest: Manifest, own: Manifest) -> bool:
    """Labels tell, since another release of the video encoder may give other pictures."""
    return manifest.procedure.generated and manifest.name == own.name and _labels(manifest) == _labels(own)


def _labels(manifest: Manifest) -> dict[str, str]:
    return {name: video.labels for name, video in manifest.videos.items()}


def _refuse(workspace: Workspace, kind: str) -> NoReturn:
    raise InputError(f"{workspace.root} has a {kind} of your own named '{NAME}'. Give the demo another --workspace.")
