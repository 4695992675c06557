"""Turning a table's rows into intervals, whether they are frames, segments, starts alone, or START and STOP events."""

from dataclasses import dataclass, replace

import numpy as np

from cholec.data.forms import PhaseForm, Rows
from cholec.data.procedure import UNLABELLED, plain
from cholec.data.tables.headers import time_name
from cholec.data.tables.sheet import Sheet
from cholec.data.tables.time_columns import MANY_ROWS, Roles, dividing_choices, possible_ends
from cholec.data.track import ROUNDING, Provenance, Track
from cholec.errors import InputError

_HOLE = 1.5  # a distance between rows of more than so many usual steps leaves the time between unlabelled
_HOUR = 3600


@dataclass(frozen=True)
class TimedRows:
    """A sheet's rows with their times and labels. `order` lists the rows that count, by time."""

    sheet: Sheet
    roles: Roles
    provenance: Provenance
    starts: np.ndarray
    ends: np.ndarray | None
    values: np.ndarray
    order: np.ndarray

    def conflict(self, row: int, other: int, problem: str) -> InputError:
        """Refuse `row` for its `problem` with the `other`, and offer any column that tells the two apart."""
        sheet, form = self.sheet, self.provenance.form
        choices = dividing_choices(sheet, self.roles, form, [row], [other]) if isinstance(form, PhaseForm) else {}
        return form.ask(str(sheet.error(row, f"{problem} {sheet.place(other)}.")), choices)

    def without_repeats(self) -> "TimedRows":
        """Drop the rows that repeat the one before. Two labels for one moment are refused."""
        repeats = np.flatnonzero(np.diff(self.starts[self.order]) == 0) + 1
        for row, earlier in zip(self.order[repeats], self.order[repeats - 1], strict=True):
            ends_differ = self.ends is not None and self.ends[row] != self.ends[earlier]
            if ends_differ or np.any(self.values[row] != self.values[earlier]):
                raise self.conflict(row, earlier, "starts at the same moment, and contradicts")
        return replace(self, order=np.delete(self.order, repeats))


def _usual_step(starts: np.ndarray) -> float:
    gaps = np.diff(starts)
    return float(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else 1.0


def _origin_of_time(rows: TimedRows, last: float) -> float:
    """The number at which the video starts. Clock times that begin hours after 0 may be times of day."""
    form, first = rows.provenance.form, float(rows.starts[rows.order[0]])
    if form.origin is not None:
        return form.origin
    is_clock = rows.roles.start is not None and ":" in rows.sheet.columns[rows.roles.start][0]
    if is_clock and first > max(_HOUR, last - first):
        choices = {form.line(origin=first): "the video starts with the first row"}
        choices[form.line(origin=0)] = "they count from the video's start"
        raise form.ask(
            f"{rows.provenance}: its times start after {first / 3600:.1f} hours, as times of day do.", choices
        )
    return 0.0


def frame_track(rows: TimedRows) -> Track:
    """Make a track of `rows` that come at regular steps. Each holds until the next, unless rows are missing."""
    form = rows.provenance.form
    starts = rows.starts[rows.order]
    step = form.step or _usual_step(starts)
    counts_from_one = form.origin is None and starts[0] == 1 and step >= 1
    starts = starts - (1 if counts_from_one else _origin_of_time(rows, starts[-1]))
    ends = starts + step
    ends[:-1] = np.where(np.diff(starts) <= _HOLE * step, starts[1:], ends[:-1])
    return Track(rows.provenance, starts, ends, rows.values[rows.order], step)


def _start_track(rows: TimedRows) -> Track:
    """Make a track of `rows` that each hold until the next. A last row without a phase marks the end."""
    starts, values = rows.starts[rows.order], rows.values[rows.order]
    starts = starts - _origin_of_time(rows, starts[-1])
    if values[-1] == UNLABELLED:
        return Track(rows.provenance, starts[:-1], starts[1:], values[:-1])
    return Track(rows.provenance, starts, np.r_[starts[1:], starts[-1] + 1], values, open_ended=True)


def _segment_track(rows: TimedRows, form: PhaseForm) -> Track:
    """An end is inclusive if the user says so, or if segments follow each other at a distance of one."""
    assert rows.ends is not None
    starts, ends = rows.starts[rows.order], rows.ends[rows.order]
    gaps = starts[1:] - ends[:-1]
    one_apart = (gaps == 1).any() and not (gaps == 0).any() and not (np.r_[starts, ends] % 1).any()
    inclusive = form.ends == "inclusive" if form.ends else bool(one_apart and rows.roles.end is not None)
    ends = ends + inclusive
    backwards = np.flatnonzero((ends < starts) | (ends[-1] == 0))
    if len(backwards):
        raise rows.sheet.error(rows.order[backwards[0]], "this segment does not end after it starts.")
    overlapping = np.flatnonzero(ends[:-1] > starts[1:] + ROUNDING)
    if len(overlapping):
        raise rows.conflict(rows.order[overlapping[0]], rows.order[overlapping[0] + 1], "this segment overlaps")
    zero = _origin_of_time(rows, ends[-1])
    return Track(replace(rows.provenance, inclusive=inclusive), starts - zero, ends - zero, rows.values[rows.order])


def _paired_events(rows: TimedRows) -> TimedRows:
    """Pair each START among `rows` with the next STOP of its label, and return the former with their ends."""
    assert rows.roles.event is not None
    events, ends = rows.sheet.columns[rows.roles.event], rows.starts.copy()
    running: dict[int, int] = {}  # the row at which each phase started
    started = []
    for row in sorted(rows.order, key=lambda row: (rows.starts[row], plain(events[row]) == "start")):
        phase = rows.values[row]
        if plain(events[row]) != ("stop" if phase in running else "start"):
            raise rows.sheet.error(row, "each phase needs a START and then a STOP, and this row is out of turn.")
        if phase in running:
            ends[running.pop(phase)] = rows.starts[row]
        else:
            running[phase] = row
            started.append(row)
    if running:
        raise rows.sheet.error(min(running.values()), "this START has no STOP.")
    return replace(rows, order=np.array(started), ends=ends)


def _refuse_restarts(rows: TimedRows, form: PhaseForm) -> None:
    """Ask about a leftover column at whose changes the times start again, unless `form` names the start."""
    restarts = np.flatnonzero(np.diff(rows.starts) < 0) + 1
    if not len(restarts) or form.start is not None or rows.roles.start is None:
        return
    choices = dividing_choices(rows.sheet, rows.roles, form, restarts.tolist(), (restarts - 1).tolist())
    if choices:
        choices[form.line(start=rows.sheet.reference(rows.roles.start))] = "all rows are one video's, in any order"
        raise form.ask(f"{rows.provenance}: its times start again wherever another column changes.", choices)


def _refuse_ends_and_lengths(rows: TimedRows, form: PhaseForm) -> None:
    """One number for each phase could be its end or its length. Starts rise, and begin at 0 or are so headed."""
    assert rows.roles.start is not None
    name = time_name(rows.sheet.header[rows.roles.start])
    rise = (np.diff(rows.starts) >= 0).all()
    if name.edge == "start" or rows.starts.min() == 0 or (rise and (name.certain or rows.starts[0] == 1)):
        return
    raise form.ask(
        f"{rows.provenance}: its numbers could be where phases start, where they end, or how long they last. "
        "Ends and lengths need a column of starts beside them.",
        {form.line(rows="starts"): "they are where phases start"},
    )


def _frames_or_starts(rows: TimedRows, form: PhaseForm) -> Rows:
    """Tell whether `rows`, which have no ends, sample the video or mark where phases start. `form` words any question.

    Samples come at regular steps and mostly repeat the phase before. Starts never repeat it.
    """
    starts, values = rows.starts[rows.order], rows.values[rows.order]
    gaps, step = np.diff(starts), _usual_step(starts)
    repeats = int((values[1:] == values[:-1]).sum())
    holes = int((gaps > _HOLE * step).sum())
    mostly_repeats = repeats > 0 and 2 * repeats >= len(gaps)
    regular = 10 * holes <= len(gaps)
    if step <= 1 and len(gaps) and (mostly_repeats or not holes):
        return "frames"
    if regular and (len(starts) >= MANY_ROWS or (mostly_repeats and gaps.min() * _HOLE >= step)):
        return "frames"
    ends = possible_ends(rows.sheet, rows.roles, form)
    if not repeats and not ends:
        _refuse_ends_and_lengths(rows, form)
        return "starts"
    as_starts = {form.line(rows="starts"): "each row holds until the next"}
    as_frames = {form.line(rows="frames", step=1, partial=True): "each row labels only its own frame or second"}
    if mostly_repeats and np.allclose(gaps / step, np.round(gaps / step), atol=0.1):
        as_frames[form.line(rows="frames")] = f"each row holds for {step:g}, and longer gaps are unlabelled"
    choices = ends | (as_frames | as_starts if mostly_repeats else as_starts | as_frames)
    raise form.ask(f"{rows.provenance}: its rows could mark where phases start, or label single frames.", choices)


def _kind_of(rows: TimedRows, form: PhaseForm) -> Rows:
    if rows.roles.start is None:
        return "lines"
    if rows.roles.event is not None:
        return "events"
    if rows.ends is not None:
        return "segments"
    if form.rows in ("segments", "events"):
        needed = "`end` or `duration`" if form.rows == "segments" else "a column of START and STOP"
        raise InputError(f"{rows.provenance}: rows of {form.rows} need {needed}.")
    return form.rows or _frames_or_starts(rows.without_repeats(), form)


def phase_track(rows: TimedRows, form: PhaseForm) -> Track:
    """Make a track of a phase table's `rows`, which are of the kind that `form` states or else that they show."""
    _refuse_restarts(rows, form)
    kind = _kind_of(rows, form)
    provenance = replace(rows.provenance, rows=kind)
    if kind == "frames" and form.rows is None and len(rows.order) < MANY_ROWS:  # so few may be regular by chance
        rereadings = {form.line(rows="starts"): "each row holds until the next"} | provenance.counting.rereadings
        provenance = replace(provenance, counting=replace(provenance.counting, rereadings=rereadings))
    rows = replace(rows, provenance=provenance)
    rows = _paired_events(rows) if kind == "events" else rows.without_repeats()
    if kind in ("segments", "events"):
        track = _segment_track(rows, form)
    else:
        track = _start_track(rows) if kind == "starts" else frame_track(rows)
    if track.extent <= 0:
        raise InputError(f"{provenance}: all its rows lie before the `origin` at which the video starts.")
    return track
