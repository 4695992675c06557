import stat
import tempfile
from pathlib import Path

import pytest
import ray

from search.node import private_folder
from search.running.cluster import connected


def test_rays_folder_is_short_enough_for_sockets_under_a_schedulers_long_tmpdir(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with private_folder() as folder:
        socket = folder / "ray/session_2027-01-01_12-00-00_123456_4194304/sockets/plasma_store"
        assert len(str(tmp_path)) > 47
        assert len(str(socket)) <= 107
    assert not folder.exists()


@pytest.mark.slow
def test_other_users_cannot_reach_rays_files_or_its_home():
    with connected(gpus=0, cpus=1):
        (node,) = ray.nodes()
        rays_folder = Path(node["RayletSocketName"]).parents[2]
        home = rays_folder.parent
        assert (home / "ray_bootstrap_config.yaml").exists()
        assert stat.S_IMODE(home.stat().st_mode) == 0o700
