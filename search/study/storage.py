"""Optuna's storage, which is the record of a search's trials, and reading it."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from cholec.errors import InputError
from search.errors import SearchError, one_line
from search.plan import Search
from search.trial.kinds import Level
from search.trial.records import Record
from search.workspace.databases import database_url
from search.workspace.sqlite import Schema, check_integrity, damaged, sqlite_url
from search.workspace.stored import parse_stored

RECORD_ATTRIBUTE = "record"
_TRIALS_FOR_IMPORTANCE = 4
optuna.logging.set_verbosity(optuna.logging.ERROR)


def _create(file: Path) -> None:
    RDBStorage(sqlite_url(file)).engine.dispose()


def _versions() -> list[str]:
    return RDBStorage("sqlite:///:memory:").get_all_versions()


def _migrate(file: Path) -> None:
    storage = RDBStorage(sqlite_url(file), skip_compatibility_check=True, skip_table_creation=True)
    storage.upgrade()
    storage.engine.dispose()


_SCHEMA = Schema("Optuna", _create, _versions, _migrate)


def open_storage(search: Search, reading: bool = False) -> RDBStorage:
    """Open the database that holds the trials of `search`. A caller that is only `reading` needs no write access."""
    workspace = search.workspace
    if not search.plan.shared_storage:
        if not workspace.optuna_file.exists() and search.is_saved:
            raise SearchError(f"{workspace.optuna_file}, which holds the trials, is gone. Restore it from a backup.")
        url = database_url(workspace, workspace.optuna_file, _SCHEMA, reading)
        if not reading:
            check_integrity(workspace.optuna_file)  # writing could make the damage worse
        return RDBStorage(url, engine_kwargs={"connect_args": {"timeout": 60}})
    server = os.environ.get("CHOLEC_STORAGE_URL")
    if not server:
        raise InputError(f"The trials of '{search.plan.name}' are in a database server. Set CHOLEC_STORAGE_URL to it.")
    try:
        return RDBStorage(server, engine_kwargs={"pool_pre_ping": True})
    except Exception as error:  # SQLAlchemy's, the driver's, or a missing driver's
        raise SearchError(f"Could not open CHOLEC_STORAGE_URL: {one_line(error)}") from None


def study_name(search: Search, level: Level) -> str:
    """Return Optuna's name for one `level` of `search`."""
    return f"{search.plan.name}/{level}/{search.plan.id}"


def record_of(trial: FrozenTrial, with_recipe: bool = True) -> Record | None:
    """Return the record that `trial` holds, if it has one. `with_recipe` is as for `read_records`."""
    written = trial.user_attrs.get(RECORD_ATTRIBUTE)
    if not written:
        return None
    stored = written if with_recipe else json.loads(written) | {"recipe": None}
    return parse_stored(Record, stored, f"Trial {trial.number}", "Restore Optuna's database from a backup.")


@contextmanager
def needs_storage(search: Search) -> Iterator[None]:
    """Turn the errors of the database that holds the trials of `search` into a message."""
    try:
        yield
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = error.__cause__ or error
        if search.plan.shared_storage:
            raise SearchError(f"The database at CHOLEC_STORAGE_URL failed: {one_line(cause)}") from None
        raise damaged(search.workspace.optuna_file, cause) from None


def _stored_trials(search: Search, level: Level) -> list[FrozenTrial]:
    with needs_storage(search):
        storage = open_storage(search, reading=True)
        try:
            study_id = storage.get_study_id_from_name(study_name(search, level))
        except KeyError:  # the level has not started
            return []
        return storage.get_all_trials(study_id, deepcopy=False)


def read_records(search: Search, level: Level, with_recipes: bool = True) -> list[Record]:
    """Return the records of a level's trials, in order.

    Args:
        search: Whose trials to read.
        level: Backbones or phase models.
        with_recipes: If false, each `recipe` is None. No architecture of the user's then needs to be installed.
    """
    records = (record_of(trial, with_recipes) for trial in _stored_trials(search, level))
    return [record for record in records if record]


def ranked(records: Iterable[Record]) -> list[Record]:
    """Return the complete trials among `records`, best first. The earlier wins a tie."""
    complete = [record for record in records if record.state == "complete"]
    return sorted(complete, key=lambda record: (-(record.objective or 0), record.number))


def importances(search: Search) -> dict[str, float]:
    """Return each phase-model parameter's share in `search`, by PED-ANOVA, or nothing if too few trials completed."""
    trials = _stored_trials(search, "phase_model")
    sampled = [trial for trial in trials if trial.state == TrialState.COMPLETE and trial.params]
    if len(sampled) < _TRIALS_FOR_IMPORTANCE or len({trial.value for trial in sampled}) < 2:
        return {}
    study = optuna.create_study(direction="maximize")
    study.add_trials(sampled)
    with warnings.catch_warnings(action="ignore"):  # Optuna calls it experimental
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)
