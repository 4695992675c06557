"""What users stored with a release opens whole with today's code, and gives the same results."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import search
from tests import stores
from tests.search.registry.checks import through_mlflow_alone
from tests.search.searches import records
from tests.services import ROOT
from tests.spaces import TINY_BACKBONE, TINY_SWEEP

pytestmark = pytest.mark.slow
RELEASE = "658abc5"  # 0.1.0, with version 1 of every format
TRAINING = {"epochs": 3, "lr": {"log": [5e-3, 3e-2]}, "pruning": False, "transition": {"epochs": 1}}


def spaces(loss_stride):
    """Between them they have every architecture, an ensemble, features made out of fold, and cross-validation."""
    backbone = TINY_BACKBONE | {"task": "both", "out_of_fold": 2, "scored_by": {"epochs": 1, "layers": 2}}
    head = {"architecture": "trans_svnet", "tecno": {"layers": 2}, "tecno_training": {"epochs": 2}, "lr": 0.01}
    on_pictures = {"trials": 3, "ensemble": 2, "reference": [head, {"architecture": "lstm", "hidden": 8, "lr": 0.02}]}
    on_tools = {
        "trials": 3,
        "architecture": {"choice": {"tecno": {"layers": 2} | loss_stride}},
        "reference": [{"architecture": "own_models:Linear", "lr": 0.05}, {"architecture": "min_gru", "stride": 2}],
    }
    shared = {"split": "3/2/1", "cascade": TINY_SWEEP}
    return {
        "pictures": shared | {"backbone": backbone, "phase_model": TRAINING | on_pictures},
        "tools": shared | {"backbone": "tool_signals", "folds": 2, "phase_model": TRAINING | on_tools},
    }


@pytest.fixture(scope="session")
def _built(once, generated):
    archive = subprocess.run(["git", "archive", RELEASE, "cholec", "search"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone whose history has {RELEASE}")

    def build(folder):
        (folder / "code").mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder / "code"], input=archive.stdout, check=True)
        (folder / "spaces.json").write_text(json.dumps(spaces({"loss_stride": 2})))
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder / "code"), os.environ["PYTHONPATH"]])}
        script = Path(__file__).with_name("build_with_0_1_0.py")
        subprocess.run([sys.executable, script, generated, folder], env=env, cwd=folder, check=True, timeout=900)
        assert json.loads((folder / "workspace/searches/tools/search.json").read_text())["format"] == 1

    return once("released", build)


@pytest.fixture
def released(_built, tmp_path):
    return shutil.copytree(_built / "workspace", tmp_path / "workspace")


@pytest.fixture
def said(_built):
    return json.loads((_built / "said.json").read_text())


def assert_holds(now, then, path="the result"):
    """Every key that the release gave is still there, with its value. Numbers may differ by rounding."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{path}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for index, value in enumerate(then):
            assert_holds(now[index], value, f"{path}[{index}]")
    else:
        assert now == (pytest.approx(then, abs=1e-4) if isinstance(then, float) else then), path


def without(document, *keys):
    return {key: value for key, value in document.items() if key not in keys}


def test_its_searches_and_models_are_shown_as_they_were(released, said):
    for name, status in said["status"].items():
        assert_holds(search.search_status(name, workspace=released), status)
        (released / "searches" / name / "status.json").unlink()
        rebuilt = search.search_status(name, workspace=released)
        assert_holds(rebuilt["leaderboard"], [without(row, "run_id") for row in status["leaderboard"]])
        assert rebuilt["validation_videos"] == status["validation_videos"]
    assert_holds(search.list_models(workspace=released), said["models"])


def test_its_trials_score_the_same_and_are_reported_on_with_nothing_trained_again(released, said, tmp_path):
    search.cache_usage(workspace=released, prune=True)
    trained = {entry for entry in stores.cache_entries(released) if not entry.startswith("features")}
    for then in said["tests"].values():
        now = search.score_on_test(then["search"], workspace=released, trial=then["trial"])
        assert_holds(now, without(then, "time", "uses", "predictions"))
    for name, status in said["status"].items():
        search.write_report(name, tmp_path / f"{name}.html", workspace=released)
        assert f"{100 * status['best']['objective']:.2f}" in (tmp_path / f"{name}.html").read_text()
    assert {entry for entry in stores.cache_entries(released) if not entry.startswith("features")} == trained


def test_its_models_predict_the_same_phases(released, said):
    assert len(said["phases"]) == 6
    for model, (source, phases, confidence) in said["phases"].items():
        recognizer = search.load_model(model, workspace=released)
        prediction = recognizer.predict(source, fps=5)
        assert prediction.phases == phases
        tolerance = 1e-3 if recognizer.description.precision == "fp32" else 3e-2
        np.testing.assert_allclose(prediction.confidence, confidence, atol=tolerance)
    assert any(len(set(phases)) > 2 for _, phases, _ in said["phases"].values())


def test_a_model_that_is_promoted_again_predicts_the_same_through_mlflow_alone(released, said):
    source, phases, _ = said["phases"]["pictures-1"]
    search.promote("pictures", "m", workspace=released, trial=1)
    assert through_mlflow_alone(released, [source]) == [phases]
    assert search.promote("pictures", "pictures-1", workspace=released, trial=1)["version"] == 2


def test_its_searches_extend_on_their_own_backbones_and_folds_and_are_promoted(released, said, generated):
    search.prepare(generated, "data", workspace=released)  # the same videos, as today's code reads them
    backbones = {entry for entry in stores.cache_entries(released) if entry.startswith("backbone")}
    for name, space in spaces(loss_stride={}).items():
        before = records(released, name)
        status = search.run_search(space, "data", name, workspace=released, trials=4, cpus=1)
        *old, new = records(released, name)
        assert old == before
        assert new.outcome.result.evaluation.videos == before[0].outcome.result.evaluation.videos
        runs = stores.child_runs(stores.mlflow_client(released), status["run_id"])
        stores.assert_mirrored(stores.optuna_trials(released, name), runs, 4)
        assert search.promote(name, "today", workspace=released, trial=1, force=True)["created"]
    assert {entry for entry in stores.cache_entries(released) if entry.startswith("backbone")} == backbones
    best = said["status"]["tools"]["best"]
    assert search.rerun(best["run_id"], workspace=released)["recorded_objective"] == best["objective"]
