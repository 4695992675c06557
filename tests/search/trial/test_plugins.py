import sys

import pytest

import search
from cholec.errors import InputError
from search.running.messages import Report
from search.trial.chain import run_trial
from search.trial.records import Outcome, Recipe
from search.workspace.folder import Workspace
from tests import stores
from tests.commands import in_process
from tests.search.searches import Level, planned
from tests.spaces import TOOLS

MODEL = """
from cholec.temporal.base import Architecture, PhaseModel
from torch import nn

from . import layers


class Model(PhaseModel):
    def __init__(self, inputs, classes):
        super().__init__()
        self.layer = nn.Linear(inputs, classes)

    def forward(self, features, state=None):
        return self.layer(layers.read(features))[None]


class Mine(Architecture):
    def build(self, inputs, classes):
        return Model(inputs, classes)
"""
SPACE = TOOLS | {"phase_model": {"architecture": "my_package.models:Mine", "epochs": 1}}


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "code/my_package"
    folder.mkdir(parents=True)
    (folder / "__init__.py").touch()
    (folder / "models.py").write_text(MODEL)
    (folder / "layers.py").write_text("def read(features):\n    return features\n")
    monkeypatch.syspath_prepend(folder.parent)
    yield folder
    forget_package()


def forget_package():
    for name in [name for name in sys.modules if name.startswith("my_package")]:
        del sys.modules[name]


def searched_here(workspace, name="s"):
    """One real trial, run in this process."""
    started = planned(workspace, SPACE, name)
    level, stages = Level(started), started.stages()
    result = run_trial(stages, Recipe(**level.schedule.start("key").recipe)).result
    level.schedule.hear("key", Report(outcome=Outcome(result=result)))
    return stages.cache.computed["network"]


def test_an_edit_to_a_users_architecture_is_noticed_and_never_served_from_the_cache(prepared, package):
    trained = searched_here(prepared)
    (package / "unrelated.py").write_text("VALUE = 1")
    (package / "models.py").write_text(f"# a comment changes nothing\n{MODEL}")
    assert searched_here(prepared, "same") == 0

    (package / "layers.py").write_text("def read(features):\n    return -features\n")
    forget_package()
    for command in (
        lambda: search.promote("s", "m", workspace=prepared),
        lambda: search.score_on_test("s", workspace=prepared),
        lambda: search.confirm("s", workspace=prepared),
        lambda: search.run_search(SPACE, "data", "s", workspace=prepared),
    ):
        with pytest.raises(InputError, match="models:Mine' has been edited"):
            command()
    assert searched_here(prepared, "edited") == trained > 0


def test_an_architecture_that_looks_ahead_is_refused_before_any_trial(prepared, package):
    (package / "layers.py").write_text("def read(features):\n    return features.roll(-1, 0)\n")
    with pytest.raises(InputError, match="models:Mine"):
        search.run_search(SPACE, "data", "s", workspace=prepared)
    assert not Workspace(prepared).searches()


@pytest.mark.parametrize("code", ["import not_installed", "def broken(:", "raise RuntimeError('no licence')"])
def test_an_architecture_that_cannot_be_imported_is_named_and_blocks_only_what_needs_it(
    prepared, package, capsys, code
):
    searched_here(prepared)
    before = stores.cache_entries(prepared)
    (package / "layers.py").write_text(code)
    forget_package()
    assert "cannot import 'my_package.models:Mine'" in in_process(capsys, "test", "s", workspace=prepared, code=2)
    assert search.search_status("s", workspace=prepared)["trials"]["complete"] == 1
    assert "complete" in search.read_logs("s", workspace=prepared, trial=0)["text"]
    search.cache_usage(workspace=prepared, prune=True)
    assert stores.cache_entries(prepared) == before
