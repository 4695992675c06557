"""The MLflow store in use: the server that the user named, or SQLite in the workspace."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from search.errors import SearchError, one_line
from search.workspace.databases import database_url, require_local_disk
from search.workspace.folder import Workspace
from search.workspace.mlflow_internals import forget_artifact_folders, mlflow_schema

# By default a call to a dead server is retried for four minutes. The mirror does its own retrying.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
for _name in ("mlflow", "alembic", "urllib3"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)  # their errors also reach us as exceptions


def named_store() -> str | None:
    """Return the address of the store that the user named, or None where the workspace's own is used."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri(workspace: Workspace, reading: bool = False) -> str:
    """Return the store's address for `workspace`. A caller that is only `reading` can use one that is read-only."""
    schema = mlflow_schema(workspace.artifacts_uri)
    return named_store() or database_url(workspace, workspace.mlflow_file, schema, reading)


def check_store(workspace: Workspace) -> None:
    """Refuse a `workspace` that cannot hold the store, without the seconds that creating one takes."""
    if not named_store():
        require_local_disk(workspace)


def client_for(workspace: Workspace, reading: bool = False) -> MlflowClient:
    """Return a client of the store for `workspace`. A caller that is only `reading` can use one that is read-only."""
    uri = tracking_uri(workspace, reading)
    forget_artifact_folders()
    return MlflowClient(uri, uri)


@contextmanager
def needs_mlflow() -> Iterator[None]:
    """Turn MLflow's errors into a message without secrets."""
    try:
        yield
    except (MlflowException, SQLAlchemyError) as error:
        raise SearchError(f"MLflow failed: {one_line(error)}") from None
