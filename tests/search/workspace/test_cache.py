import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from search.workspace.cache import Cache


def write(folder):
    time.sleep(0.1)
    (folder / "data").write_text("value")
    return {"note": 1}


def test_trials_that_need_one_entry_compute_it_once(tmp_path):
    caches = [Cache(tmp_path) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(lambda cache: cache.produce("network", "key", write), caches))
    assert sum(cache.computed["network"] for cache in caches) == 1
    assert all((entry.path / "data").read_text() == "value" for entry in entries)


def test_an_interrupted_stage_takes_no_key_and_keeps_its_checkpoint(tmp_path):
    def interrupted(folder):
        (folder / "checkpoint").write_text("epoch 3")
        raise SystemExit

    with pytest.raises(SystemExit):
        Cache(tmp_path).produce("backbone", "key", interrupted)
    assert Cache(tmp_path).get("backbone", "key") is None
    assert Cache(tmp_path).produce("backbone", "key", lambda f: {"at": (f / "checkpoint").read_text()}).notes == {
        "at": "epoch 3"
    }


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: (path / "data").write_text("valve"),
        lambda path: (path / "data").unlink(),
        lambda path: (path / "entry.json").write_text(""),
        lambda path: (path / "entry.json").write_text(
            (path / "entry.json").read_text().replace('"note": 1', '"note": 2')
        ),
    ],
)
def test_damage_is_detected_and_recomputed(tmp_path, damage):
    cache = Cache(tmp_path)
    path = cache.produce("network", "key", write).path
    time.sleep(0.02)  # past the file system's clock tick
    damage(path)
    assert cache.produce("network", "key", write).notes == {"note": 1}
    assert cache.computed["network"] == 2
