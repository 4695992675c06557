import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cholec.errors import InputError
from cholec.files.outputs import Outputs
from cholec.prediction import Prediction

ANSWER = Prediction(("a", "b"), 1.0, np.array([0, 25]), np.array([0, 1]), np.ones(2), np.array([-1, -1]))
TEXT = "Frame\tPhase\n0\ta\n25\tb\n"


@pytest.mark.parametrize("write", [Prediction.write, Prediction.write_details, Prediction.write_segments])
def test_a_file_of_the_users_is_replaced_only_by_force(write, tmp_path):
    truth = tmp_path / "video01-phase.txt"
    truth.write_text("Frame\tPhase\n0\tb\n")
    with pytest.raises(InputError, match="--force"):
        write(ANSWER, truth)
    assert truth.read_text() == "Frame\tPhase\n0\tb\n"
    write(ANSWER, truth, force=True)
    assert len(truth.read_text().splitlines()) == 3


def test_a_commands_own_output_is_replaced_and_nothing_is_left_beside_it(tmp_path):
    out = tmp_path / "new" / "out.txt"
    Outputs("predict").write(out, b"first")
    Outputs("predict").write(out, b"second")
    assert out.read_bytes() == b"second"
    assert list(out.parent.iterdir()) == [out]
    with pytest.raises(InputError, match="cholec report"):
        Outputs("report").write(out, b"third")


def test_an_output_that_was_edited_copied_or_moved_is_the_users(tmp_path):
    edited, moved = tmp_path / "edited.txt", tmp_path / "moved.txt"
    ANSWER.write(edited)
    ANSWER.write(moved)
    copied = shutil.copy2(edited, tmp_path / "copied.txt")
    moved = moved.rename(tmp_path / "truth.txt")
    edited.write_text(TEXT.replace("25\tb", "25\ta"))
    for file in (edited, copied, moved):
        with pytest.raises(InputError, match="is there already"):
            ANSWER.write(file)


def test_force_spares_an_input_under_any_name(tmp_path):
    video = tmp_path / "video.mp4"
    video.write_text("pictures")
    (tmp_path / "soft").symlink_to(video)
    (tmp_path / "hard").hardlink_to(video)
    for name in ("video.mp4", "soft", "hard"):
        with pytest.raises(InputError, match="is an input"):
            replace(ANSWER, source=video).write(tmp_path / name, force=True)
    assert video.read_text() == "pictures"


@pytest.mark.parametrize(
    "name", ["optuna.db", "mlflow.db-wal", "workspace.json", "data/new.json", "cache/x", "../link"]
)
def test_force_spares_a_workspaces_own_files(name, tmp_path):
    workspace, other_disk = tmp_path / "workspace", tmp_path / "other disk"
    workspace.mkdir()
    other_disk.mkdir()
    (workspace / "workspace.json").write_text('{"format": 1}')
    (workspace / "optuna.db").write_text("trials")
    (workspace / "cache").symlink_to(other_disk)
    (tmp_path / "link").symlink_to(workspace / "optuna.db")
    with pytest.raises(InputError, match="workspace's own"):
        ANSWER.write(workspace / name, force=True)
    ANSWER.write(workspace / "phases.txt")
    assert (workspace / "optuna.db").read_text() == "trials"


def test_links_and_modes_are_kept(tmp_path):
    file, soft, hard = tmp_path / "file", tmp_path / "soft", tmp_path / "hard"
    file.touch()
    file.chmod(0o600)
    soft.symlink_to("file")
    ANSWER.write(soft, force=True)
    assert soft.is_symlink()
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == (TEXT, 0o600)
    hard.hardlink_to(file)
    ANSWER.write_segments(hard, force=True)
    assert file.read_text() == ANSWER.segments_text()


def test_a_pipe_is_written_through(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        ANSWER.write(pipe)
        assert reader.read() == TEXT
    assert pipe.is_fifo()


def test_a_descriptor_that_is_redirected_to_a_file_is_continued(tmp_path):
    log, stdout = tmp_path / "log", tmp_path / "stdout"
    log.write_text("earlier\n")
    with log.open("a") as opened:
        stdout.symlink_to(f"/dev/fd/{opened.fileno()}")  # as /dev/stdout is made
        ANSWER.write(stdout)
    assert log.read_text() == "earlier\n" + TEXT


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a", "a"], "two outputs"),
        (["a", "a/b"], "the folder of another"),
        (["."], "is a folder"),
        (["file/a"], "is not a folder"),
        (["loop"], "cannot be written"),
    ],
)
def test_paths_that_cannot_work_are_refused_beforehand(names, message, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match=message):
        Outputs("predict", force=True).check([tmp_path / name for name in names])


def test_several_outputs_may_go_to_the_null_device():
    Outputs("predict").check([Path(os.devnull)] * 2)
