import json
from collections import Counter

import pytest

import search
from tests import stores
from tests.commands import (
    here,
)
from tests.search.registry.checks import assert_stream_agrees, scored_phases
from tests.search.searches import computed, records
from tests.spaces import PIXELS, TOOLS, write_space

pytestmark = pytest.mark.slow


def test_thirty_phase_models_on_two_backbones_train_two_and_extract_twice(searched):
    trials = records(searched, "first")
    assert len(trials) == 30
    assert len({record.recipe.source.backbone.key for record in trials}) == 2
    stored = Counter(entry.partition("/")[0] for entry in stores.cache_entries(searched))
    for counts in (computed(searched, "first"), stored):
        assert (counts["backbone"], counts["features"]) == (2, 2 * 5)  # five training and validation videos


def test_asha_prunes_before_transition_models_and_spares_the_reference(searched):
    trials = records(searched, "first")
    pruned = [record for record in trials if record.state == "pruned"]
    assert any(len(record.curve) < 4 for record in pruned)
    assert (trials[0].reference, trials[0].state, trials[0].recipe.models.baseline.training.lr) == (
        True,
        "complete",
        1e-6,
    )
    kept = {
        key
        for record in trials + records(searched, "first", "backbone")
        if record.outcome.result
        for key in record.outcome.result.cache_keys
    }
    assert {entry.partition("/")[2] for entry in stores.cache_entries(searched) if entry.startswith("network")} == kept


def test_the_cache_holds_no_pickle(searched):
    suffixes = {file.suffix for file in searched.glob("cache/*/*/*")}
    assert suffixes == {".json", ".npy", ".safetensors"}


def test_a_later_search_takes_backbones_and_a_warm_start_and_trains_neither_again(searched):
    space = write_space(searched, PIXELS | {"backbone": {"from": "first"}})
    best = next(row for row in search.search_status("first", workspace=searched)["leaderboard"] if row["params"])
    here(
        "search", space, "--data", "data", "--name", "next", "--trials", 2, "--warm-start", "first", workspace=searched
    )
    again = records(searched, "next")[1]
    assert (again.params, again.objective) == (best["params"], best["objective"])
    assert len(again.curve) == 4  # replayed
    assert not again.outcome.computed
    assert set(computed(searched, "next")) <= {"network"}


def test_time_adds_up_and_a_larger_total_extends(prepared):
    command = ["search", write_space(prepared, TOOLS), "--data", "data", "--name", "s", "--cpus", 1]
    status = here(*command, "--time", "1s", workspace=prepared)
    assert status["trials"]["complete"] == 1
    assert search.run_search(TOOLS, "data", "s", workspace=prepared, time="2s")["trials"] == status["trials"]
    extended = here(*command, "--trials", 3, workspace=prepared)
    assert sum(extended["trials"].values()) == 3
    assert extended["seconds"] > status["seconds"]
    assert len({json.dumps(record.params) for record in records(prepared, "s")}) == 3


def test_cross_validation_scores_every_non_test_video_and_stops_poor_trials_early(prepared):
    models = {"epochs": 3, "stages": 1, "layers": 2, "pruning": {"grace": 9}, "lr": {"choice": [3e-2, 2e-2, 1e-7]}}
    space = TOOLS | {
        "folds": 3,
        "sampler": "grid",
        "phase_model": models,
        "cascade": {"buffer_size": 3, "threshold": {"choice": [0.3]}},
    }
    status = here(
        "search", write_space(prepared, space), "--data", "data", "--name", "s", "--cpus", 1, workspace=prepared
    )
    first, _, poor = records(prepared, "s")
    assert (
        sorted(first.outcome.result.evaluation.videos)
        == status["validation_videos"]
        == [f"video0{n}" for n in range(1, 6)]
    )
    assert (poor.state, len(poor.fold_scores)) == ("pruned", 1)
    assert first.params["cascade.threshold"] == 0.3
    assert first.outcome.result.strategies["cascade"].thresholds[0] in (0, 0.3)
    again = search.rerun(status["best"]["run_id"], workspace=prepared)
    assert again["objective"] == again["recorded_objective"]


def test_clips_folds_and_an_ensemble_go_from_the_search_to_a_stream(prepared, generated):
    backbone = PIXELS["backbone"] | {"task": "both", "clip_length": 4, "out_of_fold": 2}
    methods = {
        "stride": 2,
        "memory": "both",
        "time_warp": 0.5,
        "ensemble": 2,
        "architecture": "min_gru",
    }
    models = methods | {"epochs": 3, "lr": {"choice": [0.01, 0.02]}, "pruning": False, "transition": {"epochs": 1}}
    space = TOOLS | {"sampler": "grid", "backbone": backbone, "phase_model": models}
    assert search.dry_run(space, "data", workspace=prepared)["hours"]["backbones"] > 0
    here("search", write_space(prepared, space), "--data", "data", "--name", "s", "--cpus", 1, workspace=prepared)
    recipes = [record.recipe for record in records(prepared, "s")]
    assert [(recipe.source.request.out_of_fold, len(recipe.models.members)) for recipe in recipes] == [
        (1, 1),
        (1, 2),
        (2, 1),
        (2, 2),
    ]
    search.cache_usage(workspace=prepared, prune=True)
    stored = stores.cache_entries(prepared)
    counts = Counter(entry.partition("/")[0] for entry in stored)
    assert (counts["backbone"], counts["features"]) == (1 + 2, 5 + 3)
    search.promote("s", "m", workspace=prepared, trial=3)
    assert stores.cache_entries(prepared) == stored
    model, video = search.load_model("m", workspace=prepared), generated / "videos/video04.mp4"
    assert model.predict(video).phases == scored_phases(prepared, "s", "video04", 3)
    assert_stream_agrees(model, video)
    assert search.score_on_test("s", workspace=prepared, trial=3, refit=True)["accuracy"] > 0
    assert sum(entry.startswith("backbone") for entry in stores.cache_entries(prepared)) == 2 * 3
