"""Where a version's files are kept.

Each version's files are a logged model in an experiment of the registered model's own. `mlflow gc` deletes a run's
files even if a version points at them, but it spares such a logged model, also when its experiment is deleted.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlflow.artifacts import download_artifacts, list_artifacts
from mlflow.entities import LoggedModel
from mlflow.entities.model_registry import ModelVersion

from cholec.errors import InputError
from search.registry.packaging import FORMAT, WEIGHTS_FOLDER, Package
from search.registry.store import Registry
from search.tracking.client import named_store
from search.workspace.mlflow_internals import repoint_version

_SAVED_FILES = {"recognizer.json", "weights.safetensors"}
_IN_A_RUN = re.compile(r".*/artifacts/model-[0-9a-f]{8}")  # where format 1 put its files


def is_ours(version: ModelVersion) -> bool:
    """Say whether `cholec promote` registered `version`."""
    return version.tags.get("format", "").isdecimal()


def owns_files(version: ModelVersion) -> bool:
    """Say whether the files of `version` outlive its trial's run."""
    return not _IN_A_RUN.fullmatch(str(version.source))


def has_files(registry: Registry, version: ModelVersion) -> bool:
    """Say whether the settings and weights of `version` are still in the store of `registry`."""
    listed = list_artifacts(f"{version.source}/{WEIGHTS_FOLDER}", tracking_uri=registry.uri)
    return {Path(file.path).name for file in listed} >= _SAVED_FILES


def require_files(registry: Registry, version: ModelVersion) -> None:
    """Raise `InputError` if the files of `version` are gone from the store of `registry`."""
    if not has_files(registry, version):
        raise InputError(f"The files of version {version.version} of '{version.name}' are gone. {remedy(version)}")


def remedy(version: ModelVersion) -> str:
    """Return a sentence that says how to register the model of `version` again."""
    return f"Promote trial {version.tags.get('trial')} of the search '{version.tags.get('search')}' again."


@contextmanager
def fetched(registry: Registry, version: ModelVersion) -> Iterator[Package]:
    """Yield a temporary copy of the files of `version`, from the store of `registry`."""
    name = f"Version {version.version} of '{version.name}'"
    if not is_ours(version):
        raise InputError(f"{name} was not registered by `cholec promote`.")
    stored_format = int(version.tags["format"])
    if stored_format > FORMAT:
        raise InputError(f"{name} was registered by a newer release. Upgrade cholec-search.")
    require_files(registry, version)
    with tempfile.TemporaryDirectory() as scratch:
        folder = download_artifacts(version.source, dst_path=scratch, tracking_uri=registry.uri)
        yield Package(Path(folder), stored_format)


def store_files(registry: Registry, name: str, package: Package, run_id: str | None) -> LoggedModel:
    """Copy a model's files into the store, and return the logged model that holds them.

    Args:
        registry: The registry whose store takes them.
        name: The registered model that they are for.
        package: The files.
        run_id: The run of the trial that trained the model.
    """
    client = registry.client
    logged = client.create_logged_model(_experiment_id(registry, name), "recognizer", source_run_id=run_id)
    client.log_model_artifacts(logged.model_id, str(package.folder))
    return client.finalize_logged_model(logged.model_id, "READY")


def take_files_out_of_runs(registry: Registry) -> None:
    """Give files of their own to the versions in `registry` that release 0.1.0 stored in their trials' runs.

    MLflow has no call that changes where a version's files are, so this does nothing on a server.
    """
    if named_store():
        return
    for version in registry.client.search_model_versions():
        if is_ours(version) and not owns_files(version) and has_files(registry, version):
            with fetched(registry, version) as package:
                logged = store_files(registry, version.name, package, version.run_id)
            repoint_version(registry.workspace.mlflow_file, str(version.source), logged.artifact_location)


def _experiment_id(registry: Registry, name: str) -> str:
    title = f"cholec model: {name}"  # no dataset's experiment has a colon in its name
    experiment = registry.client.get_experiment_by_name(title)
    if experiment is None:
        folder = None if named_store() else f"{registry.workspace.artifacts_uri}/registry"
        return registry.client.create_experiment(title, folder, {"mlflow.experimentKind": "custom_model_development"})
    if experiment.lifecycle_stage != "active":
        registry.client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id
