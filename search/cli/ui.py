"""The command that serves MLflow's UI."""

import os
import re
import sys

from search.cli.terminal import JsonOption, WorkspaceOption, show


def ui(port: int = 5000, workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """Serve MLflow's UI for the workspace, on loopback."""
    if (named := os.environ.get("MLFLOW_TRACKING_URI", "")).startswith("http"):
        return show({"url": re.sub(r"//[^/]*@", "//", named)}, lambda it: [f"Your runs are at {it['url']}"], as_json)
    from search.tracking.ui import server_command
    from search.workspace.folder import Workspace

    command, environment = server_command(Workspace.open(workspace), port)
    show(
        {"url": f"http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning"},
        lambda it: [f"Starting MLflow's UI at {it['url']} (Ctrl-C stops it)."],
        as_json,
    )
    sys.stdout.flush()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the server's log is progress
    os.execve(command[0], command, environment)
