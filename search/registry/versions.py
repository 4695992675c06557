"""The commands on registered models: listing, comparing, rolling back and loading."""

import re

from mlflow.entities.model_registry import ModelVersion

from cholec.errors import InputError
from cholec.metrics.intervals import Difference, paired_difference
from cholec.recognizer import Recognizer
from cholec.settings import Frozen
from search.errors import one_line
from search.registry.lineage import Lineage
from search.registry.packaging import DAMAGE_ERRORS
from search.registry.store import Registry, checked_alias
from search.registry.version_files import fetched, has_files, is_ours, remedy, require_files
from search.tracking.client import needs_mlflow
from search.workspace.folder import Location, Workspace


class ListedVersion(Frozen):
    """One version. Most fields are None if `cholec promote` did not register it."""

    version: int
    aliases: list[str]
    objective: float | None
    generated: bool
    run_id: str | None
    search: str | None
    trial: str | None
    chosen_by: str | None
    data: str | None
    input: str | None
    architecture: str | None
    files_gone: bool


class ModelListing(Frozen):
    """Versions, by the name of their model."""

    models: dict[str, list[ListedVersion]]


class VersionComparison(ModelListing):
    """Two versions, and the first one's validation accuracy minus the second's."""

    difference: Difference


class Rollback(Frozen):
    """The version that an alias points at now, and the one that it pointed at before."""

    model: str
    alias: str
    version: int
    previous: int | None


@needs_mlflow()
def list_models(name: str | None = None, *, workspace: Location = None) -> ModelListing:
    """List the versions and aliases of the model `name`, or of every model, in the registry of `workspace`."""
    registry = Registry(Workspace.open(workspace), reading=True)
    models = {}
    for model in [name] if name else registry.names():
        aliases = registry.aliases(model)
        models[model] = [_listed(registry, version, aliases) for version in registry.versions(model).values()]
    return ModelListing(models=models)


@needs_mlflow()
def compare_versions(name: str, one: str | int, other: str | int, *, workspace: Location = None) -> VersionComparison:
    """Compare two versions on their validation videos, with a paired interval.

    Args:
        name: The model.
        one: An alias or a version's number.
        other: Another, whose scores are subtracted.
        workspace: The workspace; by default `CHOLEC_WORKSPACE` or ./cholec-workspace.
    """
    registry = Registry(Workspace.open(workspace), reading=True)
    versions = [registry.resolve(name, which) for which in (one, other)]
    first, second = (Lineage.from_tags(version.tags) for version in versions)
    if first is None or second is None:
        raise InputError("Those versions cannot be compared: `cholec promote` did not register both.")
    difference = first.difference_from(second)
    if difference:
        raise InputError(f"Those versions cannot be compared: they differ in their {difference}.")
    aliases = registry.aliases(name)
    return VersionComparison(
        models={name: [_listed(registry, version, aliases) for version in versions]},
        difference=paired_difference(first.per_video, second.per_video),
    )


@needs_mlflow()
def roll_back(name: str, *, workspace: Location = None, alias: str = "champion", to: int | None = None) -> Rollback:
    """Point an alias at the version that it pointed at before. A version whose files are gone is refused.

    Args:
        name: The model.
        workspace: The workspace; by default `CHOLEC_WORKSPACE` or ./cholec-workspace.
        alias: The alias to move.
        to: The number of a version to point it at instead.
    """
    checked_alias(alias)
    registry = Registry(Workspace.open(workspace))
    history = None
    if to is None:
        versions = registry.versions(name)
        history = [number for number in registry.history(name, alias) if number in versions]
        if not history:
            raise InputError(f"{name}@{alias} has no earlier version to go back to. Name one with --to.")
        to = history.pop()
    version = registry.resolve(name, to)
    if is_ours(version):
        require_files(registry, version)
    number = int(version.version)
    previous = registry.point(name, alias, number, history)
    return Rollback(model=name, alias=alias, version=number, previous=previous)


@needs_mlflow()
def load_model(model: str, *, workspace: Location = None, device: str | None = None) -> Recognizer:
    """Load a registered model. An architecture of the user's own runs from the model's copy of its code.

    Args:
        model: `NAME@ALIAS`, `NAME/VERSION` or, for the champion, `NAME`.
        workspace: The workspace; by default `CHOLEC_WORKSPACE` or ./cholec-workspace. Nothing is written to it.
        device: Where it runs, such as "cpu" or "cuda:1"; by default a GPU, if there is one.
    """
    name, *which = re.split("[@/]", model.removeprefix("models:/"), maxsplit=1)
    registry = Registry(Workspace.open(workspace), reading=True)
    version = registry.resolve(name, which[0] if which else "champion")
    with fetched(registry, version) as package:
        try:
            return package.load(device)
        except DAMAGE_ERRORS as error:
            raise InputError(f"The files of {model} are damaged ({one_line(error)}). {remedy(version)}") from None


def _listed(registry: Registry, version: ModelVersion, aliases: dict[str, int]) -> ListedVersion:
    number, lineage = int(version.version), Lineage.from_tags(version.tags)
    return ListedVersion(
        version=number,
        aliases=sorted(alias for alias, target in aliases.items() if target == number),
        objective=lineage.objective if lineage else None,
        generated=lineage.generated if lineage else False,
        run_id=version.run_id,
        search=lineage.search if lineage else None,
        trial=str(lineage.trial) if lineage else None,
        chosen_by=lineage.chosen_by if lineage else None,
        data=lineage.data if lineage else None,
        input=lineage.input if lineage else None,
        architecture=lineage.architecture if lineage else None,
        files_gone=is_ours(version) and not has_files(registry, version),
    )
