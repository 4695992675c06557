"""A search's log: one file for the driver's account of it, and one for whatever each piece of work printed."""

import faulthandler
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cholec.errors import InputError
from cholec.settings import Frozen
from search.errors import without_secrets
from search.trial.kinds import Level
from search.workspace.folder import Location, Workspace

_SEARCH_LOG = "search"
_STANDARD_STREAMS = (1, 2)
_SHOWN_BYTES = 100_000  # of one worker's output


class Log(Frozen):
    search: str
    trial: int | None
    text: str


def trial_log_name(level: Level, number: int) -> str:
    """Return the name under which the output of trial `number` of `level` is kept."""
    return f"{level}-{number}"


def _file(folder: Path, name: str) -> Path:
    return folder / "logs" / f"{name}.log"


def note(folder: Path, text: str) -> None:
    """Add `text`, with the time, to the log of the search in `folder`."""
    file = _file(folder, _SEARCH_LOG)
    with suppress(OSError):  # on a full disk, the search itself stops and says so
        file.parent.mkdir(exist_ok=True)
        with file.open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {without_secrets(text).rstrip()}\n")


@contextmanager
def capturing_output(folder: Path, name: str) -> Iterator[None]:
    """Send all that this process prints to the log `name` of the search in `folder`, until the block ends.

    No other process may use that name meanwhile. The output includes native libraries' messages and, if the
    process crashes, the lines of Python that it was in.
    """
    file = _file(folder, name)
    file.parent.mkdir(exist_ok=True)
    originals = [os.dup(stream) for stream in _STANDARD_STREAMS]
    with file.open("ab") as log:
        for stream in _STANDARD_STREAMS:
            os.dup2(log.fileno(), stream)
    faulthandler.enable(file=_STANDARD_STREAMS[1], all_threads=False)
    try:
        yield
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            if not file.stat().st_size:
                file.unlink()
        for stream, original in zip(_STANDARD_STREAMS, originals, strict=True):
            os.dup2(original, stream)
            os.close(original)


def output_of(folder: Path, name: str) -> str:
    """Return the end of what the work `name` of the search in `folder` printed."""
    try:
        with _file(folder, name).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _SHOWN_BYTES))
            return without_secrets(log.read().decode(errors="replace")).strip()
    except FileNotFoundError:
        return ""


def _whole_log(folder: Path) -> str:
    file = _file(folder, _SEARCH_LOG)
    parts = [file.read_text(encoding="utf-8", errors="replace").strip()] if file.exists() else []
    for other in sorted(file.parent.glob("*.log")):
        output = "" if other == file else output_of(folder, other.stem)
        if output:
            parts.append(f"Printed by {other.stem}:\n{output}")
    return "\n\n".join(parts) or "This search has no log yet."


def _trial_log(workspace: Workspace, name: str, level: Level, number: int) -> str:
    from search.plan import Search  # these take seconds
    from search.study.storage import read_records

    search = Search.open(workspace, name)
    records = read_records(search, level, with_recipes=False)
    record = next((record for record in records if record.number == number), None)
    if record is None:
        raise InputError(f"The search '{name}' has no {level} trial {number}; it has {len(records)}, counted from 0.")
    outcome = record.outcome
    state = "unfinished" if record.state == "running" else record.state
    lines = [f"{level} {number}: {state}" + (f" on {outcome.device}" if outcome.device else "")]
    lines += [f"  {setting}: {value}" for setting, value in record.params.items()]
    lines += [f"epoch {epoch.number}: loss {epoch.loss:.4f}, score {epoch.score or 0:.4f}" for epoch in record.curve]
    lines += [outcome.error or "", outcome.traceback or "", output_of(search.folder, trial_log_name(level, number))]
    return "\n".join(line for line in lines if line)


def read_logs(name: str, *, workspace: Location = None, trial: int | None = None, backbone: bool = False) -> Log:
    """Return a search's log with its workers' errors, or one trial's settings, epochs, traceback and output.

    Args:
        name: The search.
        workspace: The workspace's folder, if it is not the default one.
        trial: The number of the trial, if only one is wanted.
        backbone: Whether that number is a backbone trial's rather than a phase model's.
    """
    home = Workspace.open(workspace)
    home.require("search", name, home.searches())
    if trial is None:
        text = _whole_log(home.search_folder(name))
    else:
        text = _trial_log(home, name, "backbone" if backbone else "phase_model", trial)
    return Log(search=name, trial=trial, text=text)
