import os
import shutil
import tracemalloc
from fractions import Fraction

import cv2
import numpy as np
import pytest

import search
from cholec.data.video import VideoFile
from cholec.recognizer import Recognizer
from search.plan import Search
from search.results.finalists import pick
from search.workspace.folder import Workspace
from tests.cholec.data.test_video import write_counter
from tests.commands import here, in_process
from tests.search.registry.checks import assert_stream_agrees, phases_in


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


def test_predict_takes_folders_and_writes_details_and_spares_its_input(promoted, generated, tmp_path, capsys):
    def predict(source, *options, code=0):
        return in_process(capsys, "predict", "m@champion", source, *options, workspace=promoted, code=code)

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
        capsys, "predict", "m@chumpion", frames, "--out", "x", workspace=promoted, code=2
    )


def test_predict_spares_truth_files_and_writes_nothing_when_it_refuses(promoted, generated, tmp_path):
    truth, details = tmp_path / "phase_annotations", tmp_path / "details"
    truth.mkdir()
    last = shutil.copy(generated / "phase_annotations/video06-phase.txt", truth / "video06-phase.txt")
    command = ["predict", "m", generated / "videos", "--out", truth, "--details", details]
    assert "video06-phase.txt: is there already" in here(*command, workspace=promoted, code=2)
    assert (list(truth.iterdir()), details.exists()) == ([last], False)
    assert last.read_bytes() == (generated / "phase_annotations" / last.name).read_bytes()

    forced = here(*command, "--force", workspace=promoted)
    assert forced["videos"]["video06"].keys() == {"samples", "phases", "details"}
    assert len(phases_in(last)) == forced["videos"]["video06"]["samples"]
    assert here(*command, workspace=promoted) == forced


def test_force_spares_the_video_and_the_workspace(promoted, generated, tmp_path):
    video = shutil.copy(generated / "videos/video06.mp4", tmp_path)
    for out, message in ((video, "is an input"), (promoted / "optuna.db", "workspace's own")):
        assert message in here("predict", "m", video, "--out", out, "--force", workspace=promoted, code=2)
    with pytest.raises(search.InputError, match="is an input"):
        search.load_model("m", workspace=promoted).predict(video).write(video, force=True)


def test_the_standard_output_takes_the_phases_alone(promoted, generated, tmp_path, capfd):
    (stdout := tmp_path / "stdout").symlink_to("/dev/fd/1")  # our own link, which a faulty write could only replace
    (null := tmp_path / "null").symlink_to(os.devnull)
    video = generated / "videos/video06.mp4"
    printed = in_process(capfd, "predict", "m", video, "--out", stdout, "--timeline", null, workspace=promoted)
    assert printed == search.load_model("m", workspace=promoted).predict(video).phases_text()


def test_listing_loading_and_predicting_write_nothing_into_the_workspace(promoted, generated, tmp_path):
    def files():
        found = [file for file in promoted.rglob("*") if file.is_file() and ".db" not in file.name]
        return {file: file.stat().st_mtime_ns for file in found}

    Workspace.open(promoted)  # which notes that it is a copy
    before = files()
    here("models", workspace=promoted)
    here("predict", "m", generated / "videos/video06.mp4", "--out", tmp_path / "out.txt", workspace=promoted)
    assert files() == before


def test_memory_stays_flat_over_a_three_hour_video(promoted, tmp_path):
    model, peaks = search.load_model("m", workspace=promoted), []
    for seconds in (900, 3 * 3600):
        video = write_counter(tmp_path / f"{seconds}.mp4", range(seconds), Fraction(1), "mpeg4")
        tracemalloc.start()
        assert len(model.predict(video).ids) == seconds
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 250 * 3 * 3600  # the answer and the frames' times; one JPEG is 20 times that
