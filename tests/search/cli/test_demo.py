"""The demo keeps off what is the user's. Its whole run is watched in tests/search/test_privacy.py."""

import shutil

import pytest

import search
from search.cli import demo
from tests import stores
from tests.commands import here


@pytest.fixture(autouse=True)
def _few_videos(monkeypatch):
    monkeypatch.setattr(demo, "_SECONDS", 20)


def files(workspace):
    return {file: file.read_bytes() for file in workspace.rglob("*") if file.is_file() and ".db" not in file.name}


def assert_refused(workspace, message, *options):
    search.list_models(workspace=workspace)  # which notes that the workspace is a copy
    before = files(workspace)
    assert message in here("demo", *options, workspace=workspace, code=2)
    assert files(workspace) == before


def test_a_dataset_named_demo_is_kept(prepared, generated):
    search.prepare(generated, "demo", workspace=prepared)
    assert_refused(prepared, "a dataset of your own", "--force")


def test_a_search_named_demo_is_kept(searched):
    shutil.copytree(searched / "searches/first", searched / "searches/demo")
    assert_refused(searched, "a search of your own", "--force")


def test_a_model_named_demo_is_kept(prepared, tmp_path):
    client = stores.mlflow_client(prepared)
    client.create_registered_model("demo")
    client.create_model_version("demo", tmp_path.as_uri())
    assert_refused(prepared, "a model of your own", "--force")


@pytest.mark.parametrize("name", ["report.html", "phases.txt", "generated/phase_annotations/video01-phase.txt"])
def test_a_users_file_is_kept(prepared, name):
    (prepared / name).parent.mkdir(parents=True, exist_ok=True)
    (prepared / name).write_text("mine")
    assert_refused(prepared, f"{name}: is there already")


@pytest.mark.slow
def test_the_demo_runs_twice_in_one_workspace(tmp_path):
    first, second = (here("demo", workspace=tmp_path / "demo") for _ in range(2))
    assert (first["promote"]["created"], second["promote"]["created"]) == (True, False)
    assert first["predict"] == second["predict"]
    assert first["report"]["out"] == str(tmp_path / "demo/report.html")
    assert (tmp_path / "demo").stat().st_mode & 0o077 == 0
