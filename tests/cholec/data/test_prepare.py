import shutil

import cv2
import numpy as np
import pytest

from cholec.data.description import DatasetDescription, dataset_file
from cholec.data.prepare import prepare
from cholec.data.synthetic import FPS
from cholec.data.video import VideoFile
from cholec.errors import InputError


@pytest.fixture
def folder(generated, tmp_path):
    def later_videos(_, names):
        return [name for name in names if name.startswith("video0") and name[6] > "3"]

    return shutil.copytree(generated, tmp_path / "données 手術", ignore=later_videos)


def run(folder, on_progress=lambda done, total: None, **about):
    description = DatasetDescription.read(dataset_file(folder), **about)
    return prepare(folder, folder.parent / "store", "data", description, on_progress)[0]


def content(dataset):
    return [video.fingerprint for video in dataset.manifest.videos.values()]


def stores(folder):
    return {file.name: file.stat().st_ino for file in (folder.parent / "store" / "frames").glob("*.zip")}


def to_frames(folder, name):
    for video in (folder / "videos").iterdir():
        (target := folder / "Frames" / str(int(video.stem[5:]))).mkdir(parents=True)
        for second, picture in enumerate(VideoFile.scan(video).pictures(1)):
            (target / name(video.stem, second)).write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    shutil.rmtree(folder / "videos")


@pytest.mark.parametrize(
    "name",
    [lambda v, t: f"{t * FPS}.png", lambda v, t: f"frame_{t:05d}.PNG", lambda v, t: f"{v}_{t + 1:06d}.png"],
    ids=["frame number", "second from 0", "second from 1"],
)
def test_frame_folders_give_the_same_data_as_their_videos(folder, name):
    clean = content(run(folder))
    to_frames(folder, name)
    assert content(run(folder, fps=FPS)) == clean


def test_labels_in_seconds_are_settled_by_the_video_and_else_asked_about(folder):
    clean = content(run(folder))
    for file, step in [(f, FPS) for f in folder.glob("phase_*/*")] + [(f, 1) for f in folder.glob("tool_*/*")]:
        header, *lines = file.read_text().splitlines()
        file.write_text(
            "\n".join([header, *(f"{t}\t{line.split(maxsplit=1)[1]}" for t, line in enumerate(lines[::step]))])
        )
    assert content(run(folder)) == clean
    shutil.rmtree(folder / "videos")
    with pytest.raises(InputError, match=r"(?s)frames or seconds.*unit: seconds"):
        run(folder)
    assert (
        run(folder, fps=1).manifest.videos["video01"].samples
        == len(file.with_name("video01-tool.txt").read_text().split("\n")) - 1
    )


def test_all_problems_are_reported_at_once_before_any_decoding(folder):
    (folder / "videos/video09.mp4").write_bytes((folder / "videos/video01.mp4").read_bytes())
    (folder / "videos/video01.mp4").write_text("not a video")
    (folder / "tool_annotations/video02-tool.txt").unlink()
    short = folder / "phase_annotations/video03-phase.txt"
    short.write_text("\n".join(short.read_text().splitlines()[:-20]))
    with pytest.raises(InputError) as refusal:
        run(folder)
    for problem in (
        "video09.mp4: has no phase",
        "video01.mp4: not a readable",
        "has no tool annotation",
        "video03-phase.txt: lasts",
    ):
        assert problem in str(refusal.value)
    assert not stores(folder)


def test_a_rerun_continues_and_picks_up_changed_or_damaged_files(folder):
    def interrupt(done, total):
        if stores(folder) and any(not name.startswith(".") for name in stores(folder)):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(folder, interrupt)
    partly = stores(folder)
    first = run(folder)
    assert 0 < len(partly) < 3
    assert partly.items() < stores(folder).items()

    (folder.parent / "store/frames" / first.manifest.videos["video01"].frames_file).write_bytes(b"damaged")
    labels = folder / "phase_annotations/video02-phase.txt"
    labels.write_text(labels.read_text().replace("ClippingCutting", "Preparation"))
    second = run(folder)
    assert [old == new for old, new in zip(content(first), content(second), strict=True)] == [True, False, True]
    assert second.frames("video01").is_intact()
    assert 2 in first.phases("video02")  # the earlier version stays readable, for searches that pinned it


def test_imported_features_must_state_their_training_videos_and_fit(folder):
    (folder / "features").mkdir()
    for name, video in run(folder).manifest.videos.items():
        np.save(folder / "features" / f"{name}.npy", np.arange(4.0 * (video.samples - 1)).reshape(-1, 4))
    with pytest.raises(InputError, match="features_trained_on"):
        run(folder)
    features = run(folder, features_trained_on="1-2").features("video03")
    assert features.shape == (video.samples, 4)
    assert features[-1].tolist() == features[-2].tolist() != features[-3].tolist()
    np.save(folder / "features/video03.npy", features[:-5])
    with pytest.raises(InputError, match=r"video03\.npy: has \d+ rows"):
        run(folder, features_trained_on="none")


@pytest.mark.slow
def test_cholec80s_labels_give_the_published_counts(real_data, tmp_path):
    dataset, summary = prepare(real_data / "cholec80-labels", tmp_path, "labels", DatasetDescription())
    videos = dataset.manifest.videos
    assert (len(videos), summary.samples, len(summary.unusual_orders)) == (80, 184_578, 29)
    tools = np.concatenate(list(map(dataset.tools, videos)))
    assert (tools[:, 0] >= 0).sum() == 184_498
    assert (tools == 1).sum(axis=0).tolist() == [102588, 8876, 103106, 3254, 5986, 9814, 11462]
