"""Tables that could pass for something else: each is read rightly or refused, and never misread."""

import json

import pytest

from cholec.errors import InputError
from tests.cholec.data.folders import ABC, RUNS, follow, prepared, runs_of, write
from tests.cholec.data.test_tables import BY_SECOND, CUTS, NAMES, dataset, per_second, table

SEGMENTS = [{"start_s": a, "end_s": b, "label": name} for (a, b), name in zip(CUTS, NAMES, strict=True)]
IN_FRAMES = [{"start_frame": 30 * a, "end_frame": 30 * b, "label": i} for i, (a, b) in enumerate(CUTS)]
READ_AT_ONCE = {  # the file, and the length of its video if it has one
    "the video's length": (table("start (s),phase,duration", "{a},{name},24"), 24),
    "the video's frames": (per_second("frame,num_frames,phase", "{f},600,{id}"), 24),
    "an offset of nothing": (table("offset,start_s,end_s,phase", "0,{a},{b},{name}"), 24),
    "a headed duration": (table("Name,In,Out,Duration", "{name},0:{a:02},0:{b:02},0:{n:02}"), 24),
    "a text that is headed as a label": (table("start_s,end_s,label,annotation_by", "{a},{b},{id},Ann"), 24),
    "timecodes": (table("Start timecode,Start frame,End frame,Phase", "0:00:{a:02}:00,{fa},{fb},{name}"), 24),
    "a time that wanders": (per_second("time,frame,phase", "0.{f},{f},{id}"), 24),
    "ids before frames": (per_second("", "{id},{f}"), 24),
    "numpy's ids": (per_second("", "{f:.18e} {id:.18e}"), 24),
    "labels under gt": (per_second("gt", "{name}"), 24),
    "labels and steps": (per_second("phase,step", "{id},{t}"), 24),
    "a column of files": (per_second("file,label", "v1_{f:06}.jpg,{id}"), 0),
    "the video's rate": (table("start_frame,end_frame,phase,video_fps", "{a}0,{b}0,{name},10"), 0),
    "metadata.json": (json.dumps({"metadata": {"fps": 30}, "segments": IN_FRAMES}), 0),
    "a list of names.json": (json.dumps({"phases": NAMES, "segments": SEGMENTS}), 0),
    "columns.json": (json.dumps({"seconds": list(range(24)), "labels": BY_SECOND}), 0),
    "labels and a rate.json": (json.dumps({"fps": 1, "labels": BY_SECOND}), 24),
}
ASKED = {  # the file, the length of its video if it has one, and the advice that is true
    "two clocks": (table("Start time,Start (s),Phase", "0:30:{a:02},{a},{name}"), 24, "start: Start (s)"),
    "pictures' ids": (per_second("image_id,frame,phase", "50{t:02},{f},{id}"), 24, "start: frame"),
    "a legend": ("Start,End,Phase,,name\n0,6,0,,Phaco\n6,18,1,,Rhexis\n18,24,2,,Incision", 24, "phase: Phase"),
    "minutes as Time": ("Start time,End time,Phase\n0,0.1,0\n0.1,0.3,1\n0.3,0.4,2", 24, "minutes"),
    "a second at 10": (per_second("Frame,Phase", "{t}0,{id}"), 0, "fps: 10"),
}
REFUSED = {
    "minutes and seconds": ("start_min,start_sec,phase\n0,0,0\n1,10,1\n4,5,2", "each time in one cell"),
    "minutes and seconds alone": ("min,sec,phase\n0,0,0\n1,10,1\n4,10,2", "each time in one cell"),
    "a second segment": ("Phase,Start,End,Start 2,End 2\n0,0,6,12,18\n1,6,12,18,24", "one segment in each row"),
    "min.sec": (table("Start (min.sec),End (min.sec),Phase", "0.{a:02},0.{b:02},{name}"), "need a colon"),
    "ends alone": (table("Phase,Ende", "{name},{b}"), "where they end"),
    "lengths alone": ("Phase,Frames\nIncision,175\nRhexis,300\nPhaco,125", "how long they last"),
    "a row for a video": ("Incision_start,Incision_end,Phaco_start,Phaco_end\n0,6,6,24", "a column for each phase"),
}
TABLES_OF_ALL = {  # the file, and the advice that is true
    "a list of videos.json": (json.dumps([{"video": name, "segments": SEGMENTS} for name in ("a1", "a2")]), None),
    "ActivityNet.json": (
        json.dumps({"database": {name: {"subset": "x", "annotations": SEGMENTS} for name in ("a1", "a2")}}),
        "each field is a video",
    ),
    "folders of pictures.csv": (per_second("path,label", "a1/{f}.jpg,{id}\na2/{f}.jpg,{id}"), None),
    "names of pictures.csv": (per_second("image,label", "all/a1_{f}.jpg,{id}\nall/a2_{f}.jpg,{id}"), None),
    "namesakes.csv": (table("video,start_s,end_s,phase", "a1/v.mp4,{a},{b},{id}\na2/v.mp4,{a},{b},{id}"), None),
}


@pytest.mark.parametrize("name", READ_AT_ONCE)
def test_a_column_or_field_that_changes_nothing_is_passed_over(tmp_path, name):
    content, seconds = READ_AT_ONCE[name]
    assert runs_of(dataset(tmp_path, content, name, seconds)) == {"v1": RUNS}


@pytest.mark.parametrize("name", ASKED)
def test_the_likeliest_reading_is_not_taken_where_another_is_possible(tmp_path, name):
    content, seconds, true = ASKED[name]
    folder = dataset(tmp_path, content, name, seconds)
    follow(folder, true)
    assert runs_of(folder) == {"v1": RUNS}


@pytest.mark.parametrize("name", REFUSED)
def test_a_table_that_no_setting_describes_is_refused_with_the_cause(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        prepared(dataset(tmp_path, content))


@pytest.mark.parametrize("name", TABLES_OF_ALL)
def test_a_file_of_several_videos_is_not_taken_for_one(tmp_path, name):
    content, true = TABLES_OF_ALL[name]
    folder = write(tmp_path / "data", {f"phase_annotations/{name}": content, "dataset.yaml": ABC})
    if true:
        follow(folder, true)
    assert runs_of(folder) == {"a1": RUNS, "a2": RUNS}


def test_a_table_that_is_named_after_its_split_takes_its_videos_name(tmp_path):
    content = table("video,start_s,end_s,phase", "a3,{a},{b},{name}")
    assert runs_of(write(tmp_path / "data", {"phase_annotations/test.csv": content, "dataset.yaml": ABC})) == {
        "a3": RUNS
    }


def test_a_list_of_the_phases_is_not_taken_for_a_video(tmp_path):
    folder = dataset(tmp_path, per_second("", "{f} {name}"), seconds=0, about="fps: 25")
    with pytest.raises(InputError, match=r"mapping\.txt: lists the phases' ids"):
        prepared(write(folder, {"phase_annotations/mapping.txt": table("", "{id} {name}")}))
