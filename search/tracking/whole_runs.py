"""Writing finished runs into the workspace's own MLflow database, all in one transaction.

MLflow's client takes about ten transactions for a run, and builds an object for every value. A test holds the rows
that are written here equal to the client's.
"""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.store.tracking.dbmodels.models import SqlLatestMetric, SqlMetric, SqlParam, SqlRun, SqlTag
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import append_to_uri_path

from search.tracking.run_contents import Point


@dataclass(frozen=True)
class WholeRun:
    status: str
    start_time: int
    end_time: int
    tags: dict[str, str]
    params: dict[str, str]
    points: list[Point]  # in the order of their steps
    files: dict[str, str]


def _add(session: Any, experiment: Experiment, run: WholeRun) -> str:
    run_id = uuid.uuid4().hex
    artifacts = append_to_uri_path(experiment.artifact_location, run_id, "artifacts")
    (folder := Path(local_file_uri_to_path(artifacts))).mkdir(parents=True)
    for name, text in run.files.items():
        (folder / name).write_text(text, "utf-8")
    info = {
        "name": run.tags["mlflow.runName"],
        "user_id": run.tags["mlflow.user"],
        "experiment_id": int(experiment.experiment_id),
        "artifact_uri": artifacts,
        "status": run.status,
        "start_time": run.start_time,
        "end_time": run.end_time,
        "source_type": "UNKNOWN",
    }
    points = [dict(zip(("key", "value", "timestamp", "step"), point, strict=True)) for point in run.points]
    tables: dict[Any, list[Any]] = {
        SqlRun: [info | dict.fromkeys(("source_name", "entry_point_name", "source_version"), "")],
        SqlTag: [{"key": key, "value": value} for key, value in run.tags.items()],
        SqlParam: [{"key": key, "value": value} for key, value in run.params.items()],
        SqlMetric: points,
        SqlLatestMetric: list({point["key"]: point for point in points}.values()),
    }
    for model, rows in tables.items():
        if rows:
            session.execute(model.__table__.insert(), [row | {"run_uuid": run_id} for row in rows])
    return run_id


def insert(client: MlflowClient, experiment: Experiment, runs: list[WholeRun]) -> list[str]:
    """The new runs' ids."""
    with client._tracking_client.store.ManagedSessionMaker(read_only=False) as session:
        return [_add(session, experiment, run) for run in runs]
