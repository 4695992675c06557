"""Registering a trial's model, and moving an alias to it unless that would be a step back."""

import tempfile
from pathlib import Path

from filelock import FileLock
from mlflow.entities.model_registry import ModelVersion

from cholec.errors import InputError
from cholec.settings import Frozen
from search.errors import without_secrets
from search.plan import Search
from search.registry.gate import refuse_step_back, with_confirmation
from search.registry.lineage import Lineage
from search.registry.packaging import DAMAGE_ERRORS, FORMAT, Package, package
from search.registry.replay import refuse_unless_as_scored
from search.registry.store import Registry, checked_alias
from search.registry.version_files import fetched, owns_files, store_files, take_files_out_of_runs
from search.results.finalists import Finalist, pick
from search.tracking.client import needs_mlflow
from search.tracking.runs import Runs
from search.trial.kinds import ChosenBy
from search.workspace.folder import Location, checked_name


class Promotion(Frozen):
    """The version that holds a trial's model, and the alias that points at it."""

    model: str
    version: int
    alias: str
    previous: int | None  # the version that the alias pointed at before
    created: bool  # False if this model was a version already
    trial: int
    chosen_by: ChosenBy
    objective: float
    generated: bool
    tracking_uri: str  # without its user name and password


@needs_mlflow()
def promote(
    name: str,
    model: str,
    *,
    workspace: Location = None,
    alias: str = "champion",
    trial: int | None = None,
    force: bool = False,
) -> Promotion:
    """Register a search's winner as a version of a model, and point an alias at it.

    The packaged model must first give what the search scored on a validation video. A model that is a version already
    is not registered again, as long as that version's files are whole.

    Args:
        name: The search.
        model: The registered model's name.
        workspace: The workspace; by default `CHOLEC_WORKSPACE` or ./cholec-workspace.
        alias: The alias to move.
        trial: A trial to register instead of the winner.
        force: Whether to move the alias even if its holder is better, or cannot be compared.
    """
    checked_name(model, "model")
    checked_alias(alias)
    with Search.reading(workspace, name) as search, tempfile.TemporaryDirectory() as scratch:
        finalist = pick(search, trial)
        registry = Registry(search.workspace)
        run = finalist.run()
        recognizer = finalist.recognizer(run.features, run.cascade)
        packaged = package(recognizer, Path(scratch))
        refuse_unless_as_scored(packaged, finalist, run)
        lineage = with_confirmation(Lineage.of(finalist), search.workspace)
        lineage = lineage.model_copy(update={"content": packaged.content()})

        with FileLock(search.workspace.root / "promote.lock"):
            take_files_out_of_runs(registry)
            existing = _version_with(registry, model, lineage)
            if not force:
                _pass_gate(registry, model, alias, lineage, existing)
            if existing:
                _record_confirmation(registry, existing, lineage)
            version = existing or _register(registry, model, packaged, lineage, finalist)
            previous = registry.point(model, alias, int(version.version))

    return Promotion(
        model=model,
        version=int(version.version),
        alias=alias,
        previous=previous,
        created=existing is None,
        trial=lineage.trial,
        chosen_by=finalist.chosen_by,
        objective=lineage.objective,
        generated=lineage.generated,
        tracking_uri=without_secrets(registry.uri),
    )


def _version_with(registry: Registry, model: str, lineage: Lineage) -> ModelVersion | None:
    """Return the version that already holds this model in whole files of its own, if there is one."""
    if registry.find(model) is None:
        return None
    for version in registry.versions(model).values():
        other = Lineage.from_tags(version.tags)
        if other is None or not owns_files(version):
            continue
        if other.format < FORMAT:  # under MLflow it runs its release's code, which needs that release's libraries
            continue
        likely = other.content == lineage.content or _same_trial(other, lineage)
        if likely and _stored_content(registry, version) == lineage.content:
            return version
    return None


def _same_trial(one: Lineage, other: Lineage) -> bool:
    return (one.search_id, one.trial) == (other.search_id, other.trial)


def _stored_content(registry: Registry, version: ModelVersion) -> str | None:
    try:
        with fetched(registry, version) as stored:
            return stored.content() if stored.is_whole() else None
    except (InputError, *DAMAGE_ERRORS):
        return None


def _pass_gate(registry: Registry, model: str, alias: str, candidate: Lineage, existing: ModelVersion | None) -> None:
    if registry.find(model) is None or alias not in registry.aliases(model):
        return
    version = registry.resolve(model, alias)
    if existing and existing.version == version.version:
        return
    holder = Lineage.from_tags(version.tags)
    if holder is None:
        raise InputError(f"{model}@{alias} was not registered by `cholec promote`, so it has no scores. Use --force.")
    refuse_step_back(candidate, with_confirmation(holder, registry.workspace), f"{model}@{alias}")


def _record_confirmation(registry: Registry, version: ModelVersion, lineage: Lineage) -> None:
    """Other workspaces that share the registry can learn of a later confirmation only from the version's tags."""
    stored = Lineage.from_tags(version.tags)
    if stored is None or not _same_trial(stored, lineage):
        return
    for name, value in lineage.tags().items():
        if name in ("confirmed_objective", "folds_objective"):
            registry.client.set_model_version_tag(version.name, version.version, name, value)


def _register(registry: Registry, model: str, packaged: Package, lineage: Lineage, finalist: Finalist) -> ModelVersion:
    run_id = Runs(finalist.search).run_of(finalist.record)
    files = store_files(registry, model, packaged, run_id)
    if registry.find(model) is None:
        registry.client.create_registered_model(model, description="Surgical phase recognition, from `cholec promote`.")
    return registry.client.create_model_version(
        model, files.artifact_location, run_id, lineage.tags(), description=lineage.summary(), model_id=files.model_id
    )
