"""Commands keep a user's files. `predict` is in tests/search/registry, and the rules in tests/cholec/files."""

import shutil
from pathlib import Path

import search
from tests import stores
from tests.commands import here


def test_a_copied_space_is_replaced_only_while_it_is_unedited(tmp_path):
    out = tmp_path / "space.yaml"
    here("spaces", "demo", "--out", out)
    here("spaces", "six-videos", "--out", out)
    out.write_text("description: mine")
    assert "--force" in here("spaces", "demo", "--out", out, code=2)
    assert "is an input" in here("spaces", out, "--out", out, "--force", code=2)
    assert out.read_text() == "description: mine"
    here("spaces", "demo", "--out", out, "--force")
    assert "test_resnet" in out.read_text()


def test_a_report_replaces_neither_a_users_file_nor_the_winners_report(searched, tmp_path):
    out = tmp_path / "dataset.yaml"
    out.write_text("fps: 25")
    assert "--force" in here("report", "first", "--out", out, workspace=searched, code=2)
    assert out.read_text() == "fps: 25"
    database = searched / "optuna.db"
    assert "workspace's own" in here("report", "first", "--out", database, "--force", workspace=searched, code=2)

    here("report", "first", "--out", out, "--force", workspace=searched)
    winners = out.read_text()
    search.write_report("first", out, workspace=searched, trial=0)
    run_id = search.search_status("first", workspace=searched)["run_id"]
    logged = Path(stores.mlflow_client(searched).download_artifacts(run_id, "", str(tmp_path)))
    assert (logged / "report.html").read_text() == winners != out.read_text()
    assert (logged / "report-trial-0.html").read_text() == out.read_text()


def test_an_export_replaces_only_an_earlier_one_and_a_refusal_uses_no_test_video(searched, tmp_path):
    out = tmp_path / "dataset"
    out.mkdir()
    (out / "dataset.yaml").write_text("fps: 25")
    command = ["export-features", "first", "--out", out]
    assert "dataset.yaml: is there already" in here(*command, workspace=searched, code=2)
    assert [file.name for file in out.iterdir()] == ["dataset.yaml"]
    assert search.search_status("first", workspace=searched)["tests"] == []

    assert here(*command, "--force", workspace=searched) == here(*command, workspace=searched)
    shutil.copy(out / "features/video01.npy", out / "features/another.npy")
    assert "would be mixed" in here(*command, "--force", workspace=searched, code=2)
