"""Running the command line as a user does."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest

from search.cli import main

CHOLEC = str(Path(sys.executable).with_name("cholec"))


def words(arguments, workspace):
    return [CHOLEC, *map(str, arguments), *(["--workspace", str(workspace)] if workspace else [])]


def cholec(*arguments, workspace=None, code=0, env=None, prefix=()):
    """In a new process. Returns the JSON document, or the message where the command is expected to fail."""
    command = [*map(str, prefix), *words([*arguments, "--json"], workspace)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=900)
    assert done.returncode == code, done.stderr[-3000:]
    assert "Traceback" not in done.stderr, done.stderr[-3000:]
    return done.stderr if code else json.loads(done.stdout)


def _exit_code(arguments, workspace):
    handler = signal.getsignal(signal.SIGTERM)
    with patch.object(sys, "argv", words(arguments, workspace)), pytest.raises(SystemExit) as leaving:
        main()
    signal.signal(signal.SIGTERM, handler)
    return leaving.value.code or 0


def in_process(capsys, *arguments, workspace=None, code=0):
    """Without the seconds of a new process. Returns what was printed, or the message on failure."""
    capsys.readouterr()
    found, printed = _exit_code(arguments, workspace), capsys.readouterr()
    assert found == code, printed.err
    return printed.err if code else printed.out


def here(*arguments, workspace=None, code=0):
    """As `cholec`, in this process, which has done its imports."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        assert _exit_code([*arguments, "--json"], workspace) == code, err.getvalue()
    return err.getvalue() if code else json.loads(out.getvalue())


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


def descendants(process):
    with suppress(psutil.Error):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def kill(processes):
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


@contextmanager
def background(command, log, env=None):
    """A process that ends, with all that it started, when the block does."""
    with Path(log).open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            env=os.environ | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        kill([*descendants(process), process])
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def last_status(workspace, name):
    """What the driver last noted; None before it has."""
    file = Path(workspace, "searches", name, "status.json")
    return json.loads(file.read_text())["status"] if file.exists() else None


def finished(workspace, name):
    trials = (last_status(workspace, name) or {}).get("trials", {})
    return sum(trials.values()) - trials.get("running", 0)


def needs_namespaces():
    if subprocess.run(["sh", "-c", "unshare --map-root-user --net --mount true"], capture_output=True).returncode:
        pytest.skip("needs Linux namespaces (unshare)")
