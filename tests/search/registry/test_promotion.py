import json
import shutil

import pytest

import search
from tests import stores
from tests.commands import here, in_process
from tests.search.registry.checks import assert_stream_agrees, phases_in, scored_phases, through_mlflow_alone


def test_what_is_promoted_is_what_was_scored_wherever_it_is_loaded(searched, generated, tmp_path, capsys):
    video, out = generated / "videos/video04.mp4", tmp_path / "out.txt"
    scored = scored_phases(searched, "first", "video04")
    assert (
        json.loads(in_process(capsys, "promote", "first", "--model", "m", "--json", workspace=searched))["version"] == 1
    )
    shutil.rmtree(searched / "cache")
    moved = searched.rename(tmp_path / "moved here")
    in_process(capsys, "predict", "m@champion", video, "--out", out, workspace=moved)
    assert phases_in(out) == scored == through_mlflow_alone(moved, [video])[0]
    assert len(set(scored)) > 1
    assert_stream_agrees(search.load_model("m@champion", workspace=moved), video)
    suffixes = {file.suffix for file in moved.glob("artifacts/registry/**/*") if file.is_file()}
    assert suffixes - {".pyc"} == {"", ".json", ".py", ".safetensors", ".txt", ".yaml"}


def test_promote_refuse_force_and_roll_back(two_searches):
    def run(*arguments, code=0):
        return here(*arguments, workspace=two_searches, code=code)

    worst = search.search_status("tools", workspace=two_searches)["leaderboard"][-1]["trial"]
    assert run("promote", "tools", "--model", "m")["version"] == 1
    again = run("promote", "tools", "--model", "m")
    assert (again["version"], again["created"]) == (1, False)
    assert "worse than m@champion" in run("promote", "tools", "--model", "m", "--trial", worst, code=2)
    assert len(run("models")["models"]["m"]) == 1
    assert run("promote", "tools", "--model", "m", "--trial", worst, "--force")["version"] == 2
    assert run("models", "m", "--compare", "champion", "1")["difference"]["mean"] < 0
    assert run("models", "m", "--rollback")["version"] == 1
    assert "no earlier version" in run("models", "m", "--rollback", code=2)
    assert [version["aliases"] for version in run("models", "m")["models"]["m"]] == [["champion"], []]

    tags = stores.mlflow_client(two_searches).get_model_version_by_alias("m", "champion").tags
    assert {"search", "trial", "data_fingerprint", "code_version", "objective", "phases"} <= tags.keys()
    assert (tags["generated"], float(tags["objective"])) == ("true", again["objective"])


@pytest.mark.slow
def test_real_frames_from_prepare_to_the_real_clips(real_data, tmp_path):
    workspace, clips = tmp_path / "workspace", sorted((real_data / "clips").glob("video*.mp4"))
    summary = search.prepare(real_data / "cholec80-six", "six", workspace=workspace)
    assert (summary["samples"], summary["sample_rate"]) == (4346, 0.25)
    smaller = [
        "--set",
        "backbone.image_size=96",
        "--set",
        "phase_model.architecture=tecno",
        "--set",
        "phase_model.transition.epochs=2",
    ]
    status = here(
        "search", "six-videos", "--data", "six", "--name", "six", "--trials", 2, *smaller, workspace=workspace
    )
    assert status["best"]["objective"] > 0.45  # always answering the commonest phase scores 0.40
    assert not status["cross_fitted"]
    search.promote("six", "m", workspace=workspace)
    model = search.load_model("m@champion", workspace=workspace)
    assert model.predict(real_data / "cholec80-six/frames/5").phases == scored_phases(workspace, "six", "video05")
    for clip, phases in zip(clips, through_mlflow_alone(workspace, clips), strict=True):
        assert model.predict(clip).phases == phases
        assert model.predict(clip).frames.tolist()[:3] == [0, 100, 200]
        assert_stream_agrees(model, clip)
