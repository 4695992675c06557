import copy
import json
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing

import mlflow
import optuna
import pytest
from search.study.trial_rows import store_end, store_start

import search
from search.errors import SearchError
from search.plan import Search
from search.report.tables import STRATEGIES
from search.study.storage import read_records
from search.tracking.runs import Runs
from search.workspace.folder import Workspace
from tests import stores
from tests.commands import here, in_process
from tests.search.registry.checks import assert_stream_agrees, scored_phases
from tests.spaces import PIXELS, TOOLS, write_space


def records(workspace, name, level="phase_model"):
    return read_records(Search.open(Workspace.open(workspace), name), level)


def computed(workspace, name):
    both = records(workspace, name, "backbone") + records(workspace, name)
    return sum((Counter(record.outcome.computed) for record in both), Counter())


def test_thirty_phase_models_on_two_backbones_train_two_and_extract_twice(searched):
    trials = records(searched, "first")
    assert len(trials) == 30
    assert len({record.recipe.source.key for record in trials}) == 2
    stored = Counter(entry.partition("/")[0] for entry in stores.cache_entries(searched))
    for counts in (computed(searched, "first"), stored):
        assert (counts["backbone"], counts["features"]) == (2, 2 * 5)  # five training and validation videos


def test_mlflow_mirrors_optuna_with_settings_curves_and_every_strategy(searched):
    status, client = search.search_status("first", workspace=searched), stores.mlflow_client(searched)
    runs = stores.child_runs(client, status["run_id"])
    stores.assert_mirrored(stores.optuna_trials(searched, "first"), runs, 30)
    stores.assert_mirrored(
        stores.optuna_trials(searched, "first", "backbone"), stores.child_runs(client, status["run_id"], "backbone"), 2
    )
    best = client.get_run(status["best"]["run_id"]).data
    assert (
        best.metrics["val/cascade_accuracy"]
        == status["best"]["objective"]
        == max(r.objective or 0 for r in records(searched, "first"))
    )
    expected = {"val_calibration/ece_after", "val/transition_share", "val_backbone/tool_map", "chosen/temperature"}
    assert expected | {f"val/{name}_accuracy" for name in STRATEGIES} <= best.metrics.keys()
    assert {"seed", "backbone.task", "phase_model.lr", "cascade.threshold"} <= best.params.keys()
    assert {"code_version", "data_fingerprint"} <= best.tags.keys()
    assert best.tags["data"] == "data (generated)"
    assert [point.step for point in client.get_metric_history(status["best"]["run_id"], "curve/val_score")] == [
        1,
        2,
        3,
        4,
    ]
    assert client.get_run(status["run_id"]).info.status == "FINISHED"


def test_a_run_that_is_inserted_whole_equals_one_that_mlflows_client_writes(searched):
    runs, written = Runs(Search.open(Workspace.open(searched), "first")), []
    for record in {record.state: record for record in records(searched, "first")}.values():
        record = record.model_copy(update={"number": 1000 + record.number})
        for earlier in ([], [record.model_copy(update={"state": "running", "curve": record.curve[:1]})]):
            runs.ids.clear(), runs.finished.clear()
            runs.write(earlier)  # a run that was seen running goes through the client
            run_id = runs.run_of(record)
            with closing(sqlite3.connect(searched / "mlflow.db")) as database:
                tables = database.execute("SELECT name FROM sqlite_master WHERE sql LIKE '%run_uuid VARCHAR%'")
                queries = (f"SELECT '{table}', * FROM {table} WHERE run_uuid = ?" for (table,) in tables.fetchall())
                rows = [str(row).replace(run_id, "") for each in queries for row in database.execute(each, [run_id])]
            file = runs.client.get_run(run_id).info.artifact_uri + "/trial.json"
            written.append((sorted(rows), mlflow.artifacts.load_text(file)))
    assert written[::2] == written[1::2]
    assert len(written) == 4 and min(len(rows) for rows, _ in written) > 50


def test_optunas_tables_hold_what_its_own_calls_would_write(searched, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "EST5")
    time.tzset()
    trials, dumps = stores.optuna_trials(searched, "first"), []
    trials[0].system_attrs = {"a sampler's note": [1]}
    for name in ("ours", "theirs"):
        storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path / name}")
        study = storage.create_new_study([optuna.study.StudyDirection.MAXIMIZE], "study")
        for trial in trials:
            if name == "theirs":
                storage.create_new_trial(study, trial)
            else:
                (running := copy.copy(trial)).state = optuna.trial.TrialState.RUNNING
                store_end(storage, store_start(storage, study, running, "{}"), trial, trial.user_attrs["record"])
        with closing(sqlite3.connect(tmp_path / name)) as database:
            dumps.append(list(database.iterdump()))
    monkeypatch.undo()
    time.tzset()
    assert dumps[0] == dumps[1]
    assert all(any(getattr(t, part) for t in trials) for part in ("values", "intermediate_values", "params"))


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


def test_a_changed_space_seed_or_dataset_is_refused_with_the_difference(searched, generated, tmp_path):
    def resume(space=PIXELS, **options):
        return search.run_search(space, "data", "first", workspace=searched, **options)

    assert sum(resume(trials=10)["trials"].values()) == 30
    with pytest.raises(search.InputError, match=r'- +"epochs": 4,\n\+ +"epochs": 5'):
        resume(overrides=["phase_model.epochs=5"])
    with pytest.raises(search.InputError, match='"seed": 3'):
        resume(seed=3)
    folder = shutil.copytree(generated, tmp_path / "changed")
    labels = folder / "phase_annotations/video02-phase.txt"
    labels.write_text(labels.read_text().replace("ClippingCutting", "Preparation"))
    search.prepare(folder, "data", workspace=searched)
    with pytest.raises(search.InputError, match=r'\+ +"video02"'):
        resume()
    assert search.score_on_test("first", workspace=searched)["accuracy"] > 0  # on the version that it pinned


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


def test_a_trial_with_its_backbone_runs_again_from_mlflow_to_the_same_result(searched):
    best = search.search_status("first", workspace=searched)["best"]
    for kept in ("cache", "searches"):
        shutil.rmtree(searched / kept)
    assert search.rerun(best["run_id"], workspace=searched)["objective"] == best["objective"]


def test_confirmation_picks_the_winner_until_the_search_is_extended(searched, capsys):
    before = stores.cache_entries(searched)
    search.promote("first", "m", workspace=searched)  # the confirmed winner must be able to take its place
    confirmation = here("confirm", "first", "--top", 2, "--seeds", 2, workspace=searched)
    assert all(entry.startswith("network") for entry in stores.cache_entries(searched).keys() - before.keys())
    winner, second = confirmation["finalists"]
    assert winner["mean"] == pytest.approx(sum(winner["objectives"]) / 2)
    assert winner["mean"] >= second["mean"]
    assert winner["sd"] > 0
    assert winner["seed_luck"] == winner["search_objective"] - winner["mean"]
    assert winner["gain"]["low"] <= winner["mean"] - winner["baseline"] + 1e-9 <= winner["gain"]["high"] + 2e-9
    tested = search.score_on_test("first", workspace=searched)
    assert (tested["trial"], tested["chosen_by"]) == (confirmation["winner"], "confirmation")
    assert "the confirmed winner" in in_process(capsys, "promote", "first", "--model", "m", workspace=searched)
    assert "Seed luck" in in_process(capsys, "status", "first", workspace=searched)
    here("search", searched / "space.yaml", "--data", "data", "--name", "first", "--trials", 31, workspace=searched)
    assert search.score_on_test("first", workspace=searched)["chosen_by"] == "search"


def test_confirmation_can_retrain_backbones_on_folds(searched):
    before = stores.cache_entries(searched)
    confirmation = here("confirm", "first", "--top", 1, "--backbones", "folds", workspace=searched)
    assert len(confirmation["finalists"][0]["objectives"]) == 3
    assert sum(entry.startswith("backbone") for entry in stores.cache_entries(searched).keys() - before.keys()) == 3


def test_testing_prints_the_tables_writes_predictions_and_is_recorded(searched, generated, capsys):
    printed = in_process(capsys, "test", "first", "--trial", 0, workspace=searched)
    assert all(word in printed for word in ("Table 1", "Table 2", "Table 3", "mAP", "your choice", "generated data"))
    result = search.score_on_test("first", workspace=searched)
    assert {"baseline", "transition", "confidence", "cascade"} <= result.keys()
    assert result["evaluation"]["videos"] == ["video06"]
    assert search.score(result["predictions"], generated, truth_fps=5)["accuracy"] == result["cascade"]["accuracy"]
    status = search.search_status("first", workspace=searched)
    assert [use["trial"] for use in status["tests"]] == [0, status["best"]["trial"]]
    assert (
        stores.mlflow_client(searched).get_run(status["best"]["run_id"]).data.metrics["test/cascade_accuracy"]
        == result["accuracy"]
    )


def test_a_refit_retrains_every_stage_for_the_chosen_epochs(searched):
    before = stores.cache_entries(searched)
    result = search.score_on_test("first", workspace=searched, refit=True)
    new = {
        entry: json.loads((searched / "cache" / entry / "entry.json").read_text())["notes"]
        for entry in stores.cache_entries(searched).keys() - before.keys()
    }
    chosen = records(searched, "first")[result["trial"]].outcome.result
    assert Counter(entry.partition("/")[0] for entry in new) == {
        "backbone": 1,
        "features": 6,
        "network": len(chosen.cache_keys),
    }
    (backbone,) = (notes["curve"] for entry, notes in new.items() if entry.startswith("backbone"))
    assert [epoch["score"] for epoch in backbone] == [None] * chosen.backbone_epoch.number
    assert search.search_status("first", workspace=searched)["tests"][0]["refit"]


def test_pruning_keeps_the_finalists_and_damage_is_recomputed(searched):
    before = stores.cache_entries(searched)
    with Search.reading(searched, "first"), pytest.raises(SearchError, match="reading the cache"):
        search.cache_usage(workspace=searched, prune=True)
    assert search.cache_usage(workspace=searched, prune=True)["freed_bytes"] > 0
    pruned = stores.cache_entries(searched)
    first = search.promote("first", "m", workspace=searched)
    assert stores.cache_entries(searched) == pruned != before
    result = records(searched, "first")[first["trial"]].outcome.result
    for file in [
        searched / "cache/network" / result.cache_keys[0] / "weights.safetensors",
        *searched.glob("cache/features/*/*.npy"),
    ]:
        file.write_bytes(file.read_bytes()[:-2] + b"\x01\x02")
    assert not search.promote("first", "m", workspace=searched)["created"]  # the very same model again
    assert (
        stores.cache_entries(searched)[f"network/{result.cache_keys[0]}"] != pruned[f"network/{result.cache_keys[0]}"]
    )


def test_a_dry_run_estimates_and_stores_nothing(prepared, capsys):
    command = ["search", write_space(prepared, PIXELS), "--data", "data", "--dry-run"]
    assert "hours" in in_process(capsys, *command, workspace=prepared)
    small, large = (search.dry_run(PIXELS, "data", workspace=prepared, trials=trials) for trials in (10, 1000))
    assert 0 < small["disk_gb"] < large["disk_gb"]
    assert min(small["hours"].values()) > 0
    assert small["gpu_memory_gb"] > 0
    assert not Workspace.open(prepared).searches()
    assert not (prepared / "cache").exists()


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
    assert [(recipe.source.folds, len(recipe.models.members)) for recipe in recipes] == [(1, 1), (1, 2), (2, 1), (2, 2)]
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
