"""Writing a trial's start and its end into Optuna's tables, each in one transaction.

Optuna's own calls take several queries for each parameter, and three transactions for an end. A test holds the rows
that are written here equal to theirs. Nothing is checked: the study in memory has done so, and a search has one driver.
"""

import json
from datetime import UTC, datetime
from typing import Any

from optuna.distributions import distribution_to_json
from optuna.storages import RDBStorage
from optuna.storages._rdb import models
from optuna.trial import FrozenTrial

_TRIALS: Any = models.TrialModel.__table__
_NOTES: Any = models.TrialUserAttributeModel.__table__


def _utc(moment: datetime | None) -> datetime | None:
    return moment and moment.astimezone(UTC).replace(tzinfo=None)


def _insert(connection: Any, trial_id: int, tables: dict[Any, list[dict[str, Any]]]) -> None:
    for model, rows in tables.items():
        if rows:
            connection.execute(model.__table__.insert(), [row | {"trial_id": trial_id} for row in rows])


def store_start(storage: RDBStorage, study_id: int, trial: FrozenTrial, record: str) -> int:
    """The new trial's id in the database."""
    start = {"study_id": study_id, "number": trial.number, "state": trial.state}
    params = [
        {
            "param_name": name,
            "param_value": kind.to_internal_repr(trial.params[name]),
            "distribution_json": distribution_to_json(kind),
        }
        for name, kind in trial.distributions.items()
    ]
    notes = {models.TrialUserAttributeModel: {"record": record}, models.TrialSystemAttributeModel: trial.system_attrs}
    tables = {model: [{"key": k, "value_json": json.dumps(v)} for k, v in own.items()] for model, own in notes.items()}
    with storage.engine.begin() as connection:
        added: Any = connection.execute(_TRIALS.insert(), start | {"datetime_start": _utc(trial.datetime_start)})
        _insert(connection, trial_id := added.inserted_primary_key[0], tables | {models.TrialParamModel: params})
    return trial_id


def store_end(storage: RDBStorage, trial_id: int, trial: FrozenTrial, record: str) -> None:
    """All of the trial's values must be finite."""
    tables = {
        models.TrialValueModel: [
            {"objective": 0, "value": value, "value_type": "FINITE"} for value in trial.values or ()
        ],
        models.TrialIntermediateValueModel: [
            {"step": step, "intermediate_value": value, "intermediate_value_type": "FINITE"}
            for step, value in trial.intermediate_values.items()
        ],
    }
    end = {"state": trial.state, "datetime_complete": _utc(trial.datetime_complete)}
    own_record = (_NOTES.c.trial_id == trial_id) & (_NOTES.c.key == "record")
    with storage.engine.begin() as connection:
        connection.execute(_TRIALS.update().where(_TRIALS.c.trial_id == trial_id), end)
        connection.execute(_NOTES.update().where(own_record), {"value_json": json.dumps(record)})
        _insert(connection, trial_id, tables)
