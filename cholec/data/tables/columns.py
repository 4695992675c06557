"""Which column of a phase table is the start, the end and the phase. Where two could be, the user is asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cholec.data.forms import PhaseForm
from cholec.data.procedure import plain
from cholec.data.tables import headers
from cholec.data.tables.headers import Edge, time_name
from cholec.data.tables.sheet import Sheet
from cholec.data.tables.times import numbers
from cholec.errors import InputError

PHASE_ID = re.compile(r"\s*(\d{1,3})([.,]0+)?\s*")


@dataclass(frozen=True)
class Roles:
    """The columns that are read. A table without a start has one label a line."""

    phase: int | None = None
    start: int | None = None
    end: int | None = None
    duration: int | None = None
    event: int | None = None  # holds START or STOP

    @property
    def has_ends(self) -> bool:
        """Whether each row says where it ends."""
        return self.start is not None and (self.end is not None or self.duration is not None)

    def leftover(self, sheet: Sheet) -> list[int]:
        """Return the columns of `sheet` that hold something and have no role."""
        taken = vars(self).values()
        return [i for i, cells in enumerate(sheet.columns) if i not in taken and any(map(str.strip, cells))]


def headed_times(sheet: Sheet, edge: Edge | None) -> list[int]:
    """Return the numeric columns of `sheet` that are headed as this `edge`, or for None as just a frame or time."""
    names = enumerate(map(time_name, sheet.header))
    return [column for column, name in names if name.certain and name.edge == edge and sheet.is_numeric(column)]


def _by_header(sheet: Sheet, form: PhaseForm) -> Roles:
    stated = {role: getattr(form, role) for role in ("phase", "start", "end", "duration")}
    roles = Roles(**{role: sheet.find(reference) for role, reference in stated.items() if reference is not None})
    if form.rows == "lines":
        return roles

    def free(columns: list[int]) -> list[int]:
        return [column for column in columns if column not in vars(roles).values()]

    def like(other: int | None, columns: list[int]) -> int | None:
        """A table may give its times both as frames and as seconds, so prefer the unit of the `other` edge."""
        unit = None if other is None else time_name(sheet.header[other]).unit
        alike = [column for column in columns if unit and time_name(sheet.header[column]).unit == unit]
        return next(iter(alike or columns), None)

    events = [i for i in range(len(sheet.columns)) if set(map(plain, sheet.sample(i))) == {"start", "stop"}]
    if events and form.rows in (None, "events"):
        roles = replace(roles, event=events[0])
    elif form.rows in (None, "segments") and roles.end is None and roles.duration is None:
        end = like(roles.start, free(headed_times(sheet, "end")))
        duration = like(roles.start, free(headed_times(sheet, "duration")))
        roles = replace(roles, end=end, duration=duration if end is None else None)
    if roles.start is None:
        starts = free(headed_times(sheet, "start")) or free(headed_times(sheet, None))
        roles = replace(roles, start=like(roles.duration if roles.end is None else roles.end, starts))
    return roles


def _holds_names(sheet: Sheet, column: int, phases: Sequence[str]) -> bool:
    known = set(map(plain, phases))
    written = {plain(cell) for cell in set(sheet.columns[column])} - {""}
    return 2 * len(written & known) > len(written) and not sheet.is_numeric(column)


def _holds_ids(sheet: Sheet, column: int, phases: Sequence[str]) -> bool:
    ids = [PHASE_ID.fullmatch(cell) for cell in set(sheet.sample(column)) - {"-1"}]
    return all(found and (int(found[1]) <= len(phases) or found[1] in phases) for found in ids)


def _say_the_same(sheet: Sheet, one: int, other: int) -> bool:
    """Whether two columns are one labelling, such as a phase's name and its id."""
    cells, other_cells = sheet.columns[one], sheet.columns[other]
    if sheet.is_numeric(one) == sheet.is_numeric(other):
        return list(map(plain, cells)) == list(map(plain, other_cells))
    return len(set(zip(cells, other_cells, strict=True))) == len(set(cells)) == len(set(other_cells))


def _side_of(sheet: Sheet, columns: list[int], form: PhaseForm, phases: Sequence[str]) -> list[int]:
    """A file may hold both the truth and predictions. Keep the columns that are not headed as the other side."""

    def is_prediction(column: int) -> bool:
        if not headers.PREDICTION.search(sheet.name(column)):
            return False
        is_constant = len(set(sheet.columns[column])) == 1  # as a model's name is
        return not is_constant or _holds_ids(sheet, column, phases) or _holds_names(sheet, column, phases)

    predictions = [column for column in columns if is_prediction(column)]
    if not form.predicted:
        return [column for column in columns if column not in predictions] or columns
    return predictions or [column for column in columns if not headers.TRUTH.search(sheet.name(column))] or columns


def _phase_candidates(sheet: Sheet, columns: list[int], phases: Sequence[str]) -> list[int]:
    """The columns with the best claim: those that hold phases' names, or else are so headed, or else hold ids."""
    ids = [column for column in columns if _holds_ids(sheet, column, phases)]
    named = [column for column in columns if _holds_names(sheet, column, phases)]
    if named:
        return named + [column for column in ids if sheet.name(column) == "phase"]
    headed = [column for column in columns if headers.LABEL.search(sheet.name(column))]
    headed = [column for column in headed if "phase" in sheet.name(column)] or headed
    found = headed or ids or columns
    return [column for column in found if not sheet.is_numeric(column)] or found


def _which_phase(sheet: Sheet, candidates: list[int], form: PhaseForm) -> int:
    if not candidates:
        raise InputError(f"{sheet.path}: no row has a phase.")
    first = candidates[0]
    if all(_say_the_same(sheet, first, other) for other in candidates[1:]):
        return first
    choices = {}
    for column in candidates:
        examples = list(dict.fromkeys(sheet.sample(column)))[:3]
        choices[form.line(phase=sheet.reference(column))] = f"it holds {', '.join(examples)!r:.80}"
    role = "prediction" if form.predicted else "phase"
    raise form.ask(f"{sheet.path}: cannot tell which column holds the {role}.", choices)


def _label_columns(sheet: Sheet, roles: Roles, form: PhaseForm, phases: Sequence[str]) -> list[int]:
    """The leftover columns, without those that are headed as something else than a label."""
    leftover = roles.leftover(sheet)
    if roles.start is None and len(leftover) > 1 and sheet.is_numeric(leftover[0]) and form.rows != "lines":
        leftover = leftover[1:]  # without a header to say otherwise, the numbers that come first are not labels
    columns = []
    for column in leftover:
        name = sheet.name(column)
        is_time = time_name(sheet.header[column]).certain and sheet.is_numeric(column)
        if not (is_time or headers.NOT_A_PHASE.search(name) or headers.VIDEO.fullmatch(name)):
            columns.append(column)
    per_phase = [column for column in columns if sheet.name(column) in map(plain, phases)]  # as probabilities are
    if len(per_phase) > 1:
        columns = [column for column in columns if column not in per_phase]
        if not columns:
            raise InputError(f"{sheet.path}: has a column for each phase. Give one column that holds the phase's name.")
    return _side_of(sheet, columns or leftover, form, phases)


def _could_be_the_prediction(sheet: Sheet, rival: int, chosen: int, phases: Sequence[str]) -> bool:
    """Whether another column than the likeliest could be the prediction, which would make that one the truth."""
    name = sheet.name(rival)
    is_its_id = name == sheet.name(chosen).removesuffix("name") + "id"
    return not is_its_id and name != "step" and _holds_ids(sheet, rival, phases)


def are_segments(starts: np.ndarray, ends: np.ndarray) -> bool:
    """Return whether rows from `starts` to `ends` would follow each other without overlapping."""
    order = np.argsort(starts)
    starts, ends = starts[order], ends[order]
    return bool((ends >= starts).all() and (ends > starts).any() and (ends[:-1] <= starts[1:] + 1e-6).all())


def _loose_numbers(sheet: Sheet, column: int) -> np.ndarray:
    """Good enough to compare columns, before the decimal mark is settled."""
    return numbers([cell.replace(",", ".") for cell in sheet.columns[column]])


def _refuse_unread_times(sheet: Sheet, roles: Roles, form: PhaseForm) -> None:
    """A table without numbers has one label a line, unless it has times in some form that we do not read."""
    for column in roles.leftover(sheet):
        example = next(cell.strip()[:40] for cell in sheet.columns[column] if cell.strip())
        if re.search(r"\d", example):
            problem = f"{sheet.path}: has no column of frame numbers, seconds or h:mm:ss, and '{example}' is none."
            choices = {form.line(rows="lines"): "it is not a time, and each row is the next frame or second"}
            raise form.ask(problem, {} if time_name(sheet.header[column]).certain else choices)


def _times_by_content(sheet: Sheet, roles: Roles, form: PhaseForm) -> Roles:
    """Without a known header, one numeric column is the start. Two are a start and an end if nothing else fits."""
    values: dict[int, np.ndarray] = {}
    for column in filter(sheet.is_numeric, roles.leftover(sheet)):
        own = _loose_numbers(sheet, column)
        distinct = len(np.unique(own))
        varies = distinct > 1 or len(own) == 1
        is_an_id = bool(values) and distinct <= len(own) / 4  # after the first column, one that mostly repeats itself
        is_a_time = varies and not is_an_id
        if is_a_time and not any(np.allclose(own, other) for other in values.values()):
            values[column] = own
    columns = list(values)
    if len(columns) == 1:
        return replace(roles, start=columns[0])
    if not columns:
        _refuse_unread_times(sheet, roles, form)
        return roles
    starts, ends, *rest = values.values()
    rest_are_durations = all(np.allclose(other, ends - starts) for other in rest)
    second_is_duration = len(starts) > 2 and np.allclose((starts + ends)[:-1], starts[1:])
    if form.rows in (None, "segments") and are_segments(starts, ends) and rest_are_durations and not second_is_duration:
        return replace(roles, start=columns[0], end=columns[1])
    first, second, *others = map(sheet.reference, columns[:4])
    choices = {form.line(start=first, end=second): "segments"}
    choices[form.line(start=first, duration=second)] = "segments with their lengths"
    if others:
        choices[form.line(start=second, end=others[0])] = "segments, after a column that is not a time"
    for reference in (first, second, *others):
        choices[form.line(start=reference)] = "the only frame number or time"
    raise form.ask(f"{sheet.path}: cannot tell what its numeric columns are.", choices)


def find_roles(sheet: Sheet, form: PhaseForm, phases: Sequence[str]) -> Roles:
    """Give the columns their roles: as the user stated, or else by their names, or else by what they hold.

    Args:
        sheet: One video's rows.
        form: What the user stated.
        phases: The dataset's phases, by whose names and number the phase column is known.
    """
    roles = _by_header(sheet, form)
    labels = []
    if roles.phase is None:
        labels = _label_columns(sheet, roles, form, phases)
        candidates = _phase_candidates(sheet, labels, phases) if len(labels) > 1 else labels
        roles = replace(roles, phase=_which_phase(sheet, candidates, form))
    phase = roles.phase
    assert phase is not None
    if roles.start is None and form.rows != "lines":
        roles = _times_by_content(sheet, roles, form)
    if roles.start is None and (roles.end is not None or roles.duration is not None):
        raise InputError(f"{sheet.path}: says when segments end or how long they last, but not when they start.")
    if form.predicted:
        unused = [column for column in labels if column not in vars(roles).values()]
        rivals = [column for column in unused if _could_be_the_prediction(sheet, column, phase, phases)]
        _which_phase(sheet, [phase, *rivals], form)
    return roles


def refuse_restarts(sheet: Sheet, roles: Roles, starts: np.ndarray, form: PhaseForm) -> None:
    """Ask about a leftover column at whose changes the times start again, since it probably names the video.

    Args:
        sheet: The rows that were taken for one video's.
        roles: Its columns' roles.
        starts: Its rows' starts, in the file's order.
        form: What the user stated. Nothing is asked once it names the start.
    """
    restarts = (np.flatnonzero(np.diff(starts) < 0) + 1).tolist()
    if not restarts or form.start is not None or roles.phase is None or roles.start is None:
        return
    for column in roles.leftover(sheet):
        cells, reference = sheet.columns[column], sheet.reference(column)
        changes_there = all(cells[row] != cells[row - 1] for row in restarts)
        if changes_there and 2 * len(set(cells)) <= len(cells) and not _say_the_same(sheet, column, roles.phase):
            choices = {form.line(video=reference): "this column names the video"}
            for cell in (cells[0], cells[restarts[0]]):
                choices[form.line(where={**form.where, reference: cell.strip()})] = "read only these rows"
            choices[form.line(start=sheet.reference(roles.start))] = "all rows are one video's, in any order"
            raise form.ask(f"{sheet.path}: its times start again wherever the column {reference} changes.", choices)


def possible_ends(sheet: Sheet, roles: Roles, form: PhaseForm) -> dict[str, str]:
    """Return the settings that would take a leftover column as the end or the duration, where that gives segments.

    Args:
        sheet: One video's rows.
        roles: Its columns' roles, among which there is a start and no end.
        form: What the user stated.
    """
    assert roles.start is not None
    starts, choices = _loose_numbers(sheet, roles.start), {}
    for column in filter(sheet.is_numeric, roles.leftover(sheet)):
        name, values = sheet.name(column), _loose_numbers(sheet, column)
        if any(kind.search(name) for kind in (headers.VIDEO, headers.LABEL, headers.NOT_A_PHASE, headers.RATE)):
            continue
        if starts.any() and np.allclose(values, starts * values.max() / starts.max(), atol=1):
            continue  # the same moments in another unit
        if are_segments(starts, values):
            choices[form.line(end=sheet.reference(column))] = "rows are segments, and this is their end"
        elif are_segments(starts, starts + values):
            choices[form.line(duration=sheet.reference(column))] = "rows are segments, and this is their length"
    return choices
