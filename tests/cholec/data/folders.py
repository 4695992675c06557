"""Small datasets as users write them, and following a refusal's advice as a user does."""

import re
from fractions import Fraction
from functools import cache
from io import BytesIO
from itertools import groupby

import av
import cv2
import numpy as np
import pytest

from cholec.data.description import DatasetDescription, dataset_file
from cholec.data.prepare import prepare
from cholec.errors import InputError

ABC = "phases: [Incision, Rhexis, Phaco]\ntools: []\n"
RUNS = [(0, 6), (1, 12), (2, 6)]  # (phase, seconds) of the 24 s that most of the tests' files describe
SEGMENTS = "Start (s),End (s),Phase\n0,6,Incision\n6,18,Rhexis\n18,24,Phaco\n"


@cache
def video(seconds=24, fps=25):
    content = BytesIO()
    with av.open(content, "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", Fraction(fps))
        stream.codec_context.width = stream.codec_context.height = 16
        frame = av.VideoFrame.from_ndarray(np.full((16, 16), 100, np.uint8), format="gray")
        for index in range(seconds * fps):
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return content.getvalue()


def picture(grey=100):
    return cv2.imencode(".png", np.full((16, 16, 3), grey, np.uint8))[1].tobytes()


def array(*shape):
    content = BytesIO()
    np.save(content, np.arange(np.prod(shape), dtype=np.float32).reshape(shape))
    return content.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def prepared(folder, **about):
    """The dataset and its summary."""
    return prepare(folder, folder.parent / "store", "data", DatasetDescription.read(dataset_file(folder), **about))


def runs_of(folder, **about):
    dataset, summary = prepared(folder, **about)
    return {
        name: [(phase, len(list(run))) for phase, run in groupby(dataset.phases(name).tolist())]
        for name in summary.videos
    }


def advice(call, containing):
    """The one line, among those that the call's refusal offers, whose setting or meaning holds that text."""
    with pytest.raises(InputError) as refusal:
        call()
    lines = [line for line in re.findall(r"^  (\S.*  # .*)$", str(refusal.value), re.M) if containing in line]
    assert len(lines) == 1, str(refusal.value)
    return lines[0]


def follow(folder, containing):
    """Paste that line of the refusal into dataset.yaml, in place of any with the same key."""
    line, file = advice(lambda: prepared(folder), containing), folder / "dataset.yaml"
    key = line.partition(":")[0]
    kept = [old for old in file.read_text().splitlines() if not old.startswith(key)] if file.exists() else []
    file.write_text("\n".join([*kept, line]))
