"""The `cholec` command. Commands parse, call one function and print; heavy imports wait until they run."""

import errno
import signal
import sys

import typer

from cholec.errors import InputError
from search.cli import data, demo, models, report, results, score, searching, spaces, system, ui
from search.errors import SearchError, is_disk_full, without_secrets

app = typer.Typer(
    help="Hyperparameter search for surgical phase recognition.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    demo.demo,
    data.prepare,
    searching.search,
    searching.status,
    searching.logs,
    searching.confirm,
    results.test,
    report.report,
    models.promote,
    models.models,
    models.predict,
    score.score,
    searching.rerun,
    results.export_features,
    ui.ui,
    spaces.spaces,
    system.cache,
    system.doctor,
):
    app.command(short_help=_command.__doc__)(_command)

_USER_FAULTS = (errno.EACCES, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EROFS, errno.ENAMETOOLONG)


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt


def _explained(error: BaseException) -> tuple[str, int] | None:
    """Return the message and the exit code for `error`, or None if it is a fault of ours that needs its traceback."""
    if isinstance(error, SystemExit) and error.code == 128 + signal.SIGINT:
        return "Interrupted. What had finished is kept, and the same command continues.", 1
    if isinstance(error, InputError):
        return f"Error: {error}", 2
    if isinstance(error, SearchError):
        return f"Error: {error}", 1
    if isinstance(error, OSError) and (is_disk_full(error) or error.errno in _USER_FAULTS):
        file = error.filename2 or error.filename or "writing"
        return f"Error: {file}: {error.strerror}.", 1 if is_disk_full(error) else 2
    return None


def main() -> None:
    """Run the command line. The exit code is 0 when done, 1 when failed or interrupted, and 2 for bad input."""
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        app(prog_name="cholec")
    except BaseException as error:
        explained = _explained(error)
        if explained is None:
            raise
        message, code = explained
        print(without_secrets(message), file=sys.stderr)
        sys.exit(code)
