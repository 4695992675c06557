"""The `cholec` command. Commands parse, call one function and print; heavy imports wait until they run."""

import atexit
import errno
import gc
import signal
import sys

import typer

from cholec.errors import InputError
from search import FEW_COLLECTIONS
from search.cli import data, demo, models, report, results, score, searching, spaces, system, ui
from search.errors import SearchError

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


def main() -> None:
    """Exit codes: 0 done, 1 failed or interrupted, 2 bad input."""
    signal.signal(signal.SIGTERM, _interrupt)
    gc.set_threshold(FEW_COLLECTIONS)
    atexit.register(gc.freeze)  # spares the last collection, which takes a second once torch is loaded
    try:
        app(prog_name="cholec")
    except SystemExit as leaving:
        if leaving.code != 128 + signal.SIGINT:
            raise
        message, code = "Interrupted. What had finished is kept, and the same command continues.", 1
    except InputError as error:
        message, code = f"Error: {error}", 2
    except SearchError as error:
        message, code = f"Error: {error}", 1
    except OSError as error:
        if error.errno not in (*_USER_FAULTS, errno.ENOSPC, errno.EDQUOT):
            raise
        message, code = (
            f"Error: {error.filename2 or error.filename or 'writing'}: {error.strerror}.",
            2 if error.errno in _USER_FAULTS else 1,
        )
    print(message, file=sys.stderr)
    sys.exit(code)
