import stat
import subprocess
import sys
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


@pytest.mark.slow
def test_a_thread_that_collects_garbage_while_ray_shuts_down_does_not_end_the_process():
    script = """if True:
        import gc, threading, time
        from search.running.cluster import connected
        import ray

        def allocate():
            while True:
                [[] for _ in range(1000)]
                time.sleep(0.0005)

        class Cycle:
            def __init__(self):
                self.itself, self.references = self, [references.pop()]

            def __del__(self):  # there is always more garbage that holds one of Ray's objects
                if references:
                    Cycle()

        with connected(gpus=0, cpus=1):
            references = [ray.put(number) for number in range(3000)]
            Cycle()
            gc.set_threshold(700)
            threading.Thread(target=allocate, daemon=True).start()
    """
    subprocess.run([sys.executable, "-c", script], check=True)
