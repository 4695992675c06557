"""Rule 1: nothing is scored on a video that trained or chose it."""

import shutil

import av
import optuna
import pytest

import search
from cholec.errors import InputError
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace
from search.workspace.sqlite import sqlite_url
from tests import stores
from tests.commands import here
from tests.spaces import PIXELS, TOOLS, write_space


@pytest.mark.slow
def test_a_search_gives_the_same_result_whatever_the_test_videos_hold(generated, tmp_path):
    spoiled = shutil.copytree(generated, tmp_path / "spoiled")
    labels = spoiled / "phase_annotations/video06-phase.txt"
    frames, phases = zip(*(line.split() for line in labels.read_text().splitlines()[1:]), strict=True)
    labels.write_text("".join(f"{frame}\t{phase}\n" for frame, phase in zip(frames, phases[::-1], strict=True)))
    command = ["search", write_space(tmp_path, PIXELS), "--data", "data", "--name", "s", "--trials", 4, "--cpus", 1]
    results = []
    for folder in (generated, spoiled):
        search.prepare(folder, "data", workspace=(workspace := tmp_path / f"with-{folder.name}"))
        if folder == spoiled:
            video = load_dataset(Workspace(workspace), "data").manifest.videos["video06"]
            (workspace / "data/frames" / video.frames_file).write_bytes(b"unreadable")
            (workspace / "data/labels" / f"{video.labels}.safetensors").write_bytes(b"unreadable")
        status = here(*command, "--set", "backbone.task=both", workspace=workspace)
        weights = {file.parent.name: file.read_bytes() for file in workspace.glob("cache/*/*/weights.safetensors")}
        results.append(([(t.params, t.state, t.value) for t in stores.optuna_trials(workspace, "s")], weights))
        assert status["trials"]["complete"] >= 2
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            {"backbone": {"from": "first"}, "split": {"train": "1-2", "val": 6, "test": 4}},
            {},
            "test video video04 was used",
        ),
        ({"backbone": {"from": "first"}, "split": {"train": "4-5", "val": 1}}, {}, "trained on video01"),
        ({"backbone": {"from": "first"}, "folds": 2}, {}, "folds: 1"),
        ({"backbone": PIXELS["backbone"], "folds": 2}, {}, "its own training videos"),
        ({"split": {"train": "2-3", "val": 6, "test": 1}}, {"warm_start": "first"}, "test video video01 was used"),
    ],
)
def test_what_has_seen_a_video_is_not_scored_on_it(searched, change, options, message):
    with pytest.raises(search.InputError, match=message):
        search.run_search(TOOLS | change, "data", "second", workspace=searched, **options)


def test_a_video_is_recognised_under_another_name(searched, generated, tmp_path):
    folder = shutil.copytree(generated, tmp_path / "renamed")
    for file in list(folder.glob("*/video01*")):
        shutil.copy(file, file.with_name(file.name.replace("video01", "video07")))
    search.prepare(folder, "other", workspace=searched)
    with pytest.raises(search.InputError, match=r"video01 \(train\) and video07 \(test\) overlap"):
        search.run_search(TOOLS | {"split": "4/2/1"}, "other", "second", workspace=searched)
    space = TOOLS | {"split": {"train": "2-3", "val": 6, "test": 7}, "backbone": {"from": "first"}}
    with pytest.raises(search.InputError, match="test video video07 was used"):
        search.run_search(space, "other", "second", workspace=searched)


def test_a_copy_that_was_encoded_again_is_recognised_by_its_annotation(generated, tmp_path):
    folder = shutil.copytree(generated, tmp_path / "data")
    for file in list(folder.glob("*_annotations/video01*")):
        shutil.copy(file, file.with_name(file.name.replace("video01", "video06")))
    with av.open(folder / "videos/video01.mp4") as original, av.open(folder / "videos/video06.mp4", "w") as copy:
        stream = copy.add_stream("mpeg4", 5, width=128, height=80)
        for frame in original.decode(video=0):
            copy.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="bgr24"), format="bgr24")))
        copy.mux(stream.encode())
    search.prepare(folder, "data", workspace=tmp_path / "workspace")
    with pytest.raises(InputError, match=r"video01 \(train\) and video06 \(test\) overlap: their phases change"):
        search.run_search(TOOLS, "data", "s", workspace=tmp_path / "workspace")


def test_a_backbones_training_videos_are_known_even_if_its_trials_are_lost(searched):
    url = sqlite_url(searched / "optuna.db")
    for name in optuna.get_all_study_names(url):
        optuna.delete_study(study_name=name, storage=url)
    space = TOOLS | {"backbone": {"from": "first"}, "split": {"train": "4-5", "val": 6, "test": 1}}
    with pytest.raises(InputError, match="test video video01 was used"):
        search.run_search(space, "data", "second", workspace=searched)
