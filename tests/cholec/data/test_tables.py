"""Which column means what, in which unit, and what the rows are: inferred where there is one reading, else asked."""

import datetime
import json
from io import BytesIO

import openpyxl
import pytest

from cholec.errors import InputError
from tests.cholec.data.folders import ABC, RUNS, SEGMENTS, follow, prepared, runs_of, video, write

NAMES = ["Incision", "Rhexis", "Phaco"]
CUTS = [(0, 6), (6, 18), (18, 24)]
BY_SECOND = [name for name, (_, seconds) in zip(NAMES, RUNS, strict=True) for _ in range(seconds)]


def table(header, row, cuts=CUTS):
    """`row` is a format of start `a`, end `b`, length `n`, those in frames `fa fb fn` and ms `ma mb`, name and id."""
    lines = [header] if header else []
    for index, (a, b) in enumerate(cuts):
        values = {"a": a, "b": b, "n": b - a, "fa": 25 * a, "fb": 25 * b, "fn": 25 * (b - a), "last": 25 * b - 1}
        lines.append(row.format(**values, ma=1000 * a, mb=1000 * b, name=NAMES[index], id=index))
    return "\n".join(lines)


def per_second(header, row):
    rows = [row.format(t=t, f=25 * t, ms=1000 * t, name=name, id=NAMES.index(name)) for t, name in enumerate(BY_SECOND)]
    return "\n".join([header, *rows]).strip()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := BytesIO())
    return content.getvalue()


def records(**fields):
    return [{key: make(a, b, name) for key, make in fields.items()} for (a, b), name in zip(CUTS, NAMES, strict=True)]


ROWS = [["Start (s)", "End (s)", "Phase"], *([a, b, name] for (a, b), name in zip(CUTS, NAMES, strict=True))]
TIMES = [ROWS[0], *([datetime.time(second=a), datetime.timedelta(seconds=b), name] for a, b, name in ROWS[1:])]
IN_MS = records(start=lambda a, b, name: 1000 * a, end=lambda a, b, name: 1000 * b, label=lambda a, b, name: name)
NESTED = records(segment=lambda a, b, name: [a, b], label=lambda a, b, name: {"name": name})
WITH_ONE_READING = {
    "frame_start": table("frame_start,frame_end,phase", "{fa},{last},{name}"),
    "run together": table("phase;startframe;endframe", "{name};{fa};{fb}"),
    "onset": table("onset\toffset\tlabel", "{a}\t{b}\t{name}"),
    "start_ms": table("start_ms,end_ms,label", "{ma},{mb},{name}"),
    "unnamed ms": table("start,end,label_id,label_name", "{ma},{mb},{id},{name}"),
    "Time in ms": per_second("timestamp,phase", "{ms},{name}"),
    "a duration": table("Begin,Duration,Step", "{fa},{fn},{name}"),
    "a duration in its own unit": table("Start (ms),Duration (s),Step", "{ma},{n},{name}"),
    "plural": table("Starts,Ends,Phases", "{fa},{fb},{name}"),
    "phase start": table("Phase,Phase start,Phase end", "{name},0:00:{a:02},0:00:{b:02}"),
    "frames and seconds": table("caseId,comment,frame,endFrame,sec,endSec", "7,{name},{fa},{fb},{a}.00,{b}.00"),
    "another language": table("Von;Bis;Abschnitt", "{a};{b};{name}"),
    "decimal commas": table("Start (s);End (s);Phase", "{a},000;{b},000;{name}"),
    "grouped ms": table("Start (ms);End (ms);Phase", "{ma:,};{mb:,};{name}"),
    "subtitle clock": table("Start;End;Phase", "00:00:{a:02},000;00:00:{b:02},000;{name}"),
    "no header": table("", "{fa} {last} {name} "),
    "no header, ids": table("", "{fa} {last} {id}"),
    "no header, name first": table("", "{name},{a},{b}"),
    "ELAN": table("", "Phase\t\t00:00:{a:02}.000\t{a}.0\t00:00:{b:02}.000\t{b}.0\t00:00:{n:02}.000\t{n}.0\t{name}"),
    "BORIS": "Observation id\tx\n\nTime offset (s)\t0.0\n\n"
    + table("Time\tTotal length\tBehavior\tStatus", "{a}\t24\t{name}\tSTART\n{b}\t24\t{name}\tSTOP"),
    "a comment of two lines": table("Start,End,Phase,Comment", '{a},{b},{name},"port 2 in\nfogged"'),
    "starts": table("FrameNo;Phase", "{fa};{name}"),
    "starts and an end": table("Time,Phase", "{a},{name}") + "\n24,end",
    "picture names": per_second("image,phase", "v1/frame_{f:06}.png,{name}"),
    "other columns": per_second("int_video,int_time,int_step,int_instrument1", "1,{t},{id},0") + "\n1,24,-1,0",
    "a label a line": per_second("", "{name}"),
    "MS-TCN's predictions": "### Frame level recognition: ###\n" + " ".join(BY_SECOND),
    "a comment of two lines, first": table("Comment,Start,End,Phase", '"ports in\nfogged",{a},{b},{name}'),
    "a target that is no truth": per_second("frame,verb,target,phase", "{f},1,2,{id}"),
    "an id a line": per_second("phase", "{id}"),
    ".xlsx": workbook(Labels=ROWS, Empty=[], Notes=[["Checked by Ann"], ["in 2024"]]),
    "times.xlsx": workbook(Labels=[["Video 1"], [], *TIMES]),
    "list.json": json.dumps(IN_MS),
    "phases.json": json.dumps({"steps": NESTED, "phases": IN_MS}),
    "nested.json": json.dumps({"duration": 24, "annotations": NESTED}),
    "by frame.json": json.dumps({str(25 * t): name for t, name in enumerate(BY_SECOND)}),
}


def dataset(tmp_path, content, name="a.csv", seconds=24, about=""):
    suffix = next((suffix for suffix in (".xlsx", ".json") if name.endswith(suffix)), ".csv")
    files = {f"phase_annotations/v1{suffix}": content, "dataset.yaml": ABC + about}
    return write(tmp_path / "data", files | ({"videos/v1.mp4": video(seconds)} if seconds else {}))


@pytest.mark.parametrize("name", WITH_ONE_READING)
def test_a_table_with_one_reading_needs_no_setting(tmp_path, name):
    assert runs_of(dataset(tmp_path, WITH_ONE_READING[name], name)) == {"v1": RUNS}


TIERS = table("tier,start,end,label", "phase,{a},{b},{name}") + "\nguess,2,9,Phaco\nguess,9,20,Incision"
WITH_TWO_READINGS = {  # the file, the length of its video if it has one, and the advice that is true
    "ms without a video": (table("start,end,label", "{ma},{mb},{name}"), 0, "milliseconds"),
    "frames without a video": (table("start,end,label", "{fa},{fb},{name}"), 0, "fps: 25"),
    "a row a second": (per_second("Frame,Phase", "{t},{name}"), 0, "seconds"),
    "ms in steps": (per_second("", "{ms},{name}"), 0, "milliseconds"),
    "minutes": ("start,end,label\n0,0.1,Incision\n0.1,0.3,Rhexis\n0.3,0.4,Phaco", 24, "minutes"),
    "thousands": (table("Start;End;Phase", "{ma:,};{mb:,};{name}"), 24, "# 6000"),
    "mm:ss from Excel": (table("Start,End,Phase", "0:{a:02}:00,0:{b:02}:00,{name}"), 24, "minutes and seconds"),
    "times of day": (table("Start,End,Phase", "13:00:{a:02},13:00:{b:02},{name}"), 0, "first row"),
    "two raters": (table("Start,End,rater1,rater2", "{a},{b},Phaco,{name}"), 24, "rater2"),
    "a corrected column": (table("Start,End,Phase,Phase fixed", "{a},{b},Phaco,{name}"), 24, "fixed"),
    "an end of another name": (table("Start,Bis,Phase", "{a},{b},{name}"), 24, "end: Bis"),
    "an unnamed duration": (table("", "{a},{n},{name}"), 24, "duration"),
    "a repeated start": ("Frame;Phase\n0;0\n150;1\n200;1\n450;2", 24, "rows: starts"),
    "starts that look regular": ("Frame,Phase\n0,0\n150,1\n300,1\n450,2", 36, "rows: starts"),
    "a rate beside times.json": (json.dumps({"fps": 25, "segments": IN_MS}), 0, "milliseconds"),
    "by phase.json": (json.dumps(dict(zip(NAMES, CUTS, strict=True))), 24, "each field is a phase"),
    "two tiers": (TIERS, 24, "tier: phase"),
    "a label that is no phase": (SEGMENTS + "3,9,Out of body", 24, "ignore"),
    "ids from either": ("Start,End,Phase\n0,6,1\n6,24,2", 24, "first_id: 1"),
    "frames at another rate": (table("StartFrame,EndFrame,Phase", "{a}0,{b}0,{name}"), 24, "fps: 10"),
    "an empty line among labels": (per_second("", "{name}\n"), 24, "rows: lines"),
    "two sheets.xlsx": (workbook(Old=ROWS[:2], New=ROWS), 24, "sheet: New"),
    "two lists.json": (json.dumps({"coarse": IN_MS, "fine": NESTED[:1]}), 24, "coarse"),
}


@pytest.mark.parametrize("name", WITH_TWO_READINGS)
def test_a_table_with_two_readings_is_refused_with_the_line_that_settles_it(tmp_path, name):
    content, seconds, true = WITH_TWO_READINGS[name]
    folder = dataset(tmp_path, content, name, seconds)
    follow(folder, true)
    others = {"ids from either": [(0, 6), (1, 18)], "starts that look regular": [(0, 6), (1, 12), (2, 18)]}
    assert runs_of(folder) == {"v1": others.get(name, RUNS)}


@pytest.mark.parametrize("names", [["Port placement", "Phase two", "Closing up"], ["Step 1", "Step 2", "Step 3"]])
def test_labels_of_several_words_may_stand_one_a_line(tmp_path, names):
    content = "\n".join(names[NAMES.index(name)] for name in BY_SECOND)
    assert runs_of(dataset(tmp_path, content), phases=names) == {"v1": RUNS}


def test_starts_of_several_videos_under_an_unknown_header_are_not_shuffled_into_one(tmp_path):
    content = "OP,Time,Phase\na,0,0\na,6,1\na,18,2\na,24,\nb,1,0\nb,7,2\nb,9,"
    folder = dataset(tmp_path, content, seconds=0)
    follow(folder, "video: OP")
    assert runs_of(folder) == {"a": RUNS, "b": [(-1, 1), (0, 6), (2, 2)]}


def test_hours_and_minutes_are_not_taken_for_a_short_part_of_the_video(tmp_path):
    folder = dataset(tmp_path, "Start,End,Phase\n0:00,0:01,Incision\n0:01,0:02,Phaco", seconds=120)
    follow(folder, "hours and minutes")
    assert runs_of(folder) == {"v1": [(0, 60), (2, 60)]}


def test_a_stated_frame_rate_does_not_make_frames_of_numbers_that_would_last_all_day(tmp_path):
    folder = dataset(tmp_path, "start,end,label\n0,1800000,Incision", seconds=0, about="fps: 25")
    follow(folder, "milliseconds")
    assert runs_of(folder) == {"v1": [(0, 1800)]}


def test_the_summary_names_the_worksheet_that_was_chosen(tmp_path):
    summary = prepared(dataset(tmp_path, WITH_ONE_READING[".xlsx"], ".xlsx"))[1]
    assert summary.read[0].columns["sheet"] == "Labels"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", table("start,end,unit,phase", "{ma},{mb},ms,{name}")),
        ("a.json", json.dumps({"fps": 25, "time_unit": "ms", "segments": IN_MS})),
        ("a.csv", table("start_frame,num_frames,phase", "{fa},{fn},{name}")),
    ],
    ids=["a unit column", "a unit field", "a count of frames"],
)
def test_a_leftover_column_that_changes_the_meaning_is_heeded(tmp_path, name, content):
    assert runs_of(dataset(tmp_path, content, name, seconds=0, about="fps: 25")) == {"v1": RUNS}


def test_a_second_answer_keeps_the_first(tmp_path):
    folder = dataset(tmp_path, table("start,end,a,b", "{ma},{mb},{name},Phaco"), seconds=0)
    follow(folder, "phase: a")
    follow(folder, "milliseconds")
    assert runs_of(folder) == {"v1": RUNS}


def test_minutes_and_seconds_that_a_spreadsheet_took_for_hours_are_asked_about(tmp_path):
    folder = dataset(tmp_path, "Start,End,Phase\n0:00,5:10,Incision\n5:10,25:10:00,Rhexis", seconds=0)
    follow(folder, "minutes and seconds")
    assert runs_of(folder) == {"v1": [(0, 310), (1, 1200)]}


def test_sparse_rows_are_not_carried_over_their_gaps_unasked(tmp_path):
    folder = dataset(tmp_path, "Frame,Phase\n0,0\n4,0\n8,1\n12,1\n19,2\n23,2", seconds=0, about="fps: 1\n")
    follow(folder, "only its own")
    summary = prepared(folder)[1]
    assert (summary.samples, summary.unlabelled_samples) == (24, 18)


def test_a_files_own_seconds_give_the_rate_of_its_frames(tmp_path):
    content = table("frame,endFrame,sec,endSec,phase", "{a}0,{b}0,{a},{b},{name}")
    assert runs_of(dataset(tmp_path, content, seconds=0)) == {"v1": RUNS}


def test_starts_alone_need_the_videos_length(tmp_path):
    folder = dataset(tmp_path, table("Time,Phase", "{a},{name}"), seconds=0)
    with pytest.raises(InputError, match="only where phases start"):
        prepared(folder)
    about = ABC + "video_table: {files: videos.csv, video: Name, length: Length}"
    write(folder, {"videos.csv": "Name,Length\nv1,0:24\nv2,1:00", "dataset.yaml": about})
    assert runs_of(folder) == {"v1": RUNS}


@pytest.mark.parametrize("row", ["{a},{b},{name}", "{fa},{fb},{name}", "{ma},{mb},{name}"])
def test_segments_may_end_before_their_video_and_that_is_said(tmp_path, row):
    folder = dataset(tmp_path, table("Start,End,Phase", row, [(2, 6), (8, 16), (18, 21)]))
    assert runs_of(folder) == {"v1": [(-1, 2), (0, 4), (-1, 2), (1, 8), (-1, 2), (2, 3), (-1, 3)]}
    assert "end before the video does, and the rest is unlabelled, in: v1 (3 s)" in prepared(folder)[1].notes[0]


def test_rows_that_end_early_may_be_cut_short_and_segments_may_not_outlast_the_video(tmp_path):
    folder = dataset(tmp_path, per_second("Time (s),Phase", "{t},{name}"), seconds=30)
    follow(folder, "partial")
    assert runs_of(folder) == {"v1": [*RUNS, (-1, 6)]}
    with pytest.raises(InputError, match=r"lasts 24 s, but .* lasts 20 s"):
        prepared(dataset(tmp_path, SEGMENTS, seconds=20))


@pytest.mark.parametrize(
    ("name", "content", "true"),
    [
        ("all.csv", table("VideoID,Start,End,Phase", "1,{a},{b},{name}\n2,{fa},{fb},{name}"), None),
        ("all.csv", table("file,Start,End,Phase", "../case_1.mp4,{a},{b},{name}\ncase_2.mp4,{a},{b},{name}"), None),
        ("all.csv", table("OP,Start,End,Phase", "1,{a},{b},{name}") + table(" ", "2,{fa},{fb},{name}"), "video: OP"),
        ("all.xlsx", workbook(case_1=ROWS, case_2=ROWS), "each is a video"),
        ("all.json", json.dumps({"case_1": IN_MS, "case_2": IN_MS}), "each field is a video"),
    ],
    ids=["ids", "paths", "another header", "worksheets", "fields"],
)
def test_one_table_may_hold_all_videos(tmp_path, name, content, true):
    videos = {"videos/case_1.mp4": video(), "videos/case_2.mp4": video()}
    folder = write(tmp_path / "data", {f"phase_annotations/{name}": content, "dataset.yaml": ABC, **videos})
    if true:
        follow(folder, true)
    assert runs_of(folder) == {"case_1": RUNS, "case_2": RUNS}


@pytest.mark.parametrize(
    ("content", "true", "present"),
    [
        (per_second("Frame,Knife,Hook", "{f},1,0.5"), "it is present", [1, 1]),
        (per_second("Frame,Knife,Hook", "{f},1,0.5"), "it is absent", [1, 0]),
        (per_second("", "{f},0,1,0,0,0"), "columns", [0, 1]),
        (per_second("Frame,has_hook,has_knife", "{f},1,0"), "columns", [0, 1]),
        (per_second("image_id,frame,knife,hook", "50{t:02},{f},0,1"), "start: frame", [0, 1]),
        (per_second("time_ms,hook,video,knife", "{ms},1,7,0"), None, [0, 1]),
    ],
    ids=["half is present", "half is absent", "spare columns", "longer names", "two counts", "milliseconds"],
)
def test_tool_tables(tmp_path, content, true, present):
    about = ABC.replace("[]", "[Knife, Hook]")
    folder = write(dataset(tmp_path, SEGMENTS), {"tool_annotations/v1_instruments.csv": content, "dataset.yaml": about})
    if true:
        follow(folder, true)
    assert prepared(folder)[0].tools("v1").tolist() == [present] * 24


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", "Start,End", "not a readable .xlsx"),
        ("a.json", "{", "not valid JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", "[]", "no rows"),
        ("a.json", '[{"value": {"timelinelabels": ["Phaco"]}}]', "Label Studio.*Export its segments"),
        ("a.csv", table("Start,End,Phase", "00:00:{a:02}:00,00:00:{b:02}:00,{name}"), "line 2: .* not a plain number"),
        ("a.csv", 'Start,End,Phase,Note\n0,6,Incision,"a\n6,18,Rhexis,\n18,24,Phaco,b"', "unclosed quote"),
        ("a.csv", "Time,Behavior,Status\n0,Incision,START\n6,Incision,STOP\n6,Phaco,START", "line 4: .* no STOP"),
        ("a.csv", table("Start frame,Duration (s),Phase", "{fa},{n},{name}"), "one unit"),
        ("a.csv", table("Phase,End (s)", "{name},{b}"), "not when they start"),
        ("a.csv", per_second("Frame,Incision,Rhexis,Phaco", "{f},1,0,0"), "a column for each phase"),
        ("a.csv", table("Start,End,Phase", "0m{a}s,0m{b}s,{name}"), "no column of frame numbers"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        prepared(dataset(tmp_path, content, name))


def test_a_question_about_many_files_is_asked_once(tmp_path):
    files = {f"phase_annotations/v{n}.csv": table("start,end,label", "{ma},{mb},{name}") for n in range(12)}
    with pytest.raises(InputError) as refusal:
        prepared(write(tmp_path / "data", files | {"dataset.yaml": ABC}))
    assert str(refusal.value).count("unit: milliseconds") == 1
    assert "and 3 more" in str(refusal.value)
