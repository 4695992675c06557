import json
import stat
import subprocess
import sys

import pytest

import search
from cholec.files.writing import atomic
from search.workspace.folder import Workspace
from tests import stores
from tests.commands import (
    in_process,
)
from tests.search.searches import planned
from tests.spaces import TOOLS


def test_a_newer_format_is_refused(searched):
    file = searched / "searches/first/search.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(search.InputError, match="newer release"):
        search.score_on_test("first", workspace=searched)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_workspace_is_private(generated, tmp_path):
    search.prepare(generated, "data", workspace=tmp_path / "new")
    assert mode_of(tmp_path / "new") == 0o700


def test_a_folder_in_other_use_keeps_its_mode_and_the_workspaces_parts_are_private(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    home = Workspace.open(tmp_path, create=True)
    assert mode_of(tmp_path) == 0o755
    assert {mode_of(folder) for folder in (home.data, home.cache, home.weights, tmp_path / "artifacts")} == {0o700}


def test_a_teams_folder_stays_open_to_its_group_alone(generated, tmp_path):
    tmp_path.chmod(0o2775)
    search.prepare(generated, "data", workspace=tmp_path)
    planned(tmp_path, TOOLS)
    assert [mode_of(tmp_path / name) for name in (".", "data", "optuna.db")] == [0o2770, 0o2770, 0o660]


@pytest.mark.parametrize(
    "arguments",
    [
        ["status"],
        ["status", "s"],
        ["models"],
        ["logs", "s"],
        ["cache"],
        ["test", "s"],
        ["rerun", "0"],
        ["ui"],
        ["predict", "m", "x.mp4", "--out", "/dev/null"],
        ["search", "demo", "--data", "data", "--name", "s"],
    ],
    ids=" ".join,
)
def test_a_mistyped_workspace_is_named_and_not_created(tmp_path, capsys, arguments):
    assert "no such workspace" in in_process(capsys, *arguments, workspace=tmp_path / "wrokspace", code=2)
    assert not (tmp_path / "wrokspace").exists()


@pytest.mark.parametrize("content", ["", "{", "[]", '{"format": 1}', "\0\0"])
def test_a_damaged_marker_is_named_and_its_remedy_works_even_after_a_move(searched, capsys, content):
    (searched / "workspace.json").write_text(content)
    assert "workspace.json is damaged. Delete it" in in_process(capsys, "status", workspace=searched, code=2)
    (searched / "workspace.json").unlink()
    run = search.search_status("first", workspace=searched)["best"]["run_id"]
    assert stores.mlflow_client(searched).get_run(run).info.artifact_uri.startswith(searched.as_uri())


def test_a_damaged_status_is_rebuilt_from_the_record(searched):
    before = search.search_status("first", workspace=searched)
    (searched / "searches/first/status.json").write_text("{")
    after = search.search_status("first", workspace=searched)
    assert (after["trials"], after["best"]["objective"]) == (before["trials"], before["best"]["objective"])


def test_drafts_of_a_killed_process_are_removed_and_those_in_use_are_not(prepared):
    script = """if True:
        import os, pathlib, sys
        from cholec.files.writing import atomic, scratch_folder

        root = pathlib.Path(sys.argv[1])
        with atomic(root / "data/frames/video.zip") as draft, scratch_folder(root):
            draft.write_text("half")
            os.kill(os.getpid(), 9)
    """
    subprocess.run([sys.executable, "-c", script, prepared])
    assert len(list(prepared.rglob(".*"))) == 2
    with atomic(prepared / "weights/other.safetensors") as in_use:
        search.cache_usage(workspace=prepared, prune=True)
        assert list(prepared.rglob(".*")) == [in_use]


def test_a_folder_with_the_users_own_data_is_neither_taken_for_a_workspace_nor_made_one(tmp_path, capsys):
    (tmp_path / "data/labels").mkdir(parents=True)
    (tmp_path / "data/labels/mine.csv").touch()
    assert "no such workspace" in in_process(capsys, "cache", "--prune", workspace=tmp_path, code=2)
    with pytest.raises(search.InputError, match="data: is in other use"):
        Workspace.open(tmp_path, create=True)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
