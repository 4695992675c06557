"""The command that serves MLflow's UI."""

import os
import sys
from contextlib import redirect_stdout, suppress
from typing import Annotated

from typer import Option

from search.cli.terminal import JsonOption, WorkspaceOption, show
from search.errors import without_secrets


def ui(
    port: Annotated[int, Option(help="0 takes any free port.")] = 5000,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve MLflow's UI for the workspace, on loopback and behind a secret."""
    named_store = os.environ.get("MLFLOW_TRACKING_URI", "")
    if named_store.startswith("http"):
        url = without_secrets(named_store)
        show({"url": url}, lambda _: [f"Your runs are at {url}"], as_json)
        return

    from search.tracking.ui import open_server
    from search.workspace.folder import Workspace

    server = open_server(Workspace.open(workspace), port)
    lines = [f"MLflow's UI is at {server.url}", "Keep that address to yourself. Ctrl-C stops the server."]
    show({"url": server.url}, lambda _: [*lines], as_json)
    sys.stdout.flush()
    with redirect_stdout(sys.stderr), suppress(KeyboardInterrupt):
        server.run()
