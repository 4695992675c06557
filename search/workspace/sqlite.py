"""Creating, migrating and copying one SQLite database so that a kill at any moment leaves it whole."""

import re
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote

from cholec.errors import InputError
from cholec.files.writing import scratch_folder
from search.errors import SearchError, one_line

_BUSY_SECONDS = 60


@dataclass(frozen=True)
class Schema:
    """A library's database, whose versions Alembic keeps. The functions take the database's file."""

    library: str
    create: Callable[[Path], None]
    versions: Callable[[], list[str]]  # all that the installed release knows, newest first
    migrate: Callable[[Path], None]
    adapt_copy: Callable[[Path], None] = lambda file: None  # for reading a workspace that cannot be written


def sqlite_url(file: Path) -> str:
    """Return SQLAlchemy's address for the database `file`."""
    escaped = re.sub(r"[%?#]", lambda character: quote(character[0]), str(file))
    return f"sqlite:///{escaped}"


def damaged(file: Path, cause: BaseException) -> SearchError:
    """Return the error for a database `file` that SQLite could not read because of `cause`."""
    return SearchError(f"{file} is damaged or cannot be read ({one_line(cause, 100)}). Restore it from a backup.")


@contextmanager
def refusing_damage(file: Path) -> Iterator[None]:
    """Turn SQLite's errors about `file` into a message."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise damaged(file, error) from None


def _connect(file: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(file, timeout=_BUSY_SECONDS))


def _copy(source: Path, target: Path) -> None:
    """Copy in one transaction, which is safe while other processes have either database open."""
    with _connect(source) as original, _connect(target) as copy:
        original.backup(copy)


def check_integrity(file: Path) -> None:
    """Read every page of the database `file`, and raise a SearchError if one is damaged."""
    with refusing_damage(file), _connect(file) as database:
        (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)


def create(file: Path, schema: Schema, mode: int) -> None:
    """Create the database `file` with `schema` and the permissions `mode`."""
    with scratch_folder(file.parent) as scratch:
        draft = scratch / file.name
        schema.create(draft)
        with _connect(draft) as database:
            database.execute("PRAGMA journal_mode=WAL")  # readers never wait for the driver
        draft.chmod(mode)
        draft.rename(file)


@cache
def _versions(versions: Callable[[], list[str]]) -> list[str]:
    return versions()


def outdated_version(file: Path, schema: Schema) -> str | None:
    """Return the version of the database `file` if it is older than `schema`'s newest, and else None."""
    with refusing_damage(file), _connect(file) as database:
        (version,) = database.execute("SELECT version_num FROM alembic_version").fetchone() or [None]
    newest, *older = _versions(schema.versions)
    if version != newest and version not in older:
        raise InputError(f"{file} was written by a newer release of {schema.library}. Upgrade cholec-search.")
    return None if version == newest else version


def migrate(file: Path, schema: Schema) -> None:
    """Bring the database `file` up to `schema`, if it is older, and keep a backup beside it.

    The library migrates a copy, because its migrations are not transactions.
    """
    version = outdated_version(file, schema)
    if version is None:
        return
    with scratch_folder(file.parent) as scratch:
        backup, migrated = scratch / "backup", scratch / file.name
        _copy(file, backup)
        shutil.copyfile(backup, migrated)
        shutil.copymode(file, backup)
        backup.rename(file.with_name(f"{file.name}.{version}.backup"))
        try:
            schema.migrate(migrated)
        except Exception as error:  # whatever the library's migration scripts raise
            raise SearchError(
                f"{schema.library} could not migrate {file}, which is unchanged: {one_line(error)}"
            ) from None
        _copy(migrated, file)


def copy_for_reading(file: Path, schema: Schema, folder: Path) -> Path:
    """Return an up-to-date copy, in `folder`, of a database `file` with `schema` beside which nothing can be written.

    SQLite cannot even read such a database, because it keeps its locks in files next to it.
    """
    for part in (file, file.with_name(f"{file.name}-wal")):
        if part.exists():
            shutil.copyfile(part, folder / part.name)
    copy = folder / file.name
    if not copy.exists():
        schema.create(copy)
    migrate(copy, schema)
    schema.adapt_copy(copy)
    return copy
