"""Reading phase and tool files as tracks: find the columns, read the labels and the times, and make intervals."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from cholec.data import intervals
from cholec.data.forms import SECONDS_IN, Column, PhaseForm, ToolForm
from cholec.data.intervals import TimedRows
from cholec.data.names import number_in
from cholec.data.procedure import UNLABELLED, USUAL_RATES, plain
from cholec.data.tables import headers
from cholec.data.tables.headers import time_name
from cholec.data.tables.phase_column import find_phase_column, phase_id
from cholec.data.tables.reading import read_sheets
from cholec.data.tables.sheet import Sheet
from cholec.data.tables.time_columns import Roles, headed_start, headed_times, roles_by_content, roles_by_header
from cholec.data.tables.times import Counting, read_times, rough_numbers
from cholec.data.track import Provenance, Track
from cholec.errors import InputError, suggestion

_NO_LABEL = {"", "unlabelled", "unlabeled", "nan", "na", "none", "null", "end"}
_PRESENCE = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1, "no": 0, "yes": 1}


def _unknown_phase(sheet: Sheet, column: int, cell: str, phases: Sequence[str], form: PhaseForm) -> InputError:
    written, cells = cell.strip()[:60], sheet.columns[column]
    problem = f"unknown phase '{written}'. {suggestion(written, phases)} Other procedures list theirs in dataset.yaml."
    known = set(map(plain, phases))
    has_phases = any(plain(other) in known or phase_id(other) is not None for other in set(cells))
    choices = {}
    if not has_phases and len(sheet.columns) > 2:
        problem += " If another column holds the phase, name it with the setting `phase`."
    if has_phases and plain(cell) and not get_close_matches(written, phases, cutoff=0.8):
        choices[form.line(ignore=[*form.ignore, cell.strip()[:200]])] = "it is not a phase"
    return form.ask(str(sheet.error(cells.index(cell), problem)), choices)


def _phase_values(sheet: Sheet, column: int, phases: Sequence[str], form: PhaseForm) -> tuple[np.ndarray, bool]:
    """Return each row's phase, and whether those are the file's own ids."""
    cells = sheet.columns[column]
    by_name = {plain(name): index for index, name in enumerate(phases)}
    no_label = (_NO_LABEL - set(by_name)) | set(map(plain, form.ignore))
    value = dict.fromkeys(cells, UNLABELLED)
    labels = [cell for cell in value if cell.strip() not in ("-1", "-1.0") and plain(cell) not in no_label]
    if not labels:
        raise InputError(f"{sheet.path}: no row has a phase.")
    ids = {cell: phase_id(cell) for cell in labels}
    has_ids = any(ids[cell] is not None and plain(cell) not in by_name for cell in labels)
    for cell, number in ids.items():
        if has_ids and number is not None and number <= len(phases):
            value[cell] = number
        elif plain(cell) not in by_name:
            raise _unknown_phase(sheet, column, cell, phases, form)
        elif has_ids:
            raise sheet.error(cells.index(cell), "this file mixes phase names and ids. Use one or the other.")
        else:
            value[cell] = by_name[plain(cell)]
    return np.fromiter(map(value.__getitem__, cells), np.int16, len(cells)), has_ids


def _own_rate(sheet: Sheet, start: int | None, frames: np.ndarray) -> float | None:
    """The rate of a column of frames, where another column gives the rate or the same moments in seconds."""
    rates = [column for column in range(len(sheet.columns)) if headers.RATE.fullmatch(sheet.name(column))]
    if rates:
        rate = rough_numbers(sheet.columns[rates[0]][:1])[0]
        return float(rate) if 0 < rate < np.inf else None
    if start is None or time_name(sheet.header[start]).unit != "frames":
        return None
    for column in headed_times(sheet, "start") + headed_times(sheet, None):
        unit = time_name(sheet.header[column]).unit or "seconds"
        if unit == "frames":
            continue
        seconds = np.ptp(rough_numbers(sheet.columns[column])) * SECONDS_IN[unit]
        if seconds > 0 and np.ptp(frames) > 0:
            rate = min(USUAL_RATES, key=lambda usual: abs(np.ptp(frames) / usual - seconds))
            return rate if abs(np.ptp(frames) / rate - seconds) < 1 else None
    return None


def _segment_ends(sheet: Sheet, roles: Roles, form: PhaseForm) -> tuple[np.ndarray, np.ndarray, Counting]:
    """Return the starts, the ends, and what both count. An end or a duration may have a unit of time of its own."""
    second = roles.duration if roles.end is None else roles.end
    assert roles.start is not None and second is not None
    units = [
        "seconds" if ":" in sheet.columns[column][0] else time_name(sheet.header[column]).unit
        for column in (roles.start, second)
    ]
    if units[0] and units[1] and units[0] != units[1]:
        if "frames" in units:
            raise InputError(f"{sheet.path}: its starts count {units[0]}, but its ends {units[1]}. Use one unit.")
        (starts,), counting = read_times(sheet, [roles.start], form)
        (ends,), _ = read_times(sheet, [second], form.model_copy(update={"unit": None}))
        ends = ends * SECONDS_IN[units[1]] / SECONDS_IN[units[0]]
    else:
        (starts, ends), counting = read_times(sheet, [roles.start, second], form)
    return starts, np.round(starts + ends, 6) if roles.end is None else ends, counting


def _line_numbers(sheet: Sheet, form: PhaseForm) -> tuple[np.ndarray, Counting]:
    """Where each line is a label, its place is its time."""
    if form.rows not in (None, "lines"):
        raise InputError(f"{sheet.path}: has no column of frame numbers or times, which rows of {form.rows} need.")
    after_blank = np.flatnonzero(np.diff(sheet.lines) > 1) + 1
    if len(after_blank) and form.rows is None:
        problem = sheet.error(after_blank[0], "follows an empty line. Write 'none' for a frame without a phase.")
        raise form.ask(str(problem), {form.line(rows="lines"): "empty lines stand for no frame"})
    counting = Counting((form.unit,), form.unit) if form.unit else Counting(("frames", "seconds"))
    return np.arange(len(sheet.lines), dtype=float), counting


def _references(sheet: Sheet, roles: Roles) -> dict[str, Column]:
    columns = {role: sheet.reference(column) for role, column in vars(roles).items() if column is not None}
    return {**sheet.chosen, **columns}


def _without_ignored(sheet: Sheet, values: np.ndarray, roles: Roles, form: PhaseForm) -> tuple[Sheet, np.ndarray]:
    """Ignored segments are dropped, since they may lie over the phases. Other ignored rows stay, as unlabelled."""
    if not form.ignore or roles.phase is None or not (roles.has_ends or roles.event is not None):
        return sheet, values
    ignored = set(map(plain, form.ignore))
    kept = [row for row, cell in enumerate(sheet.columns[roles.phase]) if plain(cell) not in ignored]
    return sheet.only(kept), values[kept]


def _timed_rows(sheet: Sheet, roles: Roles, values: np.ndarray, form: PhaseForm) -> TimedRows:
    ends, fps = None, None
    if roles.start is None:
        starts, counting = _line_numbers(sheet, form)
    elif roles.has_ends:
        starts, ends, counting = _segment_ends(sheet, roles, form)
    else:
        (starts,), counting = read_times(sheet, [roles.start], form)
    if "frames" in counting.units:
        fps = _own_rate(sheet, roles.start, starts)
    provenance = Provenance(sheet.path, sheet.video, form, "frames", _references(sheet, roles), counting, fps)
    return TimedRows(sheet, roles, provenance, starts, ends, values, np.argsort(starts, kind="stable"))


def _refuse_a_legend(rows: TimedRows, phases: Sequence[str]) -> None:
    """A file such as MS-TCN's mapping.txt would otherwise pass for a very short video."""
    lists_each_once = len(rows.values) == len(phases) == len(set(rows.values.tolist()))
    is_numbered = rows.roles.start is not None and rows.ends is None
    names_a_video = rows.sheet.video or number_in(rows.sheet.path.stem) is not None
    if lists_each_once and is_numbered and (np.diff(rows.starts) == 1).all() and not names_a_video:
        raise InputError(
            f"{rows.provenance}: lists the phases' ids, and is not a video's labels. "
            "Move it, or say which files to read with the setting `files`."
        )


def _phase_track(sheet: Sheet, phases: Sequence[str], form: PhaseForm) -> Track:
    roles = roles_by_header(sheet, form)
    phase = find_phase_column(sheet, roles.leftover(sheet), form, phases)
    values, has_ids = _phase_values(sheet, phase, phases, form)
    roles = roles_by_content(sheet, replace(roles, phase=phase), form)
    sheet, values = _without_ignored(sheet, values, roles, form)
    rows = _timed_rows(sheet, roles, values, form)
    _refuse_a_legend(rows, phases)
    return replace(intervals.phase_track(rows, form), has_ids=has_ids)


def read_phases(path: Path, phases: Sequence[str], form: PhaseForm) -> list[Track]:
    """Return a track for each video in a file of phases. Pass them through `count_from_zero`.

    Args:
        path: A text table, workbook or JSON file.
        phases: The dataset's phases.
        form: What the user stated about the file.
    """
    return [_phase_track(sheet, phases, form) for sheet in read_sheets(path, form, labels=phases)]


def count_from_zero(tracks: Sequence[Track], phases: int, first_id: int | None, setting: str) -> list[Track]:
    """Turn ids into phase indices. The files of one folder count alike, so together they may settle the first id.

    Args:
        tracks: All the folder's tracks.
        phases: The number of phases.
        first_id: The id of the first phase, if the user gave it.
        setting: How the user gives it, up to its value, such as `first_id: `.
    """
    numbered = [track for track in tracks if track.has_ids]
    holding_zero = [track for track in numbered if (track.values == 0).any()]
    holding_top = [track for track in numbered if (track.values == phases).any()]
    if numbered and first_id is None:
        if not holding_zero and not holding_top:
            choices = {f"{setting}{first}": f"the first phase is {first}" for first in (0, 1)}
            provenance = numbered[0].provenance
            raise provenance.form.ask(f"{provenance}: phase ids could count from 0 or from 1.", choices)
        first_id = 0 if holding_zero else 1
    misfits = holding_zero if first_id == 1 else holding_top
    if misfits:
        raise InputError(
            f"{misfits[0].provenance}: holds an id outside the {phases} that count from {first_id}. "
            "An id that is not a phase goes under the setting `ignore`."
        )
    counted = []
    for track in tracks:
        if track.has_ids and first_id:
            track = replace(track, values=np.where(track.values == UNLABELLED, track.values, track.values - 1))
        counted.append(replace(track, has_ids=False))
    return counted


def _tool_columns(sheet: Sheet, tools: Sequence[str], form: ToolForm) -> list[int]:
    if form.columns:
        if len(form.columns) != len(tools):
            raise InputError(f"{form.key}.columns: lists {len(form.columns)} columns for {len(tools)} tools.")
        return list(map(sheet.find, form.columns))
    names, in_order = list(map(plain, sheet.header)), list(range(1, len(tools) + 1))
    missing = [tool for tool in tools if plain(tool) not in names]
    if not missing:
        return [sheet.find(tool) for tool in tools]
    if "".join(names[1:]) == plain("".join(tools)):  # names with spaces, in a table that spaces separate
        return in_order
    if not any(names) and len(names) == len(tools) + 1:
        return in_order
    choices = {}
    mentions = [[column for column, name in enumerate(names) if plain(tool) in name] for tool in tools]
    each_mentioned = all(len(columns) == 1 for columns in mentions)
    if each_mentioned or len(names) == len(tools) + 1 or (len(names) > len(tools) and not any(names)):
        likeliest = [columns[0] for columns in mentions] if each_mentioned else in_order
        references = [sheet.reference(column) for column in likeliest]
        choices[form.line(columns=references)] = f"these columns are {', '.join(tools)}, in that order"
    problem = f"no column for the tool '{missing[0]}'" if any(names) else f"expected a frame and {len(tools)} tools"
    raise form.ask(f"{sheet.path}: {problem}. List other tools in dataset.yaml.", choices)


def _presence(sheet: Sheet, column: int, tool: str, form: ToolForm) -> list[int]:
    cells, present = sheet.columns[column], {}
    for cell in dict.fromkeys(cells):
        share = _PRESENCE.get(cell.strip().casefold(), rough_numbers([cell])[0])
        if share not in (0, 1) and not (0 < share < 1 and form.present_from):
            problem = sheet.error(cells.index(cell), f"{tool} must be 0 or 1, not '{cell[:40]}'.")
            choices = {form.line(present_from=float(share)): "it is present", form.line(present_from=1): "it is absent"}
            raise form.ask(str(problem), choices if 0 < share < 1 else {})
        present[cell] = int(share >= (form.present_from or 1))
    return [present[cell] for cell in cells]


def _tool_track(sheet: Sheet, tools: Sequence[str], form: ToolForm) -> Track:
    columns = _tool_columns(sheet, tools, form)
    present = [_presence(sheet, column, tool, form) for tool, column in zip(tools, columns, strict=True)]
    others = [column for column in range(len(sheet.columns)) if column not in columns and sheet.is_numeric(column)]
    if form.start is None and (not others or headed_times(sheet, "end")):
        raise InputError(f"{sheet.path}: needs a row for each frame or second, with its number, and no segments.")
    start = headed_start(sheet, others, form) if form.start is None else sheet.find(form.start)
    if start is None:
        start = others[0]
    (starts,), counting = read_times(sheet, [start], form)
    provenance = Provenance(sheet.path, sheet.video, form, "frames", _references(sheet, Roles(start=start)), counting)
    values = np.array(present, np.int8).T
    rows = TimedRows(sheet, Roles(start=start), provenance, starts, None, values, np.argsort(starts, kind="stable"))
    return intervals.frame_track(rows.without_repeats())


def read_tools(path: Path, tools: Sequence[str], form: ToolForm) -> list[Track]:
    """Return a track for each video in a file whose rows hold a frame and a 0 or 1 for each tool.

    Args:
        path: A text table, workbook or JSON file.
        tools: The dataset's tools. Columns are matched to them by name where there is a header.
        form: What the user stated about the file.
    """
    return [_tool_track(sheet, tools, form) for sheet in read_sheets(path, form, names=tools)]


def tool_signals(tools: np.ndarray) -> np.ndarray:
    """Return the (T, tools) labels in `tools` as features. A sample without a label repeats the one before it."""
    labelled_samples = np.where(tools[:, 0] != UNLABELLED, np.arange(len(tools)), 0)
    return tools[np.maximum.accumulate(labelled_samples)].clip(0).astype(np.float32)
