"""The small JSON files in a search's folder, from which its status is read at once at any size."""

from pathlib import Path
from typing import Literal

from filelock import FileLock

from cholec.errors import InputError
from cholec.files.writing import write_text
from cholec.settings import Settings
from search.status.documents import Confirmation, Status, UseOfTestVideos
from search.workspace.stored import read_stored


class _StatusFile(Settings):
    format: Literal[1] = 1
    status: Status


class _ConfirmationFile(Settings):
    format: Literal[1] = 1
    confirmation: Confirmation


class _TestsFile(Settings):
    format: Literal[1] = 1
    tests: tuple[UseOfTestVideos, ...]


def read_status(folder: Path) -> Status | None:
    """Return what the driver last noted in a search's `folder`, or None if that must be rebuilt from the record."""
    try:
        return read_stored(_StatusFile, folder / "status.json").status
    except (FileNotFoundError, InputError):
        return None


def write_status(folder: Path, status: Status) -> None:
    """Note `status` in its search's `folder`."""
    write_text(folder / "status.json", _StatusFile(status=status).model_dump_json())


def read_confirmation(folder: Path) -> Confirmation | None:
    """Return the last confirmation in a search's `folder`, whether or not it still holds."""
    file = folder / "confirmation.json"
    if not file.exists():
        return None
    return read_stored(_ConfirmationFile, file, "Delete it, and run `cholec confirm` again.").confirmation


def write_confirmation(folder: Path, confirmation: Confirmation) -> None:
    """Store `confirmation` in its search's `folder`, in place of any earlier one."""
    write_text(folder / "confirmation.json", _ConfirmationFile(confirmation=confirmation).model_dump_json())


def read_test_uses(folder: Path) -> tuple[UseOfTestVideos, ...]:
    """Return every use of the test videos that a search's `folder` records, oldest first."""
    file = folder / "tests.json"
    return read_stored(_TestsFile, file).tests if file.exists() else ()


def note_test_use(folder: Path, use: UseOfTestVideos) -> int:
    """Add `use` to a search's `folder`, or complete the one that has its time. Return how many there are now."""
    with FileLock(folder / "tests.lock"):
        others = [earlier for earlier in read_test_uses(folder) if earlier.time != use.time]
        write_text(folder / "tests.json", _TestsFile(tests=(*others, use)).model_dump_json())
    return len(others) + 1
