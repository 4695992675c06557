"""Commands about the workspace and the machine."""

from typing import Annotated

from typer import Exit, Option

import search as api
from search.cli.terminal import Document, JsonOption, Lines, WorkspaceOption, show, working
from search.report.tables import Table


def cache(
    prune: Annotated[bool, Option("--prune", help="Remove what no finalist or running search needs.")] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the cache's size, and prune it."""

    def view(usage: Document) -> Lines:
        rows = [
            [f"cache: {kind}", str(it["entries"]), f"{it['bytes'] / 1e6:.1f}"] for kind, it in usage["cache"].items()
        ]
        rows += [[name, "-", f"{size / 1e6:.1f}"] for name, size in usage["other_bytes"].items()]
        freed = f"Freed {usage['freed_bytes'] / 1e6:.1f} MB. " * prune
        return [
            Table("Workspace", ["Part", "Entries", "MB"], rows),
            f"{freed}{usage['free_bytes'] / 1e9:.1f} GB are free.",
        ]

    show(api.cache_usage(workspace=workspace, prune=prune), view, as_json)


def doctor(workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """Check GPUs, precision, disk, weights and servers."""
    from search.cli.doctor import doctor as examine

    with working("Checking"):
        found = examine(workspace=workspace)
    rows = [[name, "ok" if check["ok"] else "FAILED", check["detail"]] for name, check in found["checks"].items()]
    show(found, lambda _: [Table("This machine", ["Check", "State", "Detail"], rows)], as_json)
    raise Exit(0 if found["ok"] else 1)
