"""The workspace's prepared datasets."""

from collections.abc import Iterable
from pathlib import Path

from cholec.data import prepare as importing
from cholec.data.dataset import Dataset, Manifest, unused_files
from cholec.data.description import DatasetDescription, dataset_file
from cholec.data.summary import DatasetSummary
from cholec.errors import InputError
from cholec.files.writing import write_text
from search.workspace.cache import guarded
from search.workspace.folder import HASHED_NAME, Location, Workspace, checked_name
from search.workspace.stored import read_stored


def prepare(
    folder: str | Path,
    name: str,
    *,
    workspace: Location = None,
    layout: str | None = None,
    fps: float | None = None,
    first_id: int | None = None,
    on_progress: importing.OnProgress = lambda done, total: None,
) -> DatasetSummary:
    """Check and import a dataset, and return its summary. Searches keep the version that they started on.

    Args:
        folder: The dataset's folder, which is only read. A `dataset.yaml` in it describes it.
        name: The dataset's name in the workspace.
        workspace: The workspace, which is created if need be.
        layout: The name of a shipped description of a public dataset. `dataset.yaml` may change parts of it.
        fps: The rate that frame numbers count in.
        first_id: The id of the first phase, 0 or 1, where the files hold ids.
        on_progress: Called with the samples done and the samples in all, from several threads.
    """
    folder = Path(folder)
    checked_name(name, "dataset")
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    description = DatasetDescription.read(dataset_file(folder), layout=layout, fps=fps, first_id=first_id)
    home = Workspace.open(workspace, create=True)
    with guarded(home.data):  # until the manifest names the new files, pruning would take them for unused
        dataset, summary = importing.prepare(folder, home.data, name, description, on_progress)
        write_text(home.dataset_file(name), dataset.manifest.model_dump_json(indent=1))
    return summary


def load_dataset(workspace: Workspace, name: str) -> Dataset:
    """Return the dataset that was last prepared as `name` in `workspace`."""
    workspace.require("dataset", name, workspace.datasets())
    file = workspace.dataset_file(name)
    return Dataset(workspace.data, read_stored(Manifest, file, "Run `cholec prepare` again."))


def prune_data(workspace: Workspace, pinned: Iterable[Manifest]) -> int:
    """Remove the frames, scans, labels and features that nothing uses, and return the bytes freed.

    The users are the datasets of `workspace`, and the manifests that searches have `pinned`. While a dataset is being
    prepared, nothing is removed.
    """
    freed = 0
    try:
        with guarded(workspace.data, pruning=True):
            current = [load_dataset(workspace, name).manifest for name in workspace.datasets()]
            for file in unused_files(workspace.data, [*current, *pinned]):
                if HASHED_NAME.fullmatch(file.name):
                    freed += file.stat().st_size
                    file.unlink()
    except BlockingIOError:
        return 0
    return freed
