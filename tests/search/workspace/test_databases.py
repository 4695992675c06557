import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import search
from search.errors import SearchError
from tests import stores
from tests.commands import free_port, in_process, needs_namespaces
from tests.search.registry.checks import phases_in
from tests.services import ROOT
from tests.spaces import PIXELS, TOOLS


def test_a_workspace_on_a_network_file_system_is_refused_with_the_remedy(prepared, monkeypatch):
    monkeypatch.setattr("search.workspace.databases.file_system", lambda path: "nfs4")
    with pytest.raises(search.InputError, match=r"network file system.*CHOLEC_STORAGE_URL"):
        search.run_search(TOOLS, "data", "s", workspace=prepared)


def test_an_unreachable_database_stores_no_search(prepared, monkeypatch):
    monkeypatch.setenv("CHOLEC_STORAGE_URL", f"postgresql+psycopg2://me:secret@127.0.0.1:{free_port()}/optuna")
    with pytest.raises(SearchError, match="CHOLEC_STORAGE_URL") as failure:
        search.run_search(TOOLS, "data", "s", workspace=prepared)
    assert "secret" not in str(failure.value)
    assert not (prepared / "searches/s").exists()


def execute(file, *statements):
    with closing(sqlite3.connect(file)) as database, database:
        return [database.execute(statement).fetchall() for statement in statements][-1]


def version_of(file):
    return execute(file, "SELECT version_num FROM alembic_version")[0][0]


@pytest.mark.parametrize(
    ("name", "older", "undo"),
    [
        ("optuna.db", "v3.0.0.d", "DROP INDEX ix_trials_study_id"),
        ("mlflow.db", "e7f8a9b0c1d2", "DROP TABLE scorer_tags"),
    ],
)
def test_a_database_of_an_older_schema_is_backed_up_and_migrated(searched, name, older, undo):
    """`undo` takes back the library's latest migration."""
    file = searched / name
    newest, schema = version_of(file), execute(file, "SELECT type, tbl_name FROM sqlite_master ORDER BY 1, 2")
    execute(file, undo, f"UPDATE alembic_version SET version_num = '{older}'")
    status = search.run_search(PIXELS, "data", "first", workspace=searched)
    assert not status["mlflow_behind"]
    assert (version_of(file), execute(file, "SELECT type, tbl_name FROM sqlite_master ORDER BY 1, 2")) == (
        newest,
        schema,
    )
    assert version_of(searched / f"{name}.{older}.backup") == older
    runs = stores.child_runs(stores.mlflow_client(searched), status["run_id"])
    stores.assert_mirrored(stores.optuna_trials(searched, "first"), runs, 30)


def test_a_database_of_a_newer_schema_is_refused(searched, capsys):
    execute(searched / "optuna.db", "UPDATE alembic_version SET version_num = 'v99'")
    assert "newer release of Optuna" in in_process(capsys, "test", "first", workspace=searched, code=2)


@pytest.mark.parametrize("kept", [0, 100, 40_000])
def test_a_damaged_record_is_named(searched, capsys, kept):
    content = (searched / "optuna.db").read_bytes()
    (searched / "optuna.db").write_bytes(content[:kept] + b"damage" * ((len(content) - kept) // 6))
    assert "optuna.db is damaged" in in_process(capsys, "test", "first", workspace=searched, code=1)
    assert "optuna.db is damaged" in in_process(capsys, "cache", "--prune", workspace=searched, code=1)


def test_a_lost_record_is_not_replaced_by_an_empty_one(searched):
    (searched / "optuna.db").unlink()
    before = stores.cache_entries(searched)
    with pytest.raises(SearchError, match=r"optuna\.db, which holds the trials, is gone"):
        search.cache_usage(workspace=searched, prune=True)
    assert stores.cache_entries(searched) == before


def test_a_workspace_that_is_read_only_or_full_still_shows_and_predicts(searched, generated, tmp_path):
    """Both are copies in new places, so their paths in MLflow's database are out of date too."""
    needs_namespaces()
    search.promote("first", "m", workspace=searched)
    expected = search.load_model("m", workspace=searched).predict(generated / "videos/video04.mp4").phases
    searched.rename(tmp_path / "original")
    mounts = """
        set -e
        mkdir read-only full
        for place in read-only full; do mount -t tmpfs -o size=60m none $place; cp -r original/. $place; done
        mount -o remount,ro read-only
        cat /dev/zero >full/filler 2>/dev/null || exec "$@"
    """
    script = """if True:
        import sys
        sys.path.append(sys.argv[1])
        from tests.commands import here

        for place, refusal, code in (("read-only", "must write to the workspace", 2), ("full", "disk is full", 1)):
            assert here("status", "first", workspace=place)["best"]
            assert here("logs", "first", "--trial", 0, workspace=place)["text"]
            assert here("models", workspace=place)["models"]["m"]
            here("predict", "m@champion", sys.argv[2], "--out", f"{place}.txt", workspace=place)
            for command in (["test", "first"], ["promote", "first", "--model", "m"], ["models", "m", "--to", 1]):
                assert refusal in here(*command, workspace=place, code=code)
    """
    inside = [sys.executable, "-c", script, ROOT, generated / "videos/video04.mp4"]
    subprocess.run(
        ["unshare", "--map-root-user", "--mount", "bash", "-c", mounts, "-", *inside], cwd=tmp_path, check=True
    )
    assert phases_in(tmp_path / "read-only.txt") == phases_in(tmp_path / "full.txt") == expected
