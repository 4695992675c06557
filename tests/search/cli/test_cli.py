import json
import subprocess
import sys

import pytest

from search.workspace.folder import Workspace
from tests.commands import free_port, in_process, words

SEARCH = ["search", "demo", "--data", "data", "--name", "new", "--set", "split=3/2/1"]


def contents(workspace):
    files = (file for file in workspace.rglob("*") if file.is_file() and ".db-" not in file.name)
    return {file: file.read_bytes() for file in files if file.stat().st_size and file.suffix != ".db"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prepare", "nowhere", "--name", "data"], "no such folder"),
        (["prepare", ".", "--name", "data"], "phase_annotations"),
        (["prepare", ".", "--name", "../data"], "cannot name a dataset"),
        (["search", "demo", "--data", "dta", "--name", "new"], "Did you mean 'data'"),
        (["search", "dmeo", "--data", "data", "--name", "new"], "Did you mean 'demo'"),
        (["search", "demo", "--data", "data", "--name", "/tmp/new"], "cannot name a search"),
        (["search", "demo", "--data", "data", "--name", "new"], "needs 12 videos"),
        ([*SEARCH, "--set", "phase_model.epoch=3"], "Did you mean 'epochs'"),
        ([*SEARCH, "--set", "split={train: 1-4, val: 4}"], "overlap in video04"),
        ([*SEARCH, "--set", "backbone.weights=nowhere.pth"], "nowhere.pth"),
        ([*SEARCH, "--set", "backbone.frozen_stages=9"], "has 5 stages"),
        ([*SEARCH, "--set", "backbone=imported"], "no imported features"),
        ([*SEARCH, "--set", "epochs"], "key=value"),
        ([*SEARCH, "--time", "20"], "with its unit"),
        (["status", "frist"], "Did you mean 'first'"),
        (["test", "first", "--trial", "99"], "Trial 99"),
        (["confirm", "first", "--seeds", "1"], "2 seeds"),
        (["promote", "first", "--model", "a/../b"], "cannot name a model"),
        (["promote", "first", "--model", "m", "--alias", "latest"], "cannot be an alias"),
        (["predict", "nothing@champion", "x.mp4", "--out", "x.txt"], "No model is named 'nothing'"),
        (["rerun", "0" * 32], "no finished trial"),
        (["score", "nothing", "nowhere"], "nothing: "),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_damages_nothing(
    searched, tmp_path, capsys, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    before = contents(Workspace.open(searched).root)
    assert message in in_process(capsys, *arguments, workspace=searched, code=2)
    assert contents(searched) == before


def test_help_and_status_import_no_heavy_library(searched):
    for arguments in (["--help"], ["status", "first", "--workspace", searched]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "search", *arguments], capture_output=True, text=True
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0
        assert "typer" in imported
        assert not imported & {"torch", "ray", "mlflow", "optuna"}


def test_doctor_reports_a_server_that_is_down(prepared, capsys, monkeypatch):
    assert json.loads(in_process(capsys, "doctor", "--json", workspace=prepared))["ok"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    done = subprocess.run(words(["doctor", "--json"], prepared), capture_output=True)
    assert done.returncode == 1
    assert [name for name, check in json.loads(done.stdout)["checks"].items() if not check["ok"]] == ["mlflow"]
