"""Everything that touches MLflow's private names and tables. pyproject.toml holds MLflow to one minor version for it.

MLflow stores absolute paths to artifacts, and has no call that changes them, so a moved workspace needs its tables.
It has no public way to ask for its schema's version either, and would migrate some databases without a backup.
MLflow is imported where it is used, since that takes seconds.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from search.workspace.sqlite import Schema, refusing_damage, sqlite_url

_ARTIFACT_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def move_artifacts(file: Path, artifacts_uri: str) -> None:
    """Point every artifact path in the database `file` at `artifacts_uri`, in place of the folder that it names."""
    with refusing_damage(file), closing(sqlite3.connect(file, timeout=60)) as database, database:
        # The default experiment, number 0, is made with the database, directly under the artifacts' folder.
        (default,) = database.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0").fetchone()
        folders = {"old": default.removesuffix("0"), "new": f"{artifacts_uri}/"}
        for table, column in _ARTIFACT_COLUMNS:
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                folders,
            )


def repoint_version(file: Path, old_source: str, new_source: str) -> None:
    """Make the versions in the database `file` whose files were at `old_source` find them at `new_source`."""
    with refusing_damage(file), closing(sqlite3.connect(file, timeout=60)) as database, database:
        for column in ("source", "storage_location"):
            database.execute(f"UPDATE model_versions SET {column} = ? WHERE {column} = ?", (new_source, old_source))


def forget_artifact_folders() -> None:
    """Clear MLflow's memory of artifact folders. It goes by run id alone, and a copied workspace has the same ids."""
    from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

    _artifact_repos_cache.clear()


def _known_versions() -> list[str]:
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    scripts = ScriptDirectory.from_config(_get_alembic_config(db_url=""))
    return [script.revision for script in scripts.walk_revisions()]


def _migrate(file: Path) -> None:
    """Do what `mlflow db upgrade` does."""
    from mlflow.store.db.utils import _upgrade_db
    from sqlalchemy import create_engine

    engine = create_engine(sqlite_url(file))
    _upgrade_db(engine)
    engine.dispose()


def mlflow_schema(artifacts_uri: str) -> Schema:
    """Describe MLflow's database, for a workspace whose artifacts are at `artifacts_uri`."""

    def create(file: Path) -> None:
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        SqlAlchemyStore(sqlite_url(file), artifacts_uri).engine.dispose()

    def adapt_copy(file: Path) -> None:
        move_artifacts(file, artifacts_uri)

    return Schema("MLflow", create, _known_versions, _migrate, adapt_copy)
