import json
import shutil

import pytest

from cholec.data.description import DatasetDescription, layouts
from cholec.data.prepare import prepare
from cholec.errors import InputError
from search.cli.data import LayoutOption
from tests.cholec.data.folders import RUNS, picture, prepared, runs_of, video, write

PUBLISHED = {  # videos, unlabelled samples, and the samples of each phase
    "multibypass140": (5, 19, [2669, 5714, 1006, 5662, 511, 959, 1250, 8355, 1249, 370, 782, 235]),
    "cataract-101": (20, 273, [513, 561, 847, 658, 3451, 1345, 460, 637, 1517, 641]),
    "jigsaws": (39, 57, [58, 579, 1458, 531, 111, 798, 352, 73, 49, 289]),
    "cholect50": (2, 1174 + 1918 - 284, [11, 38, 79, 68, 53, 29, 6]),
}
CUTS = [(0, 6), (6, 18), (18, 24)]


def by_frame(*names):
    phases = [name for name, (_, seconds) in zip(names, RUNS, strict=True) for _ in range(25 * seconds)]
    return "Frame\tPhase\n" + "".join(f"{frame}\t{name}\n" for frame, name in enumerate(phases))


BYPASS = [{"start": 1000 * a, "end": 1000 * b, "label_id": i} for i, (a, b) in enumerate(CUTS)]
TRIPLETS = {t: [[17, 0.5, (t >= 6) + (t >= 18)], [94, 0.2, (t >= 6) + (t >= 18)]] for t in range(24)}
WITH_PICTURES = {
    "cholec80": lambda: {
        "phase_annotations/video01-phase.txt": by_frame("Preparation", "CalotTriangleDissection", "ClippingCutting"),
        "videos/video01.mp4": video(),
        "videos/video01-timestamp.txt": "Frame\tPhase",
    },
    "m2cai16": lambda: {
        "train/workflow_video_01.txt": by_frame("TrocarPlacement", "Preparation", "CalotTriangleDissection"),
        "train/workflow_video_01_timestamp.txt": "Frame\tPhase",
        "train/workflow_video_01.mp4": video(),
    },
    "cholect50": lambda: {
        "labels/VID01.json": json.dumps({"fps": 1, "categories": {"phase": {}}, "annotations": TRIPLETS}),
        **{f"videos/VID01/{second:06}.png": picture() for second in range(24)},
    },
    "cataract-101": lambda: {
        "annotations.csv": "VideoID;FrameNo;Phase\n269;0;1\n269;150;2\n269;200;2\n269;450;3",
        "videos.csv": "VideoID;Frames;FPS;Surgeon\n269;600;25;4",
        "videos/case_269.mp4": video(),
    },
    "multibypass140": lambda: {
        "labels/bern/labels_by70/BBP01.mp4.json": json.dumps(
            {"phases": [*BYPASS, {"start": 3000, "end": 9000, "label_id": 12}], "steps": BYPASS[:1]}
        ),
        "datasets/BernBypass70/videos/BBP01.mp4": video(),
    },
    "jigsaws": lambda: {
        "transcriptions/Suturing_B001.txt": "0 179 G1 \n180 539 G2 \n540 719 G3 \n",
        "video/Suturing_B001_capture1.mp4": video(fps=30),
        "video/Suturing_B001_capture2.mp4": "?",
    },
}


@pytest.mark.parametrize("layout", layouts())
def test_each_layout_reads_its_labels_and_pictures(tmp_path, layout):
    folder = write(tmp_path / "data", WITH_PICTURES[layout]())
    assert list(runs_of(folder, layout=layout).values()) == [RUNS]
    assert all(parts.pictures for parts in prepared(folder, layout=layout)[1].videos.values())
    assert layout in LayoutOption.__metadata__[0].help


@pytest.mark.parametrize("layout", PUBLISHED)
def test_public_datasets_give_their_published_counts(real_data, tmp_path, layout):
    summary = prepare(real_data / "published" / layout, tmp_path, "data", DatasetDescription.read(None, layout=layout))[
        1
    ]
    assert (len(summary.videos), summary.unlabelled_samples, list(summary.phase_samples.values())) == PUBLISHED[layout]


def test_cholect50s_sparse_pictures_and_their_second_copies(real_data, tmp_path):
    folder = tmp_path / "data"
    shutil.copytree(real_data / "published/cholect50/labels", folder / "labels", copy_function=shutil.copyfile)
    write(
        folder, dict.fromkeys((real_data / "published/cholect50/frame-names.txt").read_text().splitlines(), picture())
    )
    summary = prepared(folder, layout="cholect50")[1]
    assert list(summary.phase_samples.values()) == PUBLISHED["cholect50"][2]
    assert all(parts.pictures for parts in summary.videos.values())


def test_dataset_yaml_changes_a_layout_key_by_key(tmp_path):
    about = "layout: cataract-101\nvideo_table: {group: Surgeon}"
    folder = write(tmp_path / "data", WITH_PICTURES["cataract-101"]() | {"dataset.yaml": about})
    assert prepared(folder)[1].groups == {"Surgeon 4": ("case_269",)}
    with pytest.raises(InputError, match="Did you mean 'jigsaws'"):
        prepared(folder, layout="jigsaw")
