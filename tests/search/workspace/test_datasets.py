import json
import os
import shutil
from io import BytesIO

import numpy as np
import pytest

import search
from cholec.data.dataset import Dataset, Manifest
from cholec.data.video import VideoFile
from search.planning.new_search import new_search
from search.space.reading import read_space
from search.workspace.datasets import load_dataset, prune_data
from search.workspace.folder import Workspace
from tests.cholec.data.folders import ABC, SEGMENTS, array, picture, video, write
from tests.commands import in_process
from tests.spaces import TOOLS


@pytest.fixture
def folder(tmp_path):
    files = {"phase_annotations/v1.csv": SEGMENTS, "videos/v1.mp4": video(), "features/v1.npy": array(24, 2)}
    return write(tmp_path / "data", files | {"dataset.yaml": ABC + "features_trained_on: none"})


def prepare(folder, workspace, **options):
    search.prepare(folder, "data", workspace=workspace, **options)
    return load_dataset(Workspace.open(workspace), "data").manifest


def stored(workspace):
    return {file: file.stat().st_size for file in workspace.glob("data/*/*")}


def test_a_moved_source_is_not_decoded_again(folder, tmp_path, monkeypatch):
    before = prepare(folder, tmp_path / "home")
    moved = shutil.copytree(folder, tmp_path / "moved", copy_function=shutil.copyfile)
    (moved / "videos/v1.mp4").chmod(0o400)
    for method in ("scan", "pictures"):
        monkeypatch.setattr(VideoFile, method, lambda *arguments: pytest.fail("read again"))
    assert prepare(moved, tmp_path / "home") == before


def test_a_changed_picture_is_decoded_again_even_with_its_old_size_and_time(folder, tmp_path):
    shutil.rmtree(folder / "videos")
    write(folder, {f"frames/v1/{second}.png": picture(100).ljust(200) for second in range(24)})
    before, status = prepare(folder, tmp_path / "home"), (folder / "frames/v1/7.png").stat()
    write(folder, {"frames/v1/7.png": picture(200).ljust(200)})
    os.utime(folder / "frames/v1/7.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert prepare(folder, tmp_path / "home").videos["v1"].frames != before.videos["v1"].frames


def test_pruning_removes_only_what_no_dataset_or_search_uses(folder, tmp_path):
    home = tmp_path / "home"
    old, old_files = prepare(folder, home), stored(home)
    shorter = {"phase_annotations/v1.csv": SEGMENTS.replace("24,", "20,"), "videos/v1.mp4": video(20)}
    new = prepare(write(folder, shorter | {"features/v1.npy": array(20, 2)}), home)
    all_files, workspace = stored(home), Workspace.open(home)
    assert prune_data(workspace, [old]) == 0
    assert stored(home) == all_files
    assert search.cache_usage(workspace=home, prune=True)["freed_bytes"] == sum(old_files.values())
    assert stored(home).keys() == all_files.keys() - old_files.keys()
    assert Dataset(workspace.data, new).frames("v1").is_intact()


def test_pruning_spares_what_a_running_prepare_has_written(folder, tmp_path):
    home, freed = tmp_path / "home", []
    prepare(folder, home, on_progress=lambda done, total: freed.append(prune_data(Workspace.open(home), [])))
    assert set(freed) == {0}
    assert load_dataset(Workspace.open(home), "data").frames("v1").is_intact()


def test_a_video_keeps_the_hashes_that_the_first_release_gave_it(folder, tmp_path):
    """Cached networks and the checks for leaks know a video by these."""
    entry = prepare(folder, tmp_path / "home").videos["v1"]
    assert entry.labels == "eca42fefd2dcaace6390b6c9"
    assert entry.timing == "bac4a81d4c27352471e4c16c"
    assert entry.features == "1bdfdb89b202fe784f9adee9"


def test_a_manifest_of_format_1_opens_alone_and_within_another_document(folder, tmp_path):
    manifest = prepare(folder, tmp_path / "home")
    old = json.loads(manifest.model_dump_json()) | {"format": 1}
    assert "groups" not in old["procedure"]
    assert Manifest.parse_stored(old, "data.json") == manifest
    assert Manifest.model_validate(old).marks("v1") == manifest.marks("v1")


def test_a_search_gets_the_datasets_groups_and_its_folds_keep_them_whole(tmp_path):
    files = {"dataset.yaml": ABC + "features_trained_on: none\ngroup_pattern: '^[A-Z]'"}
    for index, name in enumerate(["A1", "B2", "B3", "C4", "C5", "D6"]):
        files[f"phase_annotations/{name}.csv"] = SEGMENTS.replace("18", str(10 + index))
        np.save(content := BytesIO(), np.full((24, 2), index))
        files[f"features/{name}.npy"] = content.getvalue()
    prepare(write(tmp_path / "data", files), tmp_path / "home")
    space = TOOLS | {"backbone": "imported", "folds": 3, "split": {"train": "B, C", "val": "A", "test": "D"}}
    plan = new_search(Workspace.open(tmp_path / "home"), "s", read_space(space), "data").plan
    assert [fold.val for fold in plan.more_folds] == [("B2", "B3"), ("C4", "C5")]


def test_a_folder_that_is_not_there_creates_no_workspace(tmp_path):
    with pytest.raises(search.InputError, match="no such folder"):
        prepare(tmp_path / "nowhere", tmp_path / "home")
    assert not (tmp_path / "home").exists()


def test_prepare_prints_what_it_read(folder, tmp_path, capsys):
    printed = in_process(capsys, "prepare", folder, "--name", "data", workspace=tmp_path / "home")
    for text in ("start: Start (s)", "seconds", "video files", "(samples, 2)", "Not found: tools."):
        assert text in printed
