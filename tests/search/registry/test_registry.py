import base64
import json
import os
import shutil
import subprocess
import sys
import tracemalloc
import urllib.request

import cv2
import numpy as np
import pytest

import search
from cholec.data.video import VideoFile
from cholec.recognizer import Recognizer
from search.plan import Search
from search.results.finalists import pick
from search.workspace.folder import Workspace
from tests import stores
from tests.commands import background, cholec, free_port, here, in_process, listening, wait_until
from tests.services import PATH
from tests.spaces import TOOLS, write_space

WITHOUT_US = """
import json, pathlib, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder)]
sys.modules.update(ray=None, optuna=None, search=None)
import importlib.util, mlflow
assert importlib.util.find_spec("cholec") is None
model = mlflow.pyfunc.load_model("models:/m@champion")
print(json.dumps([model.predict({"video": [pathlib.Path(file).read_bytes()]}).phase.tolist() for file in sys.argv[1:]]))
"""


def through_mlflow_alone(workspace, videos):
    env = os.environ | {"MLFLOW_TRACKING_URI": stores.mlflow_client(workspace).tracking_uri}
    return json.loads(
        subprocess.check_output([sys.executable, "-I", "-c", WITHOUT_US, *videos], env=env, cwd=workspace)
    )


def phases_in(file):
    return [line.split("\t")[1] for line in file.read_text().splitlines()[1:]]


def scored_phases(workspace, name, video, trial=None):
    finalist = pick(Search.open(Workspace.open(workspace), name), trial)
    ids = finalist.result.strategies["cascade"].apply(finalist.run().evidence[video])[0]
    return [finalist.search.plan.data.procedure.phases[phase] for phase in ids]


def assert_stream_agrees(model, video):
    batch, stream = model.predict(video), model.stream()
    steps = [
        stream.push(picture[:, :, ::-1]) for picture in VideoFile.scan(video).pictures(model.description.sample_rate)
    ]
    assert [(step.phase, step.decided_by) for step in steps] == list(zip(batch.phases, batch.decided_by, strict=True))
    tolerance = 1e-3 if model.description.precision == "fp32" else 3e-2
    np.testing.assert_allclose([step.confidence for step in steps], batch.confidence, atol=tolerance)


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
    suffixes = {file.suffix for file in moved.glob("artifacts/**/model-*/**/*") if file.is_file()}
    assert suffixes - {".pyc"} == {"", ".json", ".py", ".safetensors", ".txt", ".yaml"}


def test_a_stream_runs_the_cascade_that_the_sweep_scores(searched, generated):
    finalist = pick(Search.open(Workspace.open(searched), "first"))
    run = finalist.run()
    kept = finalist.recognizer(run.features, run.cascade)
    strategy = kept.description.strategy.model_copy(
        update={
            "buffer_size": 3,
            "thresholds": (float(np.median(run.evidence["video04"].inputs["calibrated"][1])) + 1e-3,) * 7,
        }
    )
    model = Recognizer(kept.description.model_copy(update={"strategy": strategy}), kept.weights)
    answer, (ids, deciders) = (
        model.predict(video := generated / "videos/video04.mp4"),
        strategy.apply(run.evidence["video04"]),
    )
    assert (answer.ids.tolist(), answer.deciders.tolist()) == (ids.tolist(), deciders.tolist())
    assert 0 < (deciders >= 0).mean() < 1
    assert_stream_agrees(model, video)


def test_promote_refuse_force_roll_back_and_serve(searched, generated, tmp_path, capsys):
    def run(*arguments, code=0):
        printed = in_process(capsys, *arguments, "--json", workspace=searched, code=code)
        return printed if code else json.loads(printed)

    assert run("promote", "first", "--model", "m")["version"] == 1
    again = run("promote", "first", "--model", "m")
    assert (again["version"], again["created"]) == (1, False)
    assert "worse than m@champion" in run("promote", "first", "--model", "m", "--trial", 0, code=2)
    assert len(run("models")["models"]["m"]) == 1
    assert run("promote", "first", "--model", "m", "--trial", 0, "--force")["version"] == 2
    assert run("models", "m", "--compare", "champion", "1")["difference"]["mean"] < 0
    assert run("models", "m", "--rollback")["version"] == 1
    assert "no earlier version" in run("models", "m", "--rollback", code=2)
    assert [version["aliases"] for version in run("models", "m")["models"]["m"]] == [["champion"], []]

    client, port, video = stores.mlflow_client(searched), free_port(), generated / "videos/video06.mp4"
    version = client.get_model_version_by_alias("m", "champion")
    assert {"search", "trial", "data_fingerprint", "code_version", "objective", "phases"} <= version.tags.keys()
    serve = [
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/m@champion",
        "--env-manager",
        "local",
        "-h",
        "127.0.0.1",
        "-p",
        port,
    ]
    with background(serve, tmp_path / "serve.log", PATH | {"MLFLOW_TRACKING_URI": client.tracking_uri}) as server:
        wait_until(lambda: listening(port) or server.poll() is not None)

        def ask(column, contents):
            body = json.dumps({"dataframe_records": [{column: base64.b64encode(each).decode()} for each in contents]})
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}/invocations", body.encode(), {"Content-Type": "application/json"}
            )
            return [row["phase"] for row in json.load(urllib.request.urlopen(request))["predictions"]]

        images = [cv2.imencode(".png", picture)[1].tobytes() for picture in VideoFile.scan(video).pictures(1)]
        assert (
            ask("video", [video.read_bytes()])
            == ask("image", images)
            == search.load_model("m", workspace=searched).predict(video).phases
        )
        with pytest.raises(urllib.error.HTTPError, match="400"):
            ask("video", [str(video).encode()])


def test_a_users_own_architecture_is_carried_and_another_kind_of_model_needs_force(searched, generated, tmp_path):
    space = TOOLS | {"phase_model": {"architecture": "own_models:Linear", "epochs": 2, "trials": 1}}
    here("search", write_space(tmp_path, space), "--data", "data", "--name", "own", workspace=searched)
    search.promote("first", "m", workspace=searched)
    assert "differ in their kind of input" in here("promote", "own", "--model", "m", workspace=searched, code=2)
    here("promote", "own", "--model", "m", "--force", workspace=searched)
    tools, out = generated / "tool_annotations/video04-tool.txt", tmp_path / "out.txt"
    cholec(
        "predict", "m@champion", tools, "--out", out, workspace=searched, env={"PYTHONPATH": ""}
    )  # where it is not installed
    assert len(phases_in(out)) == len(tools.read_text().splitlines()) - 1


def test_predict_takes_folders_and_writes_details_and_spares_its_input(searched, generated, tmp_path, capsys):
    def predict(source, *options, code=0):
        return in_process(capsys, "predict", "m@champion", source, *options, workspace=searched, code=code)

    search.promote("first", "m", workspace=searched)
    videos, out = shutil.copytree(generated / "videos", tmp_path / "videos"), tmp_path / "out"
    (videos / "video01.mp4").write_text("broken")
    message = predict(videos, "--out", out, "--details", out, "--segments", out, "--timeline", out, code=2)
    assert "video01.mp4: not a readable video" in message
    assert len(list(out.iterdir())) == 5 * 4
    assert (out / "video02-details.csv").read_text().startswith("Frame,Seconds,Phase,Confidence,DecidedBy\n0,0.0,")
    assert cv2.imread(str(out / "video02-timeline.png")).std() > 0
    assert search.score(out / "video02-segments.csv", out / "video02-phase.txt", truth_fps=5)["accuracy"] == 1

    (frames := tmp_path / "frames").mkdir()
    for second, picture in enumerate(VideoFile.scan(videos / "video02.mp4").pictures(1)):
        cv2.imwrite(str(frames / f"{second + 1}.png"), picture)
    assert "--fps" in predict(frames, "--out", tmp_path / "frames.txt", code=2)
    predict(frames, "--out", tmp_path / "frames.txt", "--fps", 1)
    assert phases_in(tmp_path / "frames.txt") == phases_in(out / "video02-phase.txt")
    assert "is an input" in predict(videos / "video02.mp4", "--out", videos / "video02.mp4", code=2)
    assert "no alias or version 'chumpion'. Did you mean 'champion'" in in_process(
        capsys, "predict", "m@chumpion", frames, "--out", "x", workspace=searched, code=2
    )


def test_memory_stays_flat_over_a_three_hour_video(searched, tmp_path):
    from fractions import Fraction

    from tests.cholec.data.test_video import write_counter

    search.promote("first", "m", workspace=searched)
    model, peaks = search.load_model("m", workspace=searched), []
    for seconds in (900, 3 * 3600):
        video = write_counter(tmp_path / f"{seconds}.mp4", range(seconds), Fraction(1), "mpeg4")
        tracemalloc.start()
        assert len(model.predict(video).ids) == seconds
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 250 * 3 * 3600  # the answer and the frames' times; one JPEG is 20 times that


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
