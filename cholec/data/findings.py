"""What reading a dataset turned up: how each part was read, remarks for the user, and problems."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from pydantic import Field

from cholec.data.forms import Column, Question, Rows, Unit
from cholec.data.track import Track
from cholec.errors import InputError
from cholec.settings import Frozen

_MOST_NAMED = 8


class PartReading(Frozen):
    """One way in which a part was read, and for how many videos."""

    part: str
    videos: int = 1
    form: Rows | str  # what its rows are, or what kind of file it is
    columns: dict[str, Column] = Field(default_factory=dict)  # by role
    unit: Unit | None = None
    fps: float | None = None  # where the unit is frames
    inclusive_ends: bool = False


def reading_of(part: str, track: Track, fps: float) -> PartReading:
    """Return how `track` was read as the `part` of a dataset, given the `fps` that any frame numbers count in."""
    provenance = track.provenance
    return PartReading(
        part=part,
        form=provenance.rows,
        columns=provenance.columns,
        unit=track.unit,
        fps=round(fps, 2) if track.unit == "frames" else None,
        inclusive_ends=provenance.inclusive,
    )


def tallied(readings: Iterable[PartReading]) -> list[PartReading]:
    """Join those of `readings`, one for each video and part, that are alike."""
    counts = Counter(reading.model_dump_json() for reading in readings)
    return [
        PartReading.model_validate_json(text).model_copy(update={"videos": count}) for text, count in counts.items()
    ]


def listed(names: Sequence[object]) -> str:
    """Return the first few of `names`, and how many more there are."""
    shown = ", ".join(map(str, names[:_MOST_NAMED]))
    return shown if len(names) <= _MOST_NAMED else f"{shown} and {len(names) - _MOST_NAMED} more"


class Problems:
    """Faults are collected, so that the user can mend them all before the next try."""

    def __init__(self) -> None:
        self._messages: list[str] = []
        self._asked: dict[tuple[str, ...], list[Question]] = {}  # by the settings that would answer them

    def add(self, message: str) -> None:
        """Note the fault that `message` describes."""
        self._messages.append(message)

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Note an InputError that the block raises, and go on after the block."""
        try:
            yield
        except InputError as error:
            if isinstance(error, Question) and error.choices:
                self._asked.setdefault(tuple(error.choices), []).append(error)
            else:
                self.add(str(error))

    def refuse(self) -> None:
        """Raise one InputError for all the faults so far, if there are any. Each question is asked only once."""
        messages = sorted(self._messages)
        for first, *others in self._asked.values():
            messages.append(str(first))
            if others:
                places = [str(other).partition(": ")[0] for other in others]
                messages.append(f"The same goes for {listed(places)}.")
        if messages:
            raise InputError("\n".join(messages))
