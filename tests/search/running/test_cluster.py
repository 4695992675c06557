import json
import os
import secrets
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from mlflow import MlflowClient

from tests import stores
from tests.commands import (
    background,
    cholec,
    finished,
    free_port,
    last_status,
    needs_namespaces,
    wait_until,
    words,
)
from tests.search.searches import records
from tests.services import ROOT, Cluster, mlflow_server, postgres
from tests.spaces import TINY_BACKBONE, TOOLS, write_space

pytestmark = pytest.mark.slow


def test_gpus_that_torch_cannot_use_stop_a_search_and_usable_ones_are_shared_out(prepared, tmp_path):
    def crowd(name, size):  # each of these trials waits until `size` of them run at once
        (tmp_path / name).mkdir()
        return {"architecture": "own_models:Linear", "epochs": 1, "folder": str(tmp_path / name), "crowd": size}

    rates = {"lr": {"log": [1e-3, 1e-2]}, "pruning": False}
    backbone = TINY_BACKBONE | rates | {"task": "phase", "epochs": 1, "trials": 2, "scored_by": crowd("backbones", 2)}
    space = TOOLS | {"backbone": backbone, "phase_model": crowd("models", 4) | rates | {"trials": 4}}
    command = ["search", write_space(tmp_path, space), "--data", "data", "--name", "s"]
    cluster, allowed = Cluster(tmp_path), tmp_path / "allowed"
    path = f"{Path(__file__).with_name('logical_gpus')}:{os.environ['PYTHONPATH']}"
    settings = ["env", f"PYTHONPATH={path}", f"LOGICAL_GPUS_ALLOWED={allowed}"]
    with cluster.node("ray-head", cpus=4, gpus=2, prefix=settings):
        if not torch.cuda.is_available():
            message = cholec(*command, "--gpus", 1, workspace=prepared, env=cluster.env, code=1)
            assert all(words in message for words in ("torch cannot use them", "docs/scale.md", "--gpus 0"))
            assert not stores.cache_entries(prepared)
        allowed.touch()
        status = cholec(*command, workspace=prepared, env=cluster.env)
    assert (status["backbone_trials"]["complete"], status["trials"]["complete"]) == (2, 4)
    for name, each in (("backbones", 1), ("models", 2)):
        assert Counter(file.read_text() for file in (tmp_path / name).iterdir()) == dict.fromkeys("01", each)
    really_used = "gpu" if torch.cuda.is_available() else "cpu"
    assert any(f") {really_used}" in record.outcome.device for record in records(prepared, "s"))
    assert status["idle_gpu_seconds"] > 0  # at least while workers start
    assert sum(entry.startswith("features/") for entry in stores.cache_entries(prepared)) == 2 * 5


def test_a_search_outlives_a_node_and_a_restart_of_mlflow(prepared, generated, tmp_path, monkeypatch):
    cluster, port, password = Cluster(tmp_path), free_port(), secrets.token_hex(12)
    uri, login = f"http://127.0.0.1:{port}", {"MLFLOW_TRACKING_USERNAME": "admin", "MLFLOW_TRACKING_PASSWORD": password}
    slow = {"architecture": "own_models:Linear", "pause": 0.2, "epochs": 1, "lr": {"log": [1e-2, 1]}}
    command = ["search", write_space(tmp_path, TOOLS | {"phase_model": slow}), "--data", "data", "--name", "s"]

    def nodes_used(url):
        trials = [trial for trial in stores.optuna_trials(prepared, "s", url=url) if trial.value]
        return {json.loads(trial.user_attrs["record"])["outcome"]["device"] for trial in trials}

    with (
        postgres() as database,
        cluster.node("ray-head", cpus=1),
        ExitStack() as first_server,
        ExitStack() as second_node,
    ):
        env = cluster.env | login | {"MLFLOW_TRACKING_URI": uri, "CHOLEC_STORAGE_URL": f"{database}/optuna"}
        first_server.enter_context(mlflow_server(tmp_path, database, port, password))
        second_node.enter_context(cluster.node("ray-worker", cpus=1))
        with background(words([*command, "--time", "1h"], prepared), tmp_path / "driver.log", env) as driver:
            wait_until(lambda: finished(prepared, "s") >= 2 and last_status(prepared, "s")["best"]["run_id"])
            wait_until(lambda: len(nodes_used(env["CHOLEC_STORAGE_URL"])) == 2)
            second_node.close()
            first_server.close()
            before = finished(prepared, "s")
            wait_until(lambda: finished(prepared, "s") >= before + 2)  # trials go on without either
            with mlflow_server(tmp_path, database, port, password):
                wait_until(lambda: "lost its worker" in (prepared / "searches/s/logs/search.log").read_text())
                wait_until(lambda: not last_status(prepared, "s")["mlflow_behind"])
                driver.terminate()
                assert driver.wait(120) == 1, (tmp_path / "driver.log").read_text()
                total = len(stores.optuna_trials(prepared, "s", url=env["CHOLEC_STORAGE_URL"])) + 1
                status = cholec(*command, "--trials", total, workspace=prepared, env=env)
                assert status["trials"]["failed"] == 0
                for name, value in login.items():
                    monkeypatch.setenv(name, value)
                runs = stores.child_runs(MlflowClient(uri), status["run_id"])
                stores.assert_mirrored(stores.optuna_trials(prepared, "s", url=env["CHOLEC_STORAGE_URL"]), runs, total)

                assert cholec("promote", "s", "--model", "m", workspace=prepared, env=env)["version"] == 1
                shutil.rmtree(prepared)
                load = (
                    "import mlflow, pandas, sys; tools = pandas.read_csv(sys.argv[1], sep='\\t').drop(columns='Frame');"
                )
                load += "print(*mlflow.pyfunc.load_model('models:/m@champion').predict(tools).phase)"
                tools = generated / "tool_annotations/video06-tool.txt"
                loaded = subprocess.check_output([sys.executable, "-c", load, tools], env=os.environ | env, text=True)
                cholec(
                    "predict", "m@champion", tools, "--out", tmp_path / "out.txt", workspace=tmp_path / "none", env=env
                )
                assert loaded.split() == (tmp_path / "out.txt").read_text().split()[3::2]
                with pytest.raises(urllib.error.HTTPError, match="401"):
                    urllib.request.urlopen(f"{uri}/api/2.0/mlflow/registered-models/search")


def test_a_node_that_cannot_see_the_workspace_is_reported_before_any_trial(prepared, tmp_path):
    needs_namespaces()
    cluster = Cluster(tmp_path)
    blind = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', prepared]
    with cluster.node("ray-head", cpus=1), cluster.node("ray-worker", cpus=1, prefix=blind):
        command = ["search", write_space(tmp_path, TOOLS), "--data", "data", "--name", "s"]
        assert "cannot see or write the workspace" in cholec(*command, workspace=prepared, env=cluster.env, code=2)
    assert not stores.optuna_trials(prepared, "s")


def test_the_compose_file_is_valid_with_secrets_and_refused_without():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(compose[0]) or subprocess.run([*compose, "version"], capture_output=True).returncode:
        pytest.skip("needs Docker Compose")
    command = [*compose, "--env-file", os.devnull, "config", "--format", "json"]
    given = dict.fromkeys(
        ["POSTGRES_PASSWORD", "MLFLOW_PASSWORD", "MLFLOW_SECRET_KEY", "RAY_AUTH_TOKEN", "CHOLEC_DATA"], "/x"
    )
    path = {"PATH": os.environ["PATH"]}
    services = json.loads(subprocess.check_output(command, cwd=ROOT, env=path | given))["services"]
    assert all("healthcheck" in service for service in services.values())
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    for missing in given:
        refusal = subprocess.run(command, cwd=ROOT, env=path | given | {missing: ""}, capture_output=True, text=True)
        assert refusal.returncode
        assert missing in refusal.stderr
