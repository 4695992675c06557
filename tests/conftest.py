import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

import search
from cholec.data.synthetic import generate
from search.running import cluster
from tests.commands import here
from tests.spaces import PIXELS, write_space

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
for name in ("CHOLEC_WORKSPACE", "CHOLEC_STORAGE_URL", "MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)  # tests never touch the developer's own servers
os.environ.update(RAY_worker_niceness="0")  # or the workers of one test would wait for every other test
os.environ["PYTHONPATH"] = str(Path(__file__).parent / "plugin")
sys.path.append(os.environ["PYTHONPATH"])
LONGEST = ("test_cluster.py", "test_privacy.py", "test_survival.py")


def pytest_collection_modifyitems(items):
    for item in items:
        if "_searched" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.name not in LONGEST)  # at the end, they would leave the other process idle


@pytest.fixture(scope="session", autouse=True)
def _one_ray_for_each_process():
    """The first search in this process starts its private Ray as usual, and the later ones find it running."""
    with ExitStack() as session, pytest.MonkeyPatch.context() as patch:
        start_private = cluster._start_private

        def start_for_the_session(stack, gpus, cpus):
            before = dict(os.environ)
            start_private(session, 0, 1)  # each worker costs seconds; other tests start several
            for name in os.environ.keys() - before.keys() - {"RAY_AUTH_MODE", "RAY_AUTH_TOKEN"}:
                del os.environ[name]  # its workers have them, and the processes that tests start must not

        patch.setattr(cluster, "_start_private", start_for_the_session)
        yield


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Build a folder once for all of pytest's processes."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def built(name, build):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                build(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return built


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CHOLEC_TEST_DATA"):
        pytest.skip("CHOLEC_TEST_DATA does not name the real Cholec80 test data")
    return Path(os.environ["CHOLEC_TEST_DATA"])


@pytest.fixture(scope="session")
def generated(once):
    """Six generated procedures. Tests that change them work on a copy."""
    return once("generated", lambda folder: generate(folder, videos=6, seconds=50))


@pytest.fixture(scope="session")
def _prepared(once, generated):
    def build(folder):
        from search.tracking.client import tracking_uri
        from search.workspace.folder import Workspace

        search.prepare(generated, "data", workspace=folder)
        tracking_uri(Workspace.open(folder))

    return once("prepared", build)


@pytest.fixture
def prepared(_prepared, tmp_path):
    """A workspace that holds the generated procedures as `data`."""
    return shutil.copytree(_prepared, tmp_path / "workspace")


@pytest.fixture(scope="session")
def _searched(once, _prepared):
    def build(folder):
        shutil.copytree(_prepared, folder)
        here("search", write_space(folder, PIXELS), "--data", "data", "--name", "first", workspace=folder)

    return once("searched", build)


@pytest.fixture
def searched(_searched, tmp_path):
    """The same after the search `first`: 30 phase models on 2 trained backbones."""
    return shutil.copytree(_searched, tmp_path / "work space é 50%")
