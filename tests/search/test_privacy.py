"""Rule 4: nothing leaves the machine."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import search
from tests.commands import CHOLEC, needs_namespaces
from tests.services import ROOT

pytestmark = pytest.mark.slow
LOOPBACK = re.compile(r"(::ffff:)?127\.\d+\.\d+\.\d+|::1")


def watched(command, folder):
    """The calls that name an internet address, in a network of loopback alone and with none of our settings."""
    needs_namespaces()
    if not shutil.which("strace") or not shutil.which("ip"):
        pytest.skip("needs strace and iproute2")
    (home := folder / "home").mkdir()
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-o",
        folder / "trace",
        "-e",
        "trace=connect,bind,sendto,sendmsg,sendmmsg",
    ]
    network = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    (scratch := folder / "a temporary folder with a long name, as Slurm sets").mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(scratch), "RAY_worker_niceness": "0"}
    env["PYTHONPATH"] = os.environ["PYTHONPATH"]
    done = subprocess.run(
        [*network, *trace, *command], env=env, cwd=folder, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-3000:]
    call = r'^\d+ +(\w+)\(.*sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"'
    return [
        (name, address, int(port)) for name, port, address in re.findall(call, (folder / "trace").read_text(), re.M)
    ]


def test_the_watcher_sees_a_childs_listeners_and_connections(tmp_path):
    own = "import socket; s = socket.create_server(('0.0.0.0', 4321)); socket.create_connection(('127.0.0.1', 4321));"
    own += "socket.create_server(('::1', 4322), family=socket.AF_INET6)"
    calls = watched(["sh", "-c", '"$@"; true', "-", sys.executable, "-c", own], tmp_path)
    assert {("bind", "0.0.0.0", 4321), ("connect", "127.0.0.1", 4321), ("bind", "::1", 4322)} <= set(calls)
    assert not LOOPBACK.fullmatch("0.0.0.0")


def test_the_demo_with_its_search_touches_loopback_only(tmp_path):
    one_core = max(os.sched_getaffinity(0))  # on two, a backbone's threads would wait for the other tests at each step
    calls = watched(["taskset", "--cpu-list", str(one_core), CHOLEC, "demo"], tmp_path)
    assert {"bind", "connect"} <= {name for name, _, _ in calls}
    assert [call for call in calls if not LOOPBACK.fullmatch(call[1]) or call[2] == 53] == []
    assert not list((tmp_path / "home").glob(".ray*"))
    status = search.search_status("demo", workspace=tmp_path / "cholec-demo")
    assert status["generated"]
    assert status["tests"][0]["accuracy"] > 0.7
    assert (tmp_path / "cholec-demo/phases.txt").read_text().startswith("Frame\tPhase\n0\t")


def test_a_clusters_nodes_and_a_driver_that_joins_them_touch_loopback_only(tmp_path):
    script = f"""if True:
        import pathlib, sys
        sys.path.append({str(ROOT)!r})
        from tests.commands import cholec
        from tests.services import Cluster

        cluster = Cluster(pathlib.Path())
        with cluster.node("ray-head", cpus=1), cluster.node("ray-worker", cpus=1):
            assert cholec("doctor", env=cluster.env)["checks"]["ray"]["detail"].startswith("2 nodes")
    """
    calls = watched([sys.executable, "-c", script], tmp_path)
    assert calls
    assert [call for call in calls if not LOOPBACK.fullmatch(call[1]) or call[2] == 53] == []
