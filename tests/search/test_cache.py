import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from cholec.backbones.settings import Backbone
from cholec.cascade.sweep import Sweep
from cholec.data.splits import Split
from cholec.temporal.network import PhaseModels
from search.cache import Cache
from search.datasets import load_dataset
from search.records import Recipe, Source
from search.stages import Stages
from search.trial import run_trial
from search.workspace import Workspace
from tests.spaces import TINY_BACKBONE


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


def test_helpers_extract_only_the_videos_that_nobody_is_at_work_on(prepared):
    home, videos = Workspace(prepared), ["video01", "video02", "video03"]
    stages = Stages(Cache(home.cache), home.weights, load_dataset(home, "data"), Split(train=videos, val=[]), 0)
    features = stages.features(Source(settings=Backbone(**TINY_BACKBONE)))
    with stages.cache.lock("features", features.key("video02")), ThreadPoolExecutor(1) as helper:
        helper.submit(features.share_work, videos).result(timeout=60)
    assert [bool(stages.cache.get("features", features.key(video))) for video in videos] == [True, False, True]


def recipe(**section):
    models = PhaseModels.from_section({"epochs": 1, "layers": 1} | section, "test")
    return Recipe(source=Source(settings=Backbone(model="tool_signals")), models=models, sweep=Sweep())


def test_only_the_networks_that_a_change_reaches_are_trained_again(prepared):
    home = Workspace(prepared)
    first = Stages(
        Cache(home.cache), home.weights, load_dataset(home, "data"), Split(train=["video02"], val=["video03"]), 0
    )

    def trained(recipe, **change):
        run_trial(stages := replace(first, cache=Cache(home.cache), **change), recipe)
        return stages.cache.computed["network"]

    every = trained(recipe())
    assert every >= 5
    assert trained(recipe().model_copy(update={"sweep": Sweep(threshold=0.5)})) == 0
    assert trained(recipe(transition={"context": "clip"})) == every - 1
    assert trained(recipe(), seed=1) == every
    assert trained(recipe(), split=Split(train=["video02"], val=["video04"])) == every
    assert trained(recipe(), split=Split(train=["video02"], val=["video03"], test=["video01"])) == 0
    head = {"architecture": "trans_svnet", "tecno": {"layers": 1}, "tecno_training": {"epochs": 1}, "epochs": 1}
    assert (
        trained(recipe().model_copy(update={"models": PhaseModels.from_section(head, "test")})) == every
    )  # on the same TeCNOs
