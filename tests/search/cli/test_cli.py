import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import search
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace
from tests.commands import free_port, in_process, words
from tests.spaces import TINY_BACKBONE, TOOLS, write_space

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
        (["score", "nothing", "nowhere"], "not a file"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_damages_nothing(
    searched, tmp_path, capsys, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    before = contents(Workspace.open(searched).root)
    assert message in in_process(capsys, *arguments, workspace=searched, code=2)
    assert contents(searched) == before


def test_a_dataset_without_tools_or_pictures_gets_a_clear_message(generated, tmp_path):
    folder = shutil.copytree(generated, tmp_path / "own", ignore=shutil.ignore_patterns("tool_annotations"))
    search.prepare(folder, "pictures", workspace=tmp_path)
    for backbone in ("tool_signals", TINY_BACKBONE | {"task": "both"}):
        with pytest.raises(search.InputError, match="has no tool labels"):
            search.run_search(TOOLS | {"backbone": backbone}, "pictures", "s", workspace=tmp_path)
    shutil.rmtree(folder / "videos")
    search.prepare(folder, "labels", workspace=tmp_path, fps=5)
    with pytest.raises(search.InputError, match="has no pictures"):
        search.run_search(TOOLS | {"backbone": TINY_BACKBONE}, "labels", "s", workspace=tmp_path)


def test_weights_of_another_model_are_refused_before_any_trial(prepared, tmp_path, capsys):
    (weights := tmp_path / "weights.safetensors").write_text("not weights")
    space = write_space(tmp_path, TOOLS | {"backbone": TINY_BACKBONE | {"weights": str(weights)}})
    message = in_process(capsys, "search", space, "--data", "data", "--name", "s", workspace=prepared, code=2)
    assert "does not fit test_resnet" in message


def test_exported_features_import_with_the_videos_that_they_saw(searched, generated, tmp_path):
    search.export_features("first", out := tmp_path / "exported", workspace=searched)
    shutil.copytree(generated / "phase_annotations", out / "phase_annotations")
    search.prepare(out, "imported", workspace=searched)
    assert np.array_equal(
        load_dataset(Workspace(searched), "imported").features("video06"), np.load(out / "features/video06.npy")
    )
    for split, message in (
        ({"train": 4, "val": 1}, "trained on video01"),
        ({"train": 1, "val": 6, "test": 4}, "test video video04"),
    ):
        with pytest.raises(search.InputError, match=message):
            search.run_search(TOOLS | {"backbone": "imported", "split": split}, "imported", "s", workspace=searched)


def test_a_newer_format_is_refused(searched):
    file = searched / "searches/first/search.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(search.InputError, match="newer release"):
        search.score_on_test("first", workspace=searched)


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
