import shutil

import pytest

import search
from tests.commands import here
from tests.spaces import TOOLS, write_space

OWN = TOOLS | {"phase_model": {"architecture": "own_models:Linear", "epochs": 2, "trials": 1}}


@pytest.fixture(scope="session")
def _promoted(once, _searched):
    def build(folder):
        shutil.copytree(_searched, folder)
        search.promote("first", "m", workspace=folder)

    return once("promoted", build)


@pytest.fixture
def promoted(_promoted, tmp_path):
    """A workspace in which the winner of the search `first` is `m@champion`."""
    return shutil.copytree(_promoted, tmp_path / "work space é 50%")


@pytest.fixture(scope="session")
def _two_searches(once, _searched):
    def build(folder):
        shutil.copytree(_searched, folder)
        unpruned = TOOLS | {"phase_model": TOOLS["phase_model"] | {"pruning": {"grace": 2}}}
        for name, space in (("tools", unpruned), ("own", OWN)):
            here("search", write_space(folder, space), "--data", "data", "--name", name, "--cpus", 1, workspace=folder)

    return once("two searches", build)


@pytest.fixture
def two_searches(_two_searches, tmp_path):
    """The search `first`, and two on tool signals: `tools`, and `own` with an architecture of the user's own."""
    return shutil.copytree(_two_searches, tmp_path / "work space é 50%")
