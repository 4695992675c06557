import json
import subprocess

import pytest

import search
from tests import stores
from tests.commands import (
    background,
    finished,
    here,
    in_process,
    needs_namespaces,
    wait_until,
    words,
)
from tests.soak import soak
from tests.spaces import TOOLS, write_space

pytestmark = pytest.mark.slow


def with_faults(folder, faults, **more):
    own = {
        "architecture": "own_models:Linear",
        "folder": str(folder),
        "epochs": 1,
        "trials": len(faults),
        "lr": {"log": [1e-3, 1e-2]},
    }
    return write_space(folder, TOOLS | {"phase_model": own | {"reference": [{"fault": f} for f in faults]} | more})


def test_kills_lose_nothing_and_repeat_nothing(prepared):
    soak(prepared, trials=16, victims=["Ctrl-C", "driver", "worker"], seed=1)


def test_a_bad_trial_fails_alone_and_a_lost_one_is_retried(prepared):
    space = with_faults(prepared, ["memory", "nan", "crash", "none", "die once"])
    status = here("search", space, "--data", "data", "--name", "s", "--cpus", 1, workspace=prepared)
    assert status["trials"] == {"complete": 2, "pruned": 0, "failed": 3, "running": 0}
    assert (prepared / "died").exists()
    runs = stores.child_runs(stores.mlflow_client(prepared), status["run_id"])
    stores.assert_mirrored(stores.optuna_trials(prepared, "s"), runs, 5)
    causes = ["out of memory", "became nan", "SIGSEGV"]
    for run, failure, cause in zip(runs, status["failures"], causes, strict=False):
        assert cause in failure["error"] == run.data.tags["error"]

    log = here("logs", "s", workspace=prepared)["text"]
    assert all(cause in log for cause in causes)
    assert "raise torch.OutOfMemoryError" in here("logs", "s", "--trial", 0, workspace=prepared)["text"]
    assert 'own_models.py", line' in here("logs", "s", "--trial", 2, workspace=prepared)["text"]


def test_two_searches_share_a_workspace_and_a_second_driver_is_refused(prepared, capsys):
    command = ["search", write_space(prepared, TOOLS), "--data", "data", "--cpus", 1, "--name"]
    with (
        background(words([*command, "one", "--time", "1h"], prepared), prepared / "one.log"),
        background(words([*command, "two"], prepared), prepared / "two.log") as two,
    ):
        wait_until(lambda: finished(prepared, "one"))
        assert "in use by another process" in in_process(capsys, *command, "one", workspace=prepared, code=2)
        assert json.loads(in_process(capsys, "status", "one", "--json", workspace=prepared))["state"] == "running"
        before = stores.cache_entries(prepared)
        search.cache_usage(workspace=prepared, prune=True)
        assert before.keys() <= stores.cache_entries(prepared).keys()
        assert two.wait(200) == 0
    assert finished(prepared, "two") == 4


def test_a_full_disk_stops_the_search_and_it_resumes(prepared, tmp_path):
    needs_namespaces()
    (small := tmp_path / "small").mkdir()
    command = words(
        ["search", write_space(tmp_path, TOOLS), "--data", "data", "--name", "s", "--cpus", 1, "--json"], small
    )
    script = """
        mount -t tmpfs -o size=100m none small && cp -r workspace/. small
        "$@" --trials 500 2>full.log &
        until grep -qs '"complete":[1-9]' small/searches/s/status.json; do sleep 0.1; done
        cat /dev/zero >small/filler
        wait $!; echo $? >code
        rm small/filler
        "$@" --trials 20 >status.json && cp -r small after
    """
    subprocess.run(
        ["unshare", "--map-root-user", "--mount", "bash", "-c", script, "-", *command], cwd=tmp_path, timeout=400
    )
    assert (tmp_path / "code").read_text() == "1\n"
    assert "The disk is full" in (log := (tmp_path / "full.log").read_text())
    assert "Traceback" not in log
    status, after = json.loads((tmp_path / "status.json").read_text()), tmp_path / "after"
    assert status["trials"]["failed"] == 0
    stores.assert_mirrored(
        stores.optuna_trials(after, "s"), stores.child_runs(stores.mlflow_client(after), status["run_id"]), 20
    )


def test_a_search_whose_first_trials_all_fail_stops_and_says_why(prepared):
    space = with_faults(prepared, ["memory"], trials=50, fault="memory")
    message = here("search", space, "--data", "data", "--name", "s", "--cpus", 1, workspace=prepared, code=1)
    assert "The first 5 trials all failed" in message
    assert "CUDA out of memory" in message
    assert search.search_status("s", workspace=prepared)["trials"]["failed"] == 5
