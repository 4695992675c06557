"""A search's status, as a command asks for it."""

from contextlib import suppress

from cholec.errors import InputError
from search.status.documents import SearchList, Status
from search.status.locks import is_running
from search.status.notes import read_confirmation, read_status, read_test_uses, write_status
from search.workspace.folder import Location, Workspace


def _from_the_record(workspace: Workspace, name: str, last: Status | None) -> Status:
    """A driver that was killed may have recorded trials after its `last` note. These imports take seconds."""
    from search.plan import Search
    from search.status.board import Board
    from search.study.storage import read_records
    from search.trial.kinds import LEVELS

    search = Search.open(workspace, name)
    board = Board(search.plan)
    for level in LEVELS:
        try:
            records = read_records(search, level)
        except InputError:  # a user's architecture is not installed here; only the rows' kinds are lost
            records = read_records(search, level, with_recipes=False)
        for record in records:
            if record.state != "running":
                board.update(record)
    if last is None:
        return board.status("interrupted", run_ids={})
    rows = (*last.leaderboard, *last.backbone_leaderboard, *last.failures)
    rebuilt = board.status("interrupted", {(row.level, row.trial): row.run_id for row in rows if row.run_id})
    return last.model_copy(update={field: getattr(rebuilt, field) for field in rebuilt.model_fields_set})


def search_status(name: str, *, workspace: Location = None) -> Status:
    """Return a search's progress and leaderboard, any confirmation that still holds, and each use of its test videos.

    Args:
        name: The search, which may be running.
        workspace: The workspace's folder, if it is not the default one.
    """
    home = Workspace.open(workspace)
    home.require("search", name, home.searches())
    folder = home.search_folder(name)
    running = is_running(home, name)
    status = read_status(folder)
    if status is None or (status.state == "running" and not running):
        status = _from_the_record(home, name, status)
        if not running:
            with suppress(OSError):
                write_status(folder, status)  # so that only the first call is slow
    confirmation = read_confirmation(folder)
    if confirmation and not confirmation.holds_after(status.trials):
        confirmation = None
    return status.model_copy(update={"confirmation": confirmation, "tests": read_test_uses(folder)})


def list_searches(*, workspace: Location = None) -> SearchList:
    """Return the status of every search in `workspace`."""
    home = Workspace.open(workspace)
    home.require_existing()
    statuses = [search_status(name, workspace=home) for name in home.searches()]
    statuses.sort(key=lambda status: status.updated)
    if not statuses:
        return SearchList(searches=())
    latest = statuses[-1]
    return SearchList(name=latest.name, trials=latest.trials, best=latest.best, searches=tuple(statuses))
