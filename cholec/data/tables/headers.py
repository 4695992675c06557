"""What a column's name says that it holds."""

import re
from dataclasses import dataclass
from typing import Literal

from cholec.data.forms import Unit
from cholec.data.procedure import plain

Edge = Literal["start", "end", "duration"]
_EDGES: dict[Edge, str] = {
    "start": "starting start beginning begin onset from first",
    "end": "ending end stop finish offset until to last",
    "duration": "duration dur length len",
}
_UNITS: dict[Unit, str] = {
    "milliseconds": "milliseconds millisecond millisecs millisec millis msecs msec ms",
    "minutes": "minutes minute mins min",
    "seconds": "seconds second secs sec",
    "frames": "frames frame frm image img",
}
_TIME = "timestamp timecode timepoint time"
_FILLER = "phase segment step label int number num no nr index idx id in of at position pos hh mm ss"
_WORDS = sorted(" ".join([*_EDGES.values(), *_UNITS.values(), _TIME, _FILLER]).split(), key=len, reverse=True)
_WORD = re.compile("|".join(_WORDS))
_ABBREVIATIONS = {"s": "sec", "t": "time"}  # only as whole words: "Ends" does not count seconds

# These are matched against a name without its letter case and punctuation.
VIDEO = re.compile(
    r"(int)?(video|vid|case|patient|surgery|recording|observation|media|file)"
    r"(file)?(id|idx|name|no|nr|number|path)?"
)
LABEL = re.compile(r"phase|label|step|class|behaviou?r|gesture|action|activity|stage|annotation")
PREDICTION = re.compile(r"pred|estimat|output|model(?!input)|hypothesis|yhat")
TRUTH = re.compile(r"true|truth|^gt|gt$|target|actual|expected|reference")
NOT_A_PHASE = re.compile(r"(conf|confidence|prob|probability|score|logit|entropy|certainty)s?\d*$|tool|instrument")
UNIT = re.compile(r"(time)?units?")
RATE = re.compile(r"(video)?(fps|framerate)")
ABOUT_TIMES = re.compile(f"{UNIT.pattern}|{RATE.pattern}")


@dataclass(frozen=True)
class TimeName:
    """What a name says about times. `Start (s)`, `frame_start` and `onset` say nothing else, and so are `certain`."""

    edge: Edge | None
    unit: Unit | None
    says_time: bool  # as `Time` does, which means seconds unless the lengths show otherwise
    certain: bool


def time_name(name: str) -> TimeName:
    """Read a column's `name` word by word, whether it is written `start_ms`, `StartMs` or `startms`."""
    words: set[str] = set()
    for written in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]", name):
        word = _ABBREVIATIONS.get(written.lower(), written.lower())
        pieces = _WORD.findall(word)
        words.update(pieces if "".join(pieces) == word else [word])
    if re.search(r"\bs+\.msec", name):  # ELAN's name for seconds with three decimals
        words = words - {"msec"} | {"sec"}
    if "frames" in words and words & {"n", "num", "number"}:  # `num_frames` is a length, as `frame_num` is not
        words = words - {"n"} | {"length"}
    edges = [edge for edge, names in _EDGES.items() if words & set(names.split())]
    units = [unit for unit, names in _UNITS.items() if words & set(names.split())]
    says_time = bool(words & set(_TIME.split()))
    if edges:  # `Start 2` is a second start
        words = {word for word in words if not word.isdigit()}
    certain = words <= set(_WORDS) and len(edges) <= 1 and bool(edges or units or says_time)
    return TimeName(edges[0] if edges else None, units[0] if units else None, says_time, certain)


def is_label(name: str) -> bool:
    """Return whether a `name`, without its letter case and punctuation, is one that labels or predictions have."""
    return bool(LABEL.search(name) or PREDICTION.search(name) or TRUTH.fullmatch(name))


def is_column_name(name: str) -> bool:
    """Return whether `name` is one that marks its row as a header."""
    return time_name(name).certain or is_label(plain(name))
