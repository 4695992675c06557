import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from cholec.backbones.settings import Backbone
from cholec.cascade.sweep import Sweep
from cholec.data.splits import Split
from cholec.temporal.network import PhaseModels
from search.trial.chain import run_trial
from search.trial.records import Recipe
from search.trial.sources import Source
from search.trial.stages import Stages
from search.workspace.cache import Cache
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace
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


def test_out_of_fold_features_come_from_a_backbone_that_never_saw_the_video(prepared):
    home, train = Workspace(prepared), ("video01", "video02", "video03")
    stages = Stages(Cache(home.cache), home.weights, load_dataset(home, "data"), Split(train=train, val=["video04"]), 0)
    whole = stages.features(Source(settings=Backbone(**TINY_BACKBONE, task="phase")))
    folded = stages.features(source := whole.source.model_copy(update={"folds": 2}))
    folded.share_work(stages.split.seen)
    assert (stages.cache.computed["backbone"], stages.cache.computed["features"]) == (3, 4)
    assert folded.key("video04") == whole.key("video04")
    without = replace(stages, split=Split(train=["video01", "video03"], val=[]))
    expected = without.features(whole.source.untrained(), stop_after=whole.backbone.best.number)["video02"]
    assert (folded["video02"] == expected).all()
    assert (folded["video02"] != whole["video02"]).any()
    replace(stages, seed=1).features(source).share_work(train)  # as `confirm` does
    assert stages.cache.computed["backbone"] == 3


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


def test_an_ensemble_takes_the_best_other_baselines_from_the_cache_and_averages_their_probabilities(prepared):
    home, split = Workspace(prepared), Split(train=["video02"], val=["video03"])
    stages = Stages(Cache(home.cache), home.weights, load_dataset(home, "data"), split, 0)
    own, others = recipe(ensemble=3), [recipe(architecture="min_gru", stride=2), recipe(memory="both"), recipe(lr=0.1)]
    elsewhere = recipe(lr=0.2).model_copy(update={"source": Source(settings=Backbone())})
    ensemble = own.with_companions([elsewhere, own, others[0], *others])
    assert ensemble.models.companions == tuple(other.models.baseline for other in others[:2])
    alone = [softmax(run_trial(stages, each).evidence["video03"].logits, axis=1) for each in (own, *others[:2])]
    before = stages.cache.computed.copy()
    together = run_trial(stages, ensemble).evidence["video03"].logits
    np.testing.assert_allclose(softmax(together, axis=1), np.mean(alone, axis=0), atol=1e-6)
    assert stages.cache.computed == before
