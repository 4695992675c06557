"""The compose file's services as plain processes on loopback, with the same commands."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from cholec.files.reading import read_yaml
from tests.commands import background, free_port, listening, wait_until

ROOT = Path(__file__).parents[1]
PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def service_command(name):
    command = read_yaml(ROOT / "docker-compose.yml")["services"][name]["command"]
    return [word.replace("/opt/cholec-search", str(ROOT)) for word in command]


@contextmanager
def postgres():
    """Yields the server's URL, without a database."""
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        pytest.skip("needs Debian's postgresql")
    programs, port, password = found[-1].parent, free_port(), secrets.token_hex(8)
    user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, "postgres")
        options = ["-U", "cholec", "-A", "scram-sha-256", "--pwfile", f"{folder}/password", "-E", "UTF8", "--no-sync"]
        subprocess.run(
            [*user, programs / "initdb", *options, f"{folder}/data"], check=True, capture_output=True, cwd=folder
        )
        server = [*user, programs / "postgres", "-D", f"{folder}/data", "-h", "127.0.0.1", "-p", port, "-k", folder]
        with background(server, Path(folder, "log")) as process:
            address = f"cholec:{password}@127.0.0.1:{port}"
            create = [programs / "psql", f"postgresql://{address}/postgres", "-f", ROOT / "deploy/databases.sql"]
            wait_until(lambda: subprocess.run(create, capture_output=True).returncode == 0, 60)
            try:
                yield f"postgresql+psycopg2://{address}"
            finally:
                process.send_signal(3)  # its immediate shutdown, which frees shared memory
                process.wait(30)


@contextmanager
def mlflow_server(folder, database, port, password):
    settings = {"POSTGRES_URL": database, "MLFLOW_PORT": str(port), "MLFLOW_ARTIFACTS": str(folder / "served")}
    settings |= {"MLFLOW_AUTH_ADMIN_PASSWORD": password, "MLFLOW_FLASK_SERVER_SECRET_KEY": password}
    with background(service_command("mlflow"), folder / "mlflow.log", PATH | settings) as process:
        wait_until(lambda: listening(port) or process.poll() is not None)
        assert process.poll() is None, (folder / "mlflow.log").read_text()
        yield process


class Cluster:
    def __init__(self, folder):
        self._folder, self._nodes, port = folder, 0, free_port()
        self.env = {
            "RAY_ADDRESS": f"127.0.0.1:{port}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_AUTH_MODE": "token",
        }
        self._own = PATH | self.env | {"NODE_IP": "127.0.0.1", "RAY_PORT": str(port), "PYTHONUNBUFFERED": "1"}
        self._own |= {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "500"}  # for lost nodes

    @contextmanager
    def node(self, service, cpus, gpus=0, prefix=()):
        self._nodes += 1
        log = self._folder / f"node-{self._nodes}.log"
        # Any free ports, since several nodes and tests share this machine.
        options = ["--num-cpus", cpus, "--num-gpus", gpus, "--min-worker-port", 0, "--max-worker-port", 0]
        options += ["--dashboard-agent-listen-port", 0]
        with background([*prefix, *service_command(service), *options], log, self._own) as process:
            wait_until(lambda: "block forever" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
