"""The lock that gives a search one driver at a time, and tells others that it is running."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cholec.errors import InputError
from search.workspace.folder import Workspace

_TRIES = 20  # `status` holds the lock for a moment
_SECONDS_BETWEEN_TRIES = 0.05


def _lock_file(workspace: Workspace, name: str) -> Path:
    return workspace.search_folder(name).with_name(f".{name}.lock")


def _acquired(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def sole_driver(workspace: Workspace, name: str) -> Iterator[None]:
    """Be the only process that trains for the search `name` in `workspace`, until the block ends."""
    workspace.require_writable()
    path = _lock_file(workspace, name)
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        for _ in range(_TRIES):
            if _acquired(file, fcntl.LOCK_EX):
                break
            time.sleep(_SECONDS_BETWEEN_TRIES)
        else:
            raise InputError(f"The search '{name}' is in use by another process. See `cholec status {name}`.")
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # a forked child may still have the file open


def is_running(workspace: Workspace, name: str) -> bool:
    """Return whether the search `name` in `workspace` has a driver. This needs no write access."""
    try:
        with _lock_file(workspace, name).open() as file:
            return not _acquired(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
