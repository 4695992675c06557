"""Which columns of a phase table hold the start and the end. Where others could, the user is asked."""

import re
from dataclasses import dataclass, replace

import numpy as np

from cholec.data.forms import PhaseForm, TableForm
from cholec.data.procedure import plain
from cholec.data.tables import headers
from cholec.data.tables.headers import Edge, time_name
from cholec.data.tables.sheet import Sheet, picture_number
from cholec.data.tables.times import rough_numbers
from cholec.errors import InputError

MANY_ROWS = 20  # fewer may be regular by chance, and are unlikely to be a video's frames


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
        """Whether each row says where it ends, or how long it lasts."""
        return self.end is not None or self.duration is not None

    def leftover(self, sheet: Sheet) -> list[int]:
        """Return the columns of `sheet` that hold something and have no role, but for a frame rate and a unit."""
        free = [column for column in range(len(sheet.columns)) if column not in vars(self).values()]
        filled = [column for column in free if any(map(str.strip, sheet.columns[column]))]
        return [column for column in filled if not headers.ABOUT_TIMES.fullmatch(sheet.name(column))]


def headed_times(sheet: Sheet, edge: Edge | None) -> list[int]:
    """Return the numeric columns of `sheet` that are headed as this `edge`, or for None as just a frame or time."""
    names = enumerate(map(time_name, sheet.header))
    return [column for column, name in names if name.certain and name.edge == edge and sheet.is_numeric(column)]


def _are_segments(starts: np.ndarray, ends: np.ndarray) -> bool:
    """Whether rows from `starts` to `ends` would follow each other without overlapping."""
    order = np.argsort(starts)
    starts, ends = starts[order], ends[order]
    return bool((ends >= starts).all() and (ends > starts).any() and (ends[:-1] <= starts[1:] + 1e-6).all())


def _adds_nothing(own: np.ndarray, other: np.ndarray) -> bool:
    """Whether `other` gives the moments of `own` again, in another unit or on a clock that started earlier."""
    reach, other_reach = np.ptp(own), np.ptp(other)
    if reach == 0 or other_reach == 0:
        return bool(other_reach == 0)
    tolerance = 0.02 + min(0.05, 1 / min(reach, other_reach))  # for a variable frame rate, and for rounding
    in_step = np.allclose((own - own.min()) / reach, (other - other.min()) / other_reach, atol=tolerance)
    return bool(in_step and own.min() / reach <= other.min() / other_reach + tolerance)


def _one_of(sheet: Sheet, columns: list[int], role: Edge, form: TableForm) -> int | None:
    """The first of the `columns` that are headed as this `role`, provided that the others add nothing to it."""
    if len(columns) > 1:  # a timecode such as 00:01:10:00 is not read, and gives way to a column that is
        columns = [column for column in columns if np.isfinite(rough_numbers(sheet.sample(column))).any()] or columns
    if len(columns) > 1:
        own, *others = (rough_numbers(sheet.columns[column]) for column in columns)
        are_namesakes = len({sheet.name(column).rstrip("0123456789") for column in columns}) < len(columns)
        is_a_copy = np.array_equal if are_namesakes else _adds_nothing  # `Start 2` is not `Start` in another unit
        if not all(is_a_copy(own, other) for other in others):
            choices = {}
            for column in columns:
                choices[form.line(**{role: sheet.reference(column)})] = f"it alone is read: {sheet.examples(column)}"
            raise form.ask(
                f"{sheet.path}: several columns could hold the {role}. If more than one is needed, "
                "rewrite the table with one segment in each row and each time in one cell.",
                choices,
            )
    return columns[0] if columns else None


def _unit_of(sheet: Sheet, column: int) -> str | None:
    return time_name(sheet.header[column]).unit


def headed_start(sheet: Sheet, free: list[int], form: TableForm) -> int | None:
    """Return the column that is headed as the start, or else as the frame or time, if there is one.

    Args:
        sheet: One video's rows.
        free: Those of its columns that have no role yet.
        form: What the user stated.
    """
    columns = [column for column in headed_times(sheet, "start") if column in free]
    if not columns:
        columns = [column for column in headed_times(sheet, None) if column in free]
        if len(columns) > 1 and len(sheet.lines) >= MANY_ROWS:  # the others are coarser, or how long a model took
            rising = [column for column in columns if (np.diff(rough_numbers(sheet.columns[column])) > 0).all()]
            columns = rising or columns
    units_of_ends = {_unit_of(sheet, column) for column in headed_times(sheet, "end")}
    columns.sort(key=lambda column: _unit_of(sheet, column) not in units_of_ends)
    return _one_of(sheet, columns, "start", form)


def _headed_end(sheet: Sheet, roles: Roles, edge: Edge, form: PhaseForm) -> int | None:
    """The end or the duration. A table may give its times in several units, so the start's unit is preferred."""
    columns = [column for column in headed_times(sheet, edge) if column not in vars(roles).values()]
    if roles.start is None or not columns:
        return next(iter(columns), None)
    starts, usable = rough_numbers(sheet.columns[roles.start]), []
    for column in columns:
        own = rough_numbers(sheet.columns[column])
        is_constant = np.ptp(own) == 0 and len(own) > 1
        if not is_constant or _are_segments(starts, starts + own):  # or else it is about the whole video
            usable.append(column)
    alike = [column for column in usable if _unit_of(sheet, column) == _unit_of(sheet, roles.start)]
    return _one_of(sheet, alike or usable, edge, form)


def roles_by_header(sheet: Sheet, form: PhaseForm) -> Roles:
    """Return the roles that `form` states, and the columns of times that the header of `sheet` names."""
    stated = {role: getattr(form, role) for role in ("phase", "start", "end", "duration")}
    roles = Roles(**{role: sheet.find(reference) for role, reference in stated.items() if reference is not None})
    if form.rows == "lines":
        return roles
    if roles.start is None:
        roles = replace(roles, start=headed_start(sheet, roles.leftover(sheet), form))
    events = [i for i in range(len(sheet.columns)) if set(map(plain, sheet.sample(i))) == {"start", "stop"}]
    if events and form.rows in (None, "events"):
        return replace(roles, event=events[0])
    if form.rows in (None, "segments") and not roles.has_ends:
        end = _headed_end(sheet, roles, "end", form)
        roles = replace(roles, end=end, duration=_headed_end(sheet, roles, "duration", form) if end is None else None)
    return roles


def _could_be_times(sheet: Sheet, column: int) -> bool:
    """Whether `column` names pictures, or has a header that does not say labels, scores or videos."""
    name, about_times = sheet.name(column), time_name(sheet.header[column])
    if about_times.edge or about_times.unit or about_times.says_time:
        return True
    is_something_else = headers.is_label(name) or headers.NOT_A_PHASE.search(name) or headers.VIDEO.fullmatch(name)
    return not is_something_else or bool(picture_number(sheet.columns[column][0]))


def _unheaded_times(sheet: Sheet, roles: Roles) -> dict[int, np.ndarray]:
    """The leftover columns that could be times: numbers that seldom repeat, under a header that allows it."""
    found: dict[int, np.ndarray] = {}
    for column in filter(sheet.is_numeric, roles.leftover(sheet)):
        if not _could_be_times(sheet, column):
            continue
        own = rough_numbers(sheet.columns[column])
        distinct = len(np.unique(own))
        repeats_itself = len(own) > 1 and (distinct == 1 or (distinct <= len(own) / 4 and distinct < MANY_ROWS))
        if not repeats_itself and not any(np.allclose(own, other) for other in found.values()):
            found[column] = own
    return found


def _refuse_unread_times(sheet: Sheet, roles: Roles, form: PhaseForm) -> None:
    """A table without times has one label a line, unless it has times in some form that we do not read."""
    for column in roles.leftover(sheet):
        example = next(cell.strip()[:40] for cell in sheet.columns[column] if cell.strip())
        if re.search(r"\d", example) and _could_be_times(sheet, column):
            problem = f"{sheet.path}: has no column of frame numbers, seconds or h:mm:ss, and '{example}' is none."
            choices = {form.line(rows="lines"): "it is not a time, and each row is the next frame or second"}
            could_be_lines = len(sheet.lines) >= MANY_ROWS and not roles.has_ends
            raise form.ask(problem, choices if could_be_lines and not time_name(sheet.header[column]).certain else {})


def roles_by_content(sheet: Sheet, roles: Roles, form: PhaseForm) -> Roles:
    """Find the times that no header names. One column is the start, and two are segments if nothing else fits.

    Args:
        sheet: One video's rows.
        roles: The roles so far, among them the phase.
        form: What the user stated.
    """
    if roles.start is not None or form.rows == "lines":
        return roles
    times = _unheaded_times(sheet, roles)
    columns = list(times)
    if not columns:
        _refuse_unread_times(sheet, roles, form)
    if not columns and roles.has_ends:
        raise InputError(f"{sheet.path}: says when segments end or how long they last, but not when they start.")
    if len(columns) <= 1:
        return replace(roles, start=next(iter(columns), None))
    starts, ends, *rest = times.values()
    rest_are_durations = all(np.allclose(other, ends - starts) for other in rest)
    second_is_duration = len(starts) > 2 and np.allclose((starts + ends)[:-1], starts[1:])
    are_segments = _are_segments(starts, ends) and rest_are_durations and not second_is_duration
    if form.rows in (None, "segments") and are_segments and roles.end is None and form.duration is None:
        return replace(roles, start=columns[0], end=columns[1])
    first, second, *others = map(sheet.reference, columns[:4])
    choices = {form.line(start=first, end=second): "segments"}
    choices[form.line(start=first, duration=second)] = "segments with their lengths"
    if others:
        choices[form.line(start=second, end=others[0])] = "segments, after a column that is not a time"
    for reference in (first, second, *others):
        choices[form.line(start=reference)] = "the only frame number or time"
    raise form.ask(f"{sheet.path}: cannot tell what its numeric columns are.", choices)


def possible_ends(sheet: Sheet, roles: Roles, form: PhaseForm) -> dict[str, str]:
    """Return the settings that would take a leftover column as the end or the duration, where that gives segments.

    Args:
        sheet: One video's rows.
        roles: Its columns' roles, among which there is a start and no end.
        form: What the user stated.
    """
    assert roles.start is not None
    starts, choices = rough_numbers(sheet.columns[roles.start]), {}
    for column in filter(sheet.is_numeric, roles.leftover(sheet)):
        values = rough_numbers(sheet.columns[column])
        in_another_unit = starts.any() and np.allclose(values, starts * values.max() / starts.max(), atol=1)
        if in_another_unit or not _could_be_times(sheet, column):
            continue
        if _are_segments(starts, values):
            choices[form.line(end=sheet.reference(column))] = "rows are segments, and this is their end"
        elif _are_segments(starts, starts + values):
            choices[form.line(duration=sheet.reference(column))] = "rows are segments, and this is their length"
    return choices


def dividing_choices(sheet: Sheet, roles: Roles, form: TableForm, rows: list[int], others: list[int]) -> dict[str, str]:
    """Return the settings that would part rows which clash, by a leftover column that names their video or tier.

    Args:
        sheet: The rows that were taken for one video's.
        roles: Its columns' roles.
        form: What the user stated.
        rows: Rows that cannot belong with the `others`.
        others: The row that each of those clashes with.
    """
    choices = {}
    for column in roles.leftover(sheet):
        cells, reference = sheet.columns[column], sheet.reference(column)
        parts_them = all(cells[row] != cells[other] for row, other in zip(rows, others, strict=True))
        if parts_them and 2 * len(set(cells)) <= len(cells) + 1 and not headers.is_label(sheet.name(column)):
            choices[form.line(video=reference)] = "this column names the video"
            for cell in (cells[others[0]], cells[rows[0]]):
                choices[form.line(where={**form.where, reference: cell.strip()})] = "read only these rows"
    return choices
