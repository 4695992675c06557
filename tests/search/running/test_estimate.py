import search
from search.workspace.folder import Workspace
from tests.commands import in_process
from tests.spaces import PIXELS, TOOLS, write_space


def test_a_dry_run_estimates_and_stores_nothing(prepared, capsys):
    command = ["search", write_space(prepared, PIXELS), "--data", "data", "--dry-run"]
    assert "hours" in in_process(capsys, *command, workspace=prepared)
    small, large = (search.dry_run(PIXELS, "data", workspace=prepared, trials=trials) for trials in (10, 1000))
    assert 0 < small["disk_gb"] < large["disk_gb"]
    assert min(small["hours"].values()) > 0
    assert small["gpu_memory_gb"] > 0
    assert not Workspace.open(prepared).searches()
    assert not list(prepared.glob("cache/*"))


def test_a_dry_run_that_runs_out_of_memory_says_so(prepared, capsys):
    space = write_space(prepared, TOOLS | {"phase_model": {"architecture": "own_models:Linear", "fault": "memory"}})
    message = in_process(capsys, "search", space, "--data", "data", "--dry-run", workspace=prepared, code=1)
    assert "The dry run ran out of memory" in message
