"""The workspace's prepared datasets."""

import json
from pathlib import Path
from typing import Any

from cholec.data import prepare as importing
from cholec.data.dataset import Dataset, Manifest
from cholec.data.procedure import Procedure, dataset_file
from cholec.data.summary import summarize
from cholec.files.writing import write_text
from search.workspace.folder import Location, Workspace


def prepare(
    folder: str | Path,
    name: str,
    *,
    workspace: Location = None,
    fps: float | None = None,
    first_id: int | None = None,
    on_progress: importing.OnProgress = lambda done, total: None,
) -> dict[str, Any]:
    """Check and import `folder`, and return its summary. Searches keep the version that they started on."""
    home, folder = Workspace.open(workspace), Path(folder)
    file = home.dataset_file(name)
    procedure = Procedure.read(dataset_file(folder), fps=fps, first_id=first_id)
    dataset = importing.prepare(folder, home.data, name, procedure, on_progress)
    Workspace.open(home, create=True)
    write_text(file, dataset.manifest.model_dump_json(indent=1))
    return summarize(dataset)


def load_dataset(workspace: Workspace, name: str) -> Dataset:
    workspace.require("dataset", name, workspace.datasets())
    file = workspace.dataset_file(name)
    return Dataset(workspace.data, Manifest.parse_stored(json.loads(file.read_bytes()), file))
