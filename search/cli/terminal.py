"""Options that all commands share, and printing. Users' text is never read as markup."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from search.report.tables import Table

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from cholec.settings import Document, Frozen

WorkspaceOption = Annotated[
    Path | None,
    typer.Option("--workspace", help="Default: CHOLEC_WORKSPACE, or ./cholec-workspace.", show_default=False),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document, with scores as fractions.")]
SearchName = Annotated[str, typer.Argument(metavar="SEARCH")]
TrialOption = Annotated[int | None, typer.Option("--trial", help="Another trial than the winner.")]
GpusOption = Annotated[int | None, typer.Option("--gpus", min=0, help="Use at most this many GPUs.")]
CpusOption = Annotated[int | None, typer.Option("--cpus", min=1, help="Use at most this many cores.")]
Shown = TypeVar("Shown", bound="Frozen | Document")
Lines = list[str | Table]
GENERATED = "These results are on generated data, and say nothing about real surgery."


def console(stderr: bool = False) -> "Console":
    """Return a console that takes text as it is, on the standard output or, if `stderr` is set, the error stream."""
    from rich.console import Console

    probe = Console(stderr=stderr)
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if probe.is_terminal else 160)


def _is_a_number(cell: str) -> bool:
    return cell == "-" or cell.lstrip("+-").replace(".", "").isdigit()


def rendered(part: str | Table) -> "RenderableType":
    """Return one `part` of a command's lines in the form that a console prints."""
    from rich import box, table
    from rich.console import Group
    from rich.text import Text

    if isinstance(part, str):
        return Text(part)
    drawn = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(part.header):
        numeric = all(_is_a_number(row[index]) for row in part.rows)
        drawn.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in part.rows:
        drawn.add_row(*map(Text, row))
    return Group(Text(f"\n{part.title}", style="bold"), drawn, Text())


def show(result: Shown, view: Callable[[Shown], Lines], as_json: bool, stderr: bool = False) -> None:
    """Print `result` as one JSON document if `as_json`, and else as `view` words it, to `stderr` if that is set."""
    document = result if isinstance(result, dict) else result.document()
    if as_json:
        print(json.dumps(document, indent=1))
        return
    lines = view(result)
    if document.get("generated"):
        lines = [*lines, GENERATED]
    out = console(stderr)
    for part in lines:
        out.print(rendered(part), soft_wrap=isinstance(part, str))


def command(*words: object) -> str:
    """Return the `cholec` command with these `words`, quoted for a shell."""
    return shlex.join(["cholec", *map(str, words)])


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar with `label`, and yield the function that takes the work done and its total."""
    from rich.progress import Progress

    out = console(stderr=True)
    with Progress(console=out, transient=True, disable=not out.is_terminal) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def working(label: str) -> Iterator[None]:
    """Show a spinner with `label` within the block, and keep the standard output free for the result."""
    with redirect_stdout(sys.stderr), console(stderr=True).status(label):  # Ray prints its warnings
        yield
