"""Rules 1 and 4: a search reads no test video, and nothing leaves the machine."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import search
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace
from tests import stores
from tests.commands import CHOLEC, here, needs_namespaces
from tests.services import ROOT
from tests.spaces import PIXELS, TOOLS, write_space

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
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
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
    calls = watched([CHOLEC, "demo"], tmp_path)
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


def test_a_search_gives_the_same_result_whatever_the_test_videos_hold(generated, tmp_path):
    spoiled = shutil.copytree(generated, tmp_path / "spoiled")
    labels = spoiled / "phase_annotations/video06-phase.txt"
    frames, phases = zip(*(line.split() for line in labels.read_text().splitlines()[1:]), strict=True)
    labels.write_text("".join(f"{frame}\t{phase}\n" for frame, phase in zip(frames, phases[::-1], strict=True)))
    command = ["search", write_space(tmp_path, PIXELS), "--data", "data", "--name", "s", "--trials", 4, "--cpus", 1]
    results = []
    for folder in (generated, spoiled):
        search.prepare(folder, "data", workspace=(workspace := tmp_path / f"with-{folder.name}"))
        if folder == spoiled:
            video = load_dataset(Workspace(workspace), "data").manifest.videos["video06"]
            (workspace / "data/frames" / video.frames_file).write_bytes(b"unreadable")
            (workspace / "data/labels" / f"{video.labels}.safetensors").write_bytes(b"unreadable")
        status = here(*command, "--set", "backbone.task=both", workspace=workspace)
        weights = {file.parent.name: file.read_bytes() for file in workspace.glob("cache/*/*/weights.safetensors")}
        results.append(([(t.params, t.state, t.value) for t in stores.optuna_trials(workspace, "s")], weights))
        assert status["trials"]["complete"] >= 2
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            {"backbone": {"from": "first"}, "split": {"train": "1-2", "val": 6, "test": 4}},
            {},
            "test video video04 was used",
        ),
        ({"backbone": {"from": "first"}, "split": {"train": "4-5", "val": 1}}, {}, "trained on video01"),
        ({"backbone": {"from": "first"}, "folds": 2}, {}, "folds: 1"),
        ({"backbone": PIXELS["backbone"], "folds": 2}, {}, "its own training videos"),
        ({"split": {"train": "2-3", "val": 6, "test": 1}}, {"warm_start": "first"}, "test video video01 was used"),
    ],
)
def test_what_has_seen_a_video_is_not_scored_on_it(searched, change, options, message):
    with pytest.raises(search.InputError, match=message):
        search.run_search(TOOLS | change, "data", "second", workspace=searched, **options)


def test_a_video_is_recognised_under_another_name(searched, generated, tmp_path):
    folder = shutil.copytree(generated, tmp_path / "renamed")
    for file in list(folder.glob("*/video01*")):
        shutil.copy(file, file.with_name(file.name.replace("video01", "video07")))
    search.prepare(folder, "other", workspace=searched)
    with pytest.raises(search.InputError, match=r"video01 \(train\) and video07 \(test\) overlap"):
        search.run_search(TOOLS | {"split": "4/2/1"}, "other", "second", workspace=searched)
    space = TOOLS | {"split": {"train": "2-3", "val": 6, "test": 7}, "backbone": {"from": "first"}}
    with pytest.raises(search.InputError, match="test video video07 was used"):
        search.run_search(space, "other", "second", workspace=searched)
