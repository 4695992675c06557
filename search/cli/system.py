"""Commands about the workspace and the machine."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import search as api
from cholec.errors import InputError
from search.cli.terminal import Document, JsonOption, View, WorkspaceOption, show, working
from search.tables import Table


def ui(port: int = 5000, workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """Serve MLflow's UI for the workspace, on loopback."""
    if (named := os.environ.get("MLFLOW_TRACKING_URI", "")).startswith("http"):
        return show({"url": re.sub(r"//[^/]*@", "//", named)}, lambda it: [f"Your runs are at {it['url']}"], as_json)
    from search.ui import server_command
    from search.workspace import Workspace

    command, environment = server_command(Workspace.open(workspace), port)
    show(
        {"url": f"http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning"},
        lambda it: [f"Starting MLflow's UI at {it['url']} (Ctrl-C stops it)."],
        as_json,
    )
    sys.stdout.flush()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the server's log is progress
    os.execve(command[0], command, environment)


def spaces(
    name: Annotated[str | None, Argument(metavar="[SPACE]", help="Print this space.")] = None,
    out: Annotated[Path | None, Option(help="Write it to this new file instead.")] = None,
    schema: Annotated[bool, Option("--schema", help="The JSON schema of spaces, for editors.")] = False,
    workspace: Annotated[Path | None, Option(hidden=True)] = None,
    as_json: JsonOption = False,
) -> None:
    """List the shipped spaces, or copy one out to edit."""
    from cholec.files import read_yaml, write_text
    from search.shipped import shipped_spaces, space_file

    if not name and not schema:
        listed = {each: read_yaml(file)["description"] for each, file in shipped_spaces().items()}
        return show({"spaces": listed}, lambda _: [Table("Spaces", ["Name", "What"], list(listed.items()))], as_json)
    if name:
        text = space_file(name).read_text(encoding="utf-8")
    else:
        from search.schema import schema_text

        text = schema_text()
    if out is None:
        return show({"text": text}, lambda _: [text.rstrip()], as_json)
    if out.exists():
        raise InputError(f"{out}: is there already. Name a new file.")
    write_text(out, text)
    show({"out": str(out)}, lambda _: [f"Wrote {out}."], as_json)


def cache(
    prune: Annotated[bool, Option("--prune", help="Remove what no finalist or running search needs.")] = False,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the cache's size, and prune it."""

    def view(usage: Document) -> View:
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
    from search.doctor import doctor as examine

    with working("Checking"):
        found = examine(workspace=workspace)
    rows = [[name, "ok" if check["ok"] else "FAILED", check["detail"]] for name, check in found["checks"].items()]
    show(found, lambda _: [Table("This machine", ["Check", "State", "Detail"], rows)], as_json)
    raise Exit(0 if found["ok"] else 1)
