import csv
import json
import os
import shlex
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from cholec.data.procedure import CHOLEC80_PHASES as PHASES
from cholec.errors import InputError
from cholec.metrics.intervals import paired_difference
from cholec.metrics.segments import edit_score, overlap_counts, transition_delays
from cholec.metrics.tools import tool_scores
from cholec.prediction import Prediction
from search import score
from tests.cholec.data.folders import advice, write
from tests.cholec.data.test_annotations import FORMS, SECONDS, rows
from tests.commands import here

REFERENCE = {  # accuracy, its SD, Jaccard, precision and recall of TMRNet's predictions, in percent
    "strict": [86.9414, 9.4375, 71.7937, 84.0985, 83.8515],
    "relaxed": [88.5409, 9.6611, 77.5332, 87.4354, 87.7145],
    "relaxed-matlab": [88.0788, 9.6201, 76.5535, 88.1537, 87.9922],
}
sequences = st.lists(st.integers(0, 3), min_size=1, max_size=25).map(np.array)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", REFERENCE)
def test_reference_scores_of_a_real_model(real_data, protocol):
    scores = score(real_data / "predictions/tmrnet", real_data / "cholec80-labels", protocol=protocol)
    found = [100 * scores[key] for key in ("accuracy", "accuracy_sd", "jaccard", "precision", "recall")]
    assert found == pytest.approx(REFERENCE[protocol], abs=1e-3)
    if protocol == "relaxed-matlab":
        published = list(csv.DictReader((real_data / "predictions/tmrnet-relaxed-matlab.csv").read_text().splitlines()))
        assert len(published) == len(scores["videos"]) == 40
        for row in published:
            video = scores["videos"][f"video{row['video']}"]
            assert 100 * video["accuracy"] == pytest.approx(float(row["acc"]), abs=1e-6)
            for metric, column in (("jaccard", "jacc"), ("precision", "prec"), ("recall", "rec")):
                ours = np.array([video["phases"][phase][metric] for phase in PHASES], float) * 100
                np.testing.assert_allclose(
                    ours, np.minimum([float(row[f"{column}{i}"]) for i in range(7)], 100), atol=1e-6
                )


@pytest.fixture
def scored(tmp_path):
    (tmp_path / "truth.txt").write_text(rows())

    def run(content, **options):
        (tmp_path / "guess.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return score(tmp_path / "guess.txt", tmp_path / "truth.txt", **options)

    return run


@pytest.mark.parametrize("form", FORMS)
def test_predictions_in_any_form_score_alike(scored, form):
    assert scored(FORMS[form])["accuracy"] == 1


def test_a_file_that_holds_the_truth_too_is_scored_on_its_predictions(scored):
    content = "frame,label,prediction\n" + rows(",", None, [f"{name},0" for name in PHASES])
    assert scored(content)["accuracy"] == pytest.approx(4 / 70)


def test_partial_predictions_and_other_rates_are_refused_with_the_cause(scored):
    lines = rows(step=25).splitlines()
    for part in (lines[:40], lines[:1] + lines[20:], lines[:20] + lines[30:]):
        with pytest.raises(InputError, match=r"part of the video|must cover the video"):
            scored("\n".join(part))
    by_second = "".join(f"{t}\t{phase}\n" for t, phase in enumerate(SECONDS))
    assert scored(by_second)["accuracy"] == scored(by_second, fps=1)["accuracy"] == 1


@pytest.mark.parametrize("step", [1, 25])
def test_relaxed_boundaries_last_ten_seconds_at_any_row_rate(scored, step):
    late = [0] * 16 + SECONDS[16:]  # 12 s late into phase 1
    content = "".join(f"{frame}\t{late[frame // 25]}\n" for frame in range(0, 25 * 70, step))
    if step == 1:  # 1,750 rows could as well be seconds
        assert scored(content)["transition_delay_seconds"] is None
        with pytest.raises(InputError, match="--truth-fps"):
            scored(content, protocol="relaxed")
    assert scored(content)["accuracy"] == pytest.approx(58 / 70)
    assert scored(content, protocol="relaxed", truth_fps=25)["accuracy"] == pytest.approx(68 / 70)
    assert scored(content, truth_fps=25)["transition_delay_seconds"] == pytest.approx(12 / 3)


def test_two_folders_are_compared_video_by_video(tmp_path):
    for folder, wrong in (("truth", 0), ("good", 1), ("poor", 3)):
        (tmp_path / folder).mkdir()
        for number in (1, 2, 3):
            phases = [5] * (wrong * number) + SECONDS[wrong * number :]
            (tmp_path / folder / f"{folder}{number}.txt").write_text(
                "".join(f"{25 * t},{PHASES[p]}\n" for t, p in enumerate(phases))
            )
    difference = score(tmp_path / "good", tmp_path / "truth", against=tmp_path / "poor")["difference"]
    assert difference == pytest.approx({"mean": 4 / 70, "low": 2 / 70, "high": 6 / 70})
    (tmp_path / "poor/poor3.txt").unlink()
    with pytest.raises(InputError, match="same videos"):
        score(tmp_path / "good", tmp_path / "truth", against=tmp_path / "poor")


def lines(header, row, truth=SECONDS):
    """A row a second. `guess` is 12 s late into the second phase, so it has 58 of 70 right, or 68 when relaxed."""
    guesses = [0] * 16 + SECONDS[16:]
    values = [{"t": t, "f": 25 * t, "f30": 30 * t, "true": truth[t], "guess": guesses[t]} for t in range(70)]
    return "\n".join([header, *(row.format(**each, name=PHASES[each["true"]]) for each in values)])


IN_FRAMES = lines("Frame,Phase", "{f},{true}")
BY_SECOND = lines("Frame,Phase", "{t},{true}")
SCORED_FILES = {  # predictions, truth, and the advice that is true where there are two readings
    "label and output": (lines("frame,label,output", "{f},{true},{guess}"), IN_FRAMES, None),
    "true and estimate": (lines("frame,true_phase,estimate", "{f},{name},{guess}"), IN_FRAMES, None),
    "gt and model": (lines("frame,gt_phase,model_phase", "{f},{name},{guess}"), IN_FRAMES, None),
    "a confidence": (lines("frame,phase,pred_conf", "{f},{guess},1.0"), IN_FRAMES, None),
    "a model's name": (lines("frame,model,phase", "{f},tecno,{guess}"), IN_FRAMES, None),
    "a predicted tool": (lines("frame,phase,pred_tool", "{f},{guess},1"), IN_FRAMES, None),
    "a label a line": (lines("", "{guess}"), IN_FRAMES, None),
    "frames and seconds": (lines("frame,seconds,phase", "{f30},{t},{guess}"), IN_FRAMES, None),
    "label and another": (lines("frame,label,tecno", "{f},{name},{guess}"), IN_FRAMES, "tecno"),
    "names and other ids": (lines("frame,phase,phase_id", "{f},{name},{guess}"), IN_FRAMES, "phase: phase_id"),
    "named after a score": (lines("frame,label,most_probable", "{f},{true},{guess}"), IN_FRAMES, "phase: most"),
    "an expected output": (lines("frame,expected_output,net", "{f},{true},{guess}"), IN_FRAMES, None),
    "two outputs": (lines("frame,model_label,output", "{f},{true},{guess}"), IN_FRAMES, "phase: output"),
    "no frames": (lines("gt,pred", "{true},{guess}"), IN_FRAMES, None),
    "a latency": (lines("time_ms,frame,pred", "3{guess},{f},{guess}"), IN_FRAMES, None),
    "no header": (lines("", "{f},{true},{guess}"), IN_FRAMES, "phase: 3"),
    "two predictions": (lines("frame,pred,pred_smooth", "{f},0,{guess}"), IN_FRAMES, "smooth"),
    "predictions at 30": (lines("Frame,Phase", "{f30},{guess}"), IN_FRAMES, "--fps 30"),
    "truth at 30": (lines("Time,Phase", "{t},{guess}"), lines("Frame,Phase", "{f30},{true}"), "--truth-fps 30"),
    "both by second": (lines("Frame,Phase", "{t},{guess}"), BY_SECOND, "seconds"),
    "both in ms": (lines("", "{t}000,{guess}"), lines("", "{t}000,{true}"), "milliseconds"),
}


@pytest.mark.parametrize("name", SCORED_FILES)
def test_predictions_are_scored_rightly_at_once_or_with_the_option_that_the_refusal_prints(tmp_path, name):
    predictions, truth, true = SCORED_FILES[name]
    write(tmp_path, {"guess/video01_resnet50.csv": predictions, "truth/video01.csv": truth, "truth/video50.csv": "?"})
    folders, options = [tmp_path / "guess", tmp_path / "truth"], []
    if true:
        options = shlex.split(advice(lambda: score(*folders, protocol="relaxed"), true), comments=True)
    scores = here("score", *folders, "--protocol", "relaxed", *options)
    assert scores["accuracy"] == pytest.approx(68 / 70)
    assert scores["notes"] == ["No predictions for: video50."]
    assert [reading["part"] for reading in scores["read"]] == ["predictions", "truth"]


def test_the_truth_among_predictions_is_not_scored_as_them(tmp_path):
    guesses = [0] * 16 + SECONDS[16:]
    probabilities = [",".join("0.4" if phase == guess else "0.1" for phase in range(7)) for guess in guesses]
    with_labels = [f"{25 * t},{SECONDS[t]},{probabilities[t]}" for t in range(70)]
    files = {"truth.txt": IN_FRAMES, "both.json": json.dumps({"phases": SECONDS, "predictions": guesses})}
    files["gt.csv"] = lines("frame,ground_truth", "{f},{true}")
    files["probabilities.csv"] = "\n".join(["frame,label,a,b,c,d,e,f,g", *with_labels])
    write(tmp_path, files)
    assert score(tmp_path / "both.json", tmp_path / "truth.txt")["accuracy"] == pytest.approx(58 / 70)
    for name in ("gt.csv", "probabilities.csv"):
        with pytest.raises(InputError, match="could be the truth"):
            score(tmp_path / name, tmp_path / "truth.txt")


@pytest.mark.parametrize(
    ("header", "row"),
    [("frame,model_input_label,phase", "{f},{true},{guess}"), ("frame,label,tecno", "{f},{true},P{guess}")],
)
def test_a_second_column_of_phases_is_asked_about_however_it_is_headed_or_coded(tmp_path, header, row):
    write(tmp_path, {"truth.txt": IN_FRAMES, "guess.csv": lines(header, row)})
    with pytest.raises(InputError, match="which column holds the prediction"):
        score(tmp_path / "guess.csv", tmp_path / "truth.txt")


def test_ms_tcns_predictions_need_no_suffix(tmp_path):
    content = "### Frame level recognition: ###\n" + " ".join(PHASES[phase] for phase in SECONDS)
    write(tmp_path, {"guess/video01": content, "truth/video01.txt": IN_FRAMES})
    assert score(tmp_path / "guess", tmp_path / "truth")["accuracy"] == 1


def test_a_prediction_every_two_seconds_is_offered_its_own_rate(tmp_path):
    write(tmp_path, {"guess.txt": "\n".join(map(str, SECONDS[::2])), "truth.txt": IN_FRAMES})
    files = tmp_path / "guess.txt", tmp_path / "truth.txt"
    assert advice(lambda: score(*files), "--fps").startswith("--fps 0.5 ")
    assert score(*files, fps=0.5)["accuracy"] == 1


def test_the_predictions_rate_settles_that_of_a_truth_with_as_many_rows(tmp_path):
    write(tmp_path, {"guess.txt": lines("Frame,Phase", "{t},{guess}"), "truth.txt": BY_SECOND})
    scores = score(tmp_path / "guess.txt", tmp_path / "truth.txt", protocol="relaxed", fps=1)
    assert scores["accuracy"] == pytest.approx(68 / 70)


def test_one_long_video_in_seconds_is_not_taken_for_frames(tmp_path):
    for side, change in (("truth", 3000), ("guess", 3200)):
        write(tmp_path, {f"{side}/a1.txt": "\n".join(f"{t}\t{int(t >= change)}" for t in range(8000))})
    assert score(tmp_path / "guess", tmp_path / "truth")["transition_delay_seconds"] is None
    with pytest.raises(InputError, match="frames or seconds"):
        score(tmp_path / "guess", tmp_path / "truth", protocol="relaxed")
    assert score(tmp_path / "guess", tmp_path / "truth", truth_fps=1)["transition_delay_seconds"] == 200


def test_the_truth_may_be_a_public_dataset_as_it_ships(tmp_path):
    truth = {"truth/annotations.csv": "VideoID;FrameNo;Phase\n7;50;1\n7;150;2\n8;0;1"}
    truth["truth/videos.csv"] = "VideoID;Frames\n7;250\n8;100"
    write(tmp_path, truth | {"guess/case_7.txt": "Incision\n" * 10})
    assert score(tmp_path / "guess", tmp_path / "truth", layout="cataract-101")["accuracy"] == 4 / 8


def test_large_truth_files_are_read_without_forking(tmp_path, monkeypatch):
    """A forked worker inherits the command's SIGTERM handler, and can then outlive its pool and hang it."""
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("score forked"))
    for folder, step in (("truth", 1), ("guess", 25)):
        (tmp_path / folder).mkdir()
        text = "".join(f"{frame}\tCalotTriangleDissection{' ' * 300}\n" for frame in range(0, 16_000, step))
        for video in ("a1.txt", "a2.txt"):
            (tmp_path / folder / video).write_text(text)
    assert score(tmp_path / "guess", tmp_path / "truth")["accuracy"] == 1


def test_the_matlab_protocols_f1_is_the_harmonic_mean_of_its_precision_and_recall(tmp_path):
    truth = [0] * 30 + [1] * 12 + [2] * 30
    for name, phases in (("truth", truth), ("guess", [0] * 42 + [2] * 30)):
        (tmp_path / f"{name}.txt").write_text("".join(f"{25 * t},{phase}\n" for t, phase in enumerate(phases)))
    scores = score(tmp_path / "guess.txt", tmp_path / "truth.txt", protocol="relaxed-matlab")
    assert scores["phases"][PHASES[1]] == pytest.approx(
        {"jaccard": 10 / 12, "precision": 1, "recall": 10 / 12, "f1": 10 / 11}
    )


@given(sequences, sequences)
def test_edit_score_equals_the_textbook_distance(one, other):
    a, b = ([phase for phase, _ in groupby(phases)] for phases in (one, other))
    distance = {}
    for i, j in np.ndindex(len(a) + 1, len(b) + 1):
        distance[i, j] = (
            i + j
            if not i * j
            else min(distance[i - 1, j] + 1, distance[i, j - 1] + 1, distance[i - 1, j - 1] + (a[i - 1] != b[j - 1]))
        )
    assert edit_score(one, other) == pytest.approx(1 - distance[len(a), len(b)] / max(len(a), len(b)))


def test_overlap_and_delay_by_hand():
    truth, guess = np.array([0] * 10 + [1] * 10 + [2]), np.array([0] * 4 + [1] + [0] * 7 + [1] * 9)
    assert overlap_counts(guess, truth, 0.25) == (2, 4, 3)  # the second run of 0 finds its true run claimed
    assert overlap_counts(guess, truth, 0.5) == (1, 4, 3)
    assert transition_delays(guess, truth, np.arange(21) * 4.0) == [8, None]


def test_tool_scores_equal_scikit_learns():
    rng = np.random.default_rng(0)
    tools = rng.integers(2, size=(300, 3)) * [1, 1, 0]
    logits = np.round(tools * 2 - 1 + rng.normal(0, 1.5, tools.shape))  # with ties, and with zeros, which are wrong
    scores = tool_scores(np.r_[logits, [[9, 9, 9]]], np.r_[tools, [[-1, -1, -1]]])
    assert scores["tool_map"] == pytest.approx(average_precision_score(tools[:, :2], logits[:, :2]))
    right = np.sign(logits) == tools * 2 - 1
    assert (scores["tool_accuracy"], scores["tool_accuracy_all"]) == pytest.approx((right.mean(), right.all(1).mean()))


def test_paired_interval_is_near_the_normal_one():
    gains = np.random.default_rng(0).normal(0.02, 0.03, 200)
    interval, reach = paired_difference(0.8 + gains, [0.8] * 200), 1.96 * gains.std() / 200**0.5
    assert (interval.low, interval.high) == pytest.approx((gains.mean() - reach, gains.mean() + reach), abs=3e-4)


def test_a_phase_named_like_a_formula_stays_text_and_reads_back(tmp_path):
    answer = Prediction(
        ["=1+1", "<script>"], 1, np.arange(4) * 25, np.array([0, 0, 1, 1]), np.ones(4), np.array([-1, 0, 0, -1])
    )
    for write_to in (answer.write_details, answer.write_segments):
        write_to(tmp_path / "out.csv")
        cells = [cell for row in csv.reader((tmp_path / "out.csv").read_text().splitlines()) for cell in row]
        assert "'=1+1" in cells
        assert not any(cell.startswith("=") for cell in cells)
    answer.write(tmp_path / "out.txt")
    (tmp_path / "dataset.yaml").write_text('phases: ["=1+1", "<script>"]')
    assert score(tmp_path / "out.csv", tmp_path / "out.txt")["accuracy"] == 1
