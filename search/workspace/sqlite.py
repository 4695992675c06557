"""Creating the workspace's SQLite databases."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from cholec.files.writing import atomic
from search.workspace.folder import Workspace


def database_url(workspace: Workspace, file: Path, create_schema: Callable[[str], None]) -> str:
    """The URL of `file`. A new one is built under another name, since a kill would leave it unopenable."""
    url = workspace.sqlite_url(file)
    if not file.exists():
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                with atomic(file) as draft:
                    create_schema(workspace.sqlite_url(draft))
                    with closing(sqlite3.connect(draft)) as database:
                        database.execute("PRAGMA journal_mode=WAL")  # readers never wait for the driver
    return url
