"""MLflow's UI for a workspace, on loopback."""

import os
import socket
import sys

from cholec.errors import InputError
from search.tracking.client import tracking_uri
from search.workspace.folder import Workspace


def server_command(workspace: Workspace, port: int) -> tuple[list[str], dict[str, str]]:
    """The command and its environment. One worker and no job runner take a sixth of the default's memory."""
    if not workspace.root.is_dir():
        raise InputError(f"{workspace.root}: no such workspace. Name one with --workspace.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise InputError(f"Port {port} cannot be used. Choose another with --port.") from None
    options = {
        "backend-store-uri": tracking_uri(workspace),
        "default-artifact-root": workspace.artifacts_uri,
        "host": "127.0.0.1",
        "port": port,
        "workers": 1,
    }
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts"]
    command += [f"--{name}={value}" for name, value in options.items()]
    return command, {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
