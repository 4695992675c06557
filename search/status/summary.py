"""A search's status, from small files that its driver keeps, so that it answers at once at any size."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cholec.errors import InputError
from cholec.files.writing import write_text
from search.workspace.folder import Location, Workspace

FORMAT = 1


def read_note(folder: Path, name: str) -> Any:
    """One of a search's small JSON files; None if it is not there."""
    file = folder / f"{name}.json"
    return json.loads(file.read_bytes())[name] if file.exists() else None


def write_note(folder: Path, name: str, content: Any) -> None:
    write_text(folder / f"{name}.json", json.dumps({"format": FORMAT, name: content}))


def note_test_use(folder: Path, use: dict[str, Any]) -> list[dict[str, Any]]:
    """Add a use of the test videos, or complete the one that has its time. Returns them all."""
    with FileLock(folder / "tests.lock"):
        uses = [*(old for old in read_note(folder, "tests") or [] if old["time"] != use["time"]), use]
        write_note(folder, "tests", uses)
    return uses


def _driver_lock(workspace: Workspace, name: str) -> FileLock:
    folder = workspace.search_folder(name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.parent / f".{name}.lock")


@contextmanager
def sole_driver(workspace: Workspace, name: str) -> Iterator[None]:
    try:
        held = _driver_lock(workspace, name).acquire(timeout=1)  # `status` holds it for a moment
    except Timeout:
        raise InputError(f"The search '{name}' is in use by another process. See `cholec status {name}`.") from None
    with held:
        yield


def is_running(workspace: Workspace, name: str) -> bool:
    try:
        with _driver_lock(workspace, name).acquire(timeout=0.1):
            return False
    except Timeout:
        return True


def finished_trials(status: dict[str, Any]) -> int:
    return sum(status["trials"][state] for state in ("complete", "pruned", "failed"))


def _from_the_record(workspace: Workspace, name: str, last: dict[str, Any]) -> dict[str, Any]:
    """A driver that was killed may have recorded trials after its last note."""
    from search.plan import Search
    from search.status.board import Board
    from search.study.trials import read_records

    search = Search.open(workspace, name)
    board = Board(search.plan, read_records(search, "backbone") + read_records(search, "phase_model"))
    rows = [row for key in ("leaderboard", "backbone_leaderboard", "failures") for row in last.get(key, [])]
    known = {(row["level"], row["trial"]): row["run_id"] for row in rows}
    return last | board.document("interrupted", lambda *key: known.get(key))


def search_status(name: str, *, workspace: Location = None) -> dict[str, Any]:
    """Progress and leaderboard, with any confirmation that still holds and every use of the test videos."""
    home = Workspace.open(workspace)
    home.require("search", name, home.searches())
    folder = home.search_folder(name)
    running = is_running(home, name)
    status = read_note(folder, "status")
    if status is None or (status["state"] == "running" and not running):
        status = _from_the_record(home, name, status or {})
        if not running:
            with suppress(OSError):
                write_note(folder, "status", status)  # so that only the first call is slow
    confirmation = read_note(folder, "confirmation")
    if confirmation and confirmation["finished_trials"] != finished_trials(status):
        confirmation = None
    return status | {"confirmation": confirmation, "tests": read_note(folder, "tests") or []}
