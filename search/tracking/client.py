"""The MLflow store in use: the server that the user named, or SQLite in the workspace."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

from search.errors import SearchError
from search.workspace.folder import Workspace
from search.workspace.sqlite import database_url

# By default a call to a dead server is retried for four minutes. The mirror does its own retrying.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
for _name in ("mlflow", "alembic", "urllib3"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)  # their errors also reach us as exceptions


def tracking_uri(workspace: Workspace) -> str:
    def create_schema(url: str) -> None:
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        SqlAlchemyStore(url, workspace.artifacts_uri).engine.dispose()

    return os.environ.get("MLFLOW_TRACKING_URI") or database_url(workspace, workspace.mlflow_file, create_schema)


def check_store(workspace: Workspace) -> None:
    """Refuse a workspace that cannot hold the store, without the seconds that creating one takes."""
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        workspace.sqlite_url(workspace.mlflow_file)


def client_for(workspace: Workspace) -> MlflowClient:
    uri = tracking_uri(workspace)
    # MLflow remembers artifact folders by run id alone, and a moved or copied workspace has the same ids.
    _artifact_repos_cache.clear()
    return MlflowClient(uri, uri)


@contextmanager
def needs_mlflow() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise SearchError(f"MLflow failed: {error.message[:400]}") from None
