"""Commands about the workspace and the machine."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from search.cli.terminal import JsonOption, Lines, WorkspaceOption, show, working
from search.report.tables import Table

if TYPE_CHECKING:
    from search.cli.doctor import Examination
    from search.results.cleanup import CacheUsage


def _megabytes(count: int) -> str:
    return f"{count / 1e6:.1f}"


def cache(
    prune: Annotated[bool, Option("--prune", help="Remove what no finalist or running search needs.")] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the cache's size, and prune it."""
    from search.results.cleanup import cache_usage

    def view(usage: "CacheUsage") -> Lines:
        rows = [[f"cache: {kind}", str(used.entries), _megabytes(used.bytes)] for kind, used in usage.cache.items()]
        rows += [[name, "-", _megabytes(size)] for name, size in usage.other_bytes.items()]
        freed = f"Freed {_megabytes(usage.freed_bytes)} MB. " if prune else ""
        return [
            Table("Workspace", ["Part", "Entries", "MB"], rows),
            f"{freed}{usage.free_bytes / 1e9:.1f} GB are free.",
        ]

    show(cache_usage(workspace=workspace, prune=prune), view, as_json)


def _examination_view(found: "Examination") -> Lines:
    rows = [[name, "ok" if check.ok else "FAILED", check.detail] for name, check in found.checks.items()]
    return [Table("This machine", ["Check", "State", "Detail"], rows)]


def doctor(workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """Check GPUs, precision, disk, weights and servers."""
    with working("Checking"):
        from search.cli.doctor import examine

        found = examine(workspace)
    show(found, _examination_view, as_json)
    raise Exit(0 if found.ok else 1)
