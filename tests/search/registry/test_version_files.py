import os
import shutil
import subprocess
import sys

import pytest
from mlflow import MlflowClient

import search
from tests import stores
from tests.commands import background, free_port, here, in_process, listening, wait_until
from tests.search.registry.checks import as_first_release_stored, files_of


def delete_everything_and_collect(client, database):
    """Delete every experiment with its runs, as the UI can, and run `mlflow gc`."""
    for experiment in client.search_experiments():
        if experiment.experiment_id != "0":
            client.delete_experiment(experiment.experiment_id)
    command = [sys.executable, "-m", "mlflow", "gc", "--backend-store-uri", database]
    subprocess.run(command, env=os.environ | {"MLFLOW_TRACKING_URI": client.tracking_uri}, check=True)
    assert client.get_experiment_by_name("cholec data") is None


def test_versions_of_either_format_outlive_their_runs_and_experiments(promoted, generated, tmp_path):
    video = generated / "videos/video06.mp4"
    in_its_run = as_first_release_stored(promoted, "m", 1, "old")
    phases = search.load_model("old", workspace=promoted).predict(video).phases
    again = search.promote("first", "old", workspace=promoted)
    assert (again["version"], again["created"]) == (2, True)  # with today's code in it

    client = stores.mlflow_client(promoted)
    delete_everything_and_collect(client, client.tracking_uri)
    assert not in_its_run.exists()
    moved = promoted.rename(tmp_path / "moved")
    for name in ("m", "old", "old/1"):
        assert search.load_model(name, workspace=moved).predict(video).phases == phases
    assert search.promote("first", "m", workspace=moved, trial=0, force=True)["version"] == 2


def test_a_version_whose_files_are_gone_is_no_success(promoted, capsys):
    shutil.rmtree(files_of(promoted, "m", 1))
    with pytest.raises(search.InputError, match=r"files of version 1 of 'm' are gone\. Promote trial \d+ of"):
        search.load_model("m", workspace=promoted)
    assert "version 1 are gone" in in_process(capsys, "models", workspace=promoted)

    again = search.promote("first", "m", workspace=promoted, force=True)
    assert (again["version"], again["created"]) == (2, True)
    assert "are gone" in here("models", "m", "--rollback", workspace=promoted, code=2)
    listed = search.list_models(workspace=promoted)["models"]["m"]
    assert [(version["files_gone"], version["aliases"]) for version in listed] == [(True, []), (False, ["champion"])]


def test_a_damaged_version_is_named_and_registered_again(promoted):
    (weights,) = files_of(promoted, "m", 1).glob("**/weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(search.InputError, match="are damaged"):
        search.load_model("m", workspace=promoted)
    assert search.promote("first", "m", workspace=promoted)["version"] == 2


def test_on_a_server_a_version_outlives_its_run_and_holds_no_password(two_searches, generated, tmp_path, monkeypatch):
    port, database, served = free_port(), f"sqlite:///{tmp_path}/server.db", tmp_path / "served"
    command = [sys.executable, "-m", "mlflow", "server", "--workers", 1, "--host", "127.0.0.1", "--port", port]
    command += ["--backend-store-uri", database, "--artifacts-destination", served]
    light = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
    uri = f"http://user:hunter2@127.0.0.1:{port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with background(command, tmp_path / "server.log", light) as server:
        wait_until(lambda: listening(port) or server.poll() is not None)
        assert search.promote("own", "m", workspace=two_searches)["tracking_uri"] == f"http://127.0.0.1:{port}"
        delete_everything_and_collect(MlflowClient(uri), database)
        model = search.load_model("m", workspace=tmp_path / "none")
        assert model.predict(generated / "tool_annotations/video04-tool.txt").phases
        stored = [file for file in (*served.rglob("*"), *tmp_path.glob("server.db*")) if file.is_file()]
        assert not [file for file in stored if b"hunter2" in file.read_bytes()]
        shutil.rmtree(next(served.glob("*/models")))
        assert "are gone" in here("predict", "m", "x.txt", "--out", "y.txt", workspace=two_searches, code=2)
    assert "hunter2" not in here("models", workspace=two_searches, code=1)
