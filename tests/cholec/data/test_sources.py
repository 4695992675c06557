"""Finding a dataset's files, giving each its video, and never passing one over in silence."""

import pytest

from cholec.data.inputs import open_features, open_pictures
from cholec.errors import InputError
from tests.cholec.data.folders import ABC, RUNS, SEGMENTS, array, follow, picture, prepared, runs_of, video, write

SHORTER = SEGMENTS.replace("24,", "20,")
FEATURES = ABC + "features_trained_on: none\n"


def dataset(tmp_path, files):
    return write(tmp_path / "data", {"dataset.yaml": FEATURES, "phase_annotations/v1.csv": SEGMENTS} | files)


def frames(folder, seconds, name="{:06}.png"):
    return {f"{folder}/{name.format(second)}": picture(5 * second + 50) for second in seconds}


@pytest.mark.parametrize(
    ("labels", "videos"),
    [
        (["BBP01.mp4.csv", "SBP01.mp4.csv"], ["BBP01.mp4", "SBP01.mp4"]),
        (["1_1_annotation.txt", "2_1_annotation.txt"], ["1_1.mp4", "2_1.mp4"]),
        (["video01.txt", "video50.txt"], ["video01_h264_50.mp4", "video50_h264_50.mp4"]),
        (["labels_1_v2.txt", "labels_2_v2.txt"], ["case1.mp4", "case2.mp4"]),
        (["train/a1.txt", "test/a2.txt"], ["bern/a1.mp4", "paris/2024/a2.mp4"]),
        (["bern/01.csv", "paris/01.csv"], ["bern/01.mp4", "paris/01.mp4"]),
        (["1-11.csv", "11-1.csv"], ["1_11.mp4", "11_1.mp4"]),
        (["M\xfcller.csv", "\xd6z.csv"], ["Mu\u0308ller.mp4", "O\u0308z.mp4"]),
        (["case1/phases.txt", "case2/phases.txt"], ["case1/clip2.mp4", "case2/clip1.mp4"]),
    ],
)
def test_files_find_their_video(tmp_path, labels, videos):
    files = {f"phase_annotations/{name}": text for name, text in zip(labels, (SEGMENTS, SHORTER), strict=True)}
    files |= {f"videos/{name}": video(seconds) for name, seconds in zip(videos, (24, 20), strict=True)}
    found = runs_of(write(tmp_path / "data", files | {"dataset.yaml": ABC}))
    assert list(found.values()) == [RUNS, [*RUNS[:2], (2, 2)]]


def test_a_number_does_not_join_two_videos_of_one_naming_scheme(tmp_path):
    files = {f"phase_annotations/{name}.csv": SEGMENTS for name in ("B1", "C2")}
    files |= {"videos/C1.mp4": video(), "videos/C2.mp4": video(), "dataset.yaml": ABC}
    with pytest.raises(InputError, match=r"C1\.mp4: has no phase annotation"):
        prepared(write(tmp_path / "data", files))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("phase_annotations/v2.xls", "v2.xls: this format is not read"),
        ("phase_annotations/v2.xml", "CVAT.*Export its segments"),
        ("phase_annotations/v2.anvil", "Anvil.*Export its segments"),
        ("videos/v1.flv", "v1.flv: this format is not read"),
        ("frames/v1/0.bmp", "0.bmp: this format is not read"),
        ("features/v1.pt", "v1.pt: this format is not read"),
    ],
)
def test_data_in_a_format_that_is_not_read_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        prepared(dataset(tmp_path, {name: "?"}))


def test_everything_else_that_is_not_read_is_named(tmp_path):
    others = ["Clips/v1.mp4", "phase_annotations/old/v1.csv", "phase_annotations/v1.xlsx", "videos/v1-timestamp.txt"]
    files = dict.fromkeys([*others, "README.md", "phase_annotations/readme.txt", ".DS_Store"], "?")
    files["phase_annotations/meta.json"] = "{}"
    summary = prepared(dataset(tmp_path, files | {"videos/v1.mp4": video()}))[1]
    assert summary.notes == [
        "Not read: Clips/, phase_annotations/meta.json, phase_annotations/old/, "
        "phase_annotations/v1.xlsx, videos/v1-timestamp.txt."
    ]
    assert [(each.part, each.form, each.columns, each.unit) for each in summary.read] == [
        ("phases", "segments", {"phase": "Phase", "start": "Start (s)", "end": "End (s)"}, "seconds"),
        ("pictures", "video files", {}, None),
    ]


def test_the_user_can_say_where_the_files_are(tmp_path):
    about = ABC + f"phase_annotations: {{files: 'gt/*_a.csv'}}\nvideos: {{files: '{tmp_path}/disk'}}"
    write(tmp_path, {"disk/v1.mp4": video()})
    summary = prepared(write(tmp_path / "data", {"gt/v1_a.csv": SEGMENTS, "gt/v1_b.csv": "?", "dataset.yaml": about}))[
        1
    ]
    assert summary.videos["v1_a"].pictures
    assert summary.notes == ["Not read: gt/v1_b.csv."]


@pytest.mark.parametrize("place", ["videos/v1", "frames/train/v1"])
def test_a_missing_frame_is_unlabelled_and_said(tmp_path, place):
    files = frames(place, [second for second in range(24) if second != 9]) | frames(place, [3], "{:06} (1).png")
    folder = dataset(tmp_path, files)
    assert runs_of(folder) == {"v1": [(0, 6), (1, 3), (-1, 1), (1, 8), (2, 6)]}
    data, summary = prepared(folder)
    assert "frame is missing are unlabelled in: v1 (1)" in summary.notes[0]
    assert "second copies" in summary.notes[1]
    store = data.frames("v1")
    assert store[8] == store[9] != store[10]


@pytest.mark.parametrize("name", ["{}_224x224.png", "{}.000.png", "{}000ms.png"])
def test_a_frames_number_is_the_one_that_changes(tmp_path, name):
    assert runs_of(dataset(tmp_path, frames("frames/v1", range(24), name))) == {"v1": RUNS}


def test_two_pictures_a_second_are_not_taken_for_a_video_of_twice_the_length(tmp_path):
    folder = dataset(tmp_path, {f"frames/v1/{number}.png": picture() for number in range(48)})
    follow(folder, "fps: 2 ")
    assert runs_of(folder) == {"v1": RUNS}


def test_a_pattern_that_finds_no_group_is_refused(tmp_path):
    with pytest.raises(InputError, match="finds no group"):
        prepared(dataset(tmp_path, {"dataset.yaml": ABC + "group_pattern: '_([A-Z])'"}))


def test_too_few_frames_for_the_sample_rate_are_refused(tmp_path):
    folder = dataset(tmp_path, frames("frames/v1", range(0, 24, 4)) | {"dataset.yaml": ABC + "sample_rate: 1"})
    follow(folder, "sample_rate: 0.25")
    assert runs_of(folder) == {"v1": [(0, 2), (1, 3), (2, 1)]}


def test_predicting_bridges_a_missing_frame_but_not_a_long_gap(tmp_path):
    folder = write(tmp_path / "a", frames(".", [second for second in range(24) if second != 9]))
    assert len(open_pictures(folder, 1, 1, 25).frames) == 24
    with pytest.raises(InputError, match=r"missing before 000020\.png"):
        open_pictures(write(tmp_path / "b", frames(".", [*range(9), *range(20, 24)])), 1, 1, 25)


def test_features_may_come_width_first_even_where_one_video_is_as_long_as_they_are_wide(tmp_path):
    files = {"phase_annotations/v2.csv": SHORTER, "features/v1.npy": array(24, 24), "features/v2.npy": array(24, 20)}
    folder = dataset(tmp_path, files)
    data = prepared(folder)[0]
    assert data.features("v1")[1, :2].tolist() == [1, 25]
    assert open_features(folder / "features/v2.npy", 1, 25, width=24).items.tolist() == data.features("v2").tolist()


@pytest.mark.parametrize(
    ("shape", "true", "runs"),
    [
        ((48, 4), "sample_rate: 2", [(0, 12), (1, 24), (2, 12)]),
        ((4, 360), "sample_rate: 15", [(0, 90), (1, 180), (2, 90)]),
        ((31, 4), "partial", [*RUNS, (-1, 7)]),
    ],
)
def test_features_of_another_length_are_asked_about(tmp_path, shape, true, runs):
    folder = dataset(tmp_path, {"features/v1.npy": array(*shape)})
    follow(folder, true)
    assert runs_of(folder) == {"v1": runs}


@pytest.mark.parametrize(
    "about",
    [
        "groups: {Ann: 1-2, Bob: [Bob_3]}",
        "groups: {Ann_1: Ann, Ann_2: Ann, Bob_3: Bob}",
        "groups: {Ann_1.mp4: Ann, Ann_2.mp4: ann, Bob_3.mp4: Bob, Bob_4.mp4: Bob}",
        "group_pattern: '([A-Za-z]+)_'",
        "video_table: {files: who.csv, video: id, group: surgeon}",
    ],
)
def test_groups_are_stored_with_the_dataset_and_exported_without_the_description_of_files(tmp_path, about):
    files = {f"phase_annotations/{name}.csv": SEGMENTS for name in ("Ann_1", "Ann_2", "Bob_3")}
    files |= {"who.csv": "id,surgeon\n1,Ann\n2,Ann\n3,Bob", "dataset.yaml": ABC + about}
    folder = write(tmp_path / "data", files)
    procedure = prepared(folder, split={"train": "Ann", "val": "Bob"})[0].manifest.procedure
    assert procedure.groups == {"Ann": ("Ann_1", "Ann_2"), "Bob": ("Bob_3",)}
    exported = procedure.for_export(["Ann_2", "Bob_3"])
    assert exported.keys() == {"phases", "tools", "split", "groups"}
    assert exported["groups"] == {"Ann": ["Ann_2"], "Bob": ["Bob_3"]}
    with pytest.raises(InputError, match="'Ann' has videos in both"):
        prepared(folder, split="1/1/1")
    assert prepared(folder, split="1/1/1", groups="none")[1].groups == {}
