"""Phase and tool files as tracks: labelled intervals on an axis of frames or seconds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from cholec.data.procedure import UNLABELLED, Procedure, plain
from cholec.data.table import POSITION_HEADER, Table, read_table
from cholec.errors import InputError, suggestion

_NO_LABEL = {"", "unlabelled", "unlabeled", "nan", "na", "none"}
_PRESENCE = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Track:
    """`values[i]` holds from `starts[i]` up to, not including, `ends[i]`. Anything between is unlabelled."""

    path: Path
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray  # (R,) phases or (R, tools)
    step: float  # the usual distance between rows; 0 for a file of segments
    in_seconds: bool  # False where the file counts frames, or does not say
    has_ids: bool = False  # values are the file's own ids, not yet counted from 0

    @property
    def extent(self) -> float:
        return float(self.ends[-1])

    def _rows(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, positions + _ROUNDING, side="right") - 1

    def at(self, positions: np.ndarray) -> np.ndarray:
        rows = self._rows(positions)
        values = self.values[rows]
        values[(rows < 0) | (positions + _ROUNDING >= self.ends[rows])] = UNLABELLED
        return values

    def merged(self) -> Self:
        """The same labels with equal neighbouring rows joined."""
        first = np.r_[True, (self.values[1:] != self.values[:-1]) | (self.starts[1:] != self.ends[:-1])]
        last = np.r_[first[1:], True]
        return replace(self, starts=self.starts[first], ends=self.ends[last], values=self.values[first])


def _ordered(table: Table, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Row indices by position, without rows that repeat another."""
    order = np.argsort(positions, kind="stable")
    repeats = np.flatnonzero(np.diff(positions[order]) == 0) + 1
    for i in repeats:
        if np.any(values[order[i]] != values[order[i - 1]]):
            raise table.error(order[i], f"contradicts line {table.lines[order[i - 1]]}, which has the same frame.")
    return np.delete(order, repeats)


def _counts_seconds(table: Table, column: int) -> bool:
    name = table.header[column] if table.header else ""
    if re.fullmatch(r"\w*(time|start|stamp)(in)?(ms|msec|milli\w*|min|minutes)", name):
        raise table.error(0, "times must be in seconds, or written as h:mm:ss.")
    return ":" in table.columns[column][0] or ("frame" not in name and bool(re.search("time|sec", name)))


def _row_track(table: Table, column: int, values: np.ndarray, has_ids: bool = False) -> Track:
    positions, in_seconds = table.numbers(column), _counts_seconds(table, column)
    for row in np.flatnonzero((positions % 1 != 0) & (not in_seconds))[:1]:
        raise table.error(row, "a frame number must be whole. If this column holds seconds, head it 'Time'.")
    order = _ordered(table, positions, values)
    starts = positions[order]
    gaps = np.diff(starts)
    step = float(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else 1.0
    if starts[0] == 1 and step >= 1:  # counted from 1
        starts = starts - 1
    ends = np.r_[np.where(gaps <= 1.5 * step, starts[1:], starts[:-1] + step), starts[-1] + step]
    return Track(table.path, starts, ends, values[order], step, in_seconds, has_ids)


def _segment_track(table: Table, start: int, end: int, values: np.ndarray, has_ids: bool) -> Track:
    starts, ends = table.numbers(start), table.numbers(end)
    order = _ordered(table, starts, values)
    starts, ends = starts[order], ends[order]
    gaps = starts[1:] - ends[:-1]
    if (gaps == 1).any() and not (gaps == 0).any():  # an end names the segment's last frame or second
        ends = ends + 1
    for i in np.flatnonzero((ends < starts) | (ends[-1] == 0) | (ends > np.r_[starts[1:], np.inf] + _ROUNDING))[:1]:
        raise table.error(order[i], "this segment ends before it starts, or overlaps the next.")
    return Track(table.path, starts, ends, values[order], 0.0, _counts_seconds(table, start), has_ids)


def _phase_values(table: Table, cells: Sequence[str], phases: Sequence[str]) -> tuple[np.ndarray, bool]:
    by_name = {plain(name): index for index, name in enumerate(phases)}
    written = dict.fromkeys(cells)
    ids = {cell for cell in written if re.fullmatch(r"\s*\d{1,3}(\.0+)?\s*", cell)}
    has_ids = bool(ids) and not all(plain(cell) in by_name for cell in ids)
    value: dict[str, int] = {}
    for cell in written:
        if cell.strip() == "-1" or (plain(cell) in _NO_LABEL and plain(cell) not in by_name):
            value[cell] = UNLABELLED
        elif has_ids and cell in ids and float(cell) <= len(phases):
            value[cell] = int(float(cell))
        elif plain(cell) not in by_name:
            remedy = f"{suggestion(cell, phases)} Other procedures list their phases in dataset.yaml."
            raise table.error(cells.index(cell), f"unknown phase '{cell[:60]}'. {remedy}")
        elif has_ids:
            raise table.error(cells.index(cell), "this file mixes phase names and ids. Use one or the other.")
        else:
            value[cell] = by_name[plain(cell)]
    if set(value.values()) == {UNLABELLED}:
        raise InputError(f"{table.path}: no row has a phase.")
    return np.fromiter(map(value.__getitem__, cells), np.int16, len(cells)), has_ids


def _phase_column(table: Table, others: list[int], predicted: bool) -> int:
    """Where several could be it: a prediction's own column, then names rather than ids, then the plainest header."""

    def headed(pattern: str, among: list[int]) -> list[int]:
        return [i for i in among if table.header and re.fullmatch(pattern, table.header[i])]

    guesses, labels = headed(r"\w*pred\w*", others), headed(r"(?!\w*pred)\w*(phase|label|step|class)\w*", others)
    found = (guesses or labels if predicted else labels or guesses) or (others[:1] if table.spaced else others)
    if len(found) > 1:
        found = [i for i in found if re.search(r"[^\W\d_]{2}", "".join(table.columns[i][:100]))] or found
        found = headed("phase|pred|prediction|predicted", found) or found
    if len(found) != 1:
        raise table.error(0, "cannot tell which column holds the phase. Head one, and only one, 'Phase'.")
    return found[0]


def read_phases(path: Path, phases: Sequence[str], predicted: bool = False) -> Track:
    """Rows of frame and phase, or segments of start, end and phase. Pass the result through `count_from_zero`."""
    table = read_table(path)
    start, end = table.find(POSITION_HEADER) or 0, table.find(r"(end|stop)\w*|to(frame|time)?")
    if end is not None:
        start = table.find(r"(start|begin|from)\w*") or 0
    elif not table.header and len(table.columns) > 2 and re.fullmatch(r"[\d:.]+", table.columns[1][0]):
        if ":" not in table.columns[1][0]:
            raise table.error(0, "three columns need a header, such as 'StartFrame EndFrame Phase'.")
        end = 1
    others = [i for i in range(len(table.columns)) if i not in (start, end)]
    label = _phase_column(table, others, predicted)
    cells = table.columns[label]
    if table.spaced and not any(table.header[label + 1 :]):
        cells = [" ".join(words) for words in zip(*table.columns[label:], strict=True)]
    values, has_ids = _phase_values(table, cells, phases)
    if end is not None:
        return _segment_track(table, start, end, values, has_ids)
    track = _row_track(table, start, values, has_ids)
    gaps = np.diff(track.starts)
    if len(gaps) > 1 and np.diff(track.values)[:-1].all() and gaps.max() > 1.5 * gaps.min():
        raise InputError(f"{path}: lists only where phases start. Give segments under 'StartFrame EndFrame Phase'.")
    return track


def count_from_zero(
    tracks: Sequence[Track], procedure: Procedure, setting: str = "--first-id, or first_id in dataset.yaml"
) -> list[Track]:
    """Turn ids into phase indices. Files of one folder count alike, so together they may settle the first id."""
    numbered = [track for track in tracks if track.has_ids]
    zero = next((track for track in numbered if (track.values == 0).any()), None)
    top = next((track for track in numbered if (track.values == len(procedure.phases)).any()), None)
    first = procedure.first_id
    if numbered and first is None:
        if not zero and not top:
            raise InputError(f"{numbered[0].path}: phase ids could count from 0 or from 1. Say which with {setting}.")
        first = 0 if zero else 1
    if misfit := (zero if first == 1 else top):
        raise InputError(f"{misfit.path}: holds an id outside the {len(procedure.phases)} that count from {first}.")
    return [
        replace(track, values=track.values - (track.values != UNLABELLED) * np.int16(first or 0), has_ids=False)
        if track.has_ids
        else track
        for track in tracks
    ]


def read_tools(path: Path, tools: Sequence[str]) -> Track:
    """Rows of a frame and a 0 or 1 for each tool. Columns are matched by name where there is a header."""
    table = read_table(path, {plain(tool) for tool in tools})
    columns = [table.find(re.escape(plain(tool))) for tool in tools]
    if table.spaced and "".join(table.header[1:]) == "".join(map(plain, tools)):  # names with spaces
        columns = list(range(1, len(tools) + 1))
    elif not table.header:
        if len(table.columns) != len(tools) + 1:
            raise table.error(0, f"expected a frame and {len(tools)} tools. List other tools in dataset.yaml.")
        columns = list(range(1, len(tools) + 1))
    values = np.empty((len(table.lines), len(tools)), np.int8)
    for index, (tool, column) in enumerate(zip(tools, columns, strict=True)):
        if column is None:
            raise InputError(f"{path}: no column for the tool '{tool}'. List other tools in dataset.yaml.")
        cells = table.columns[column]
        presence = {cell: _PRESENCE.get(cell.strip().casefold(), UNLABELLED) for cell in dict.fromkeys(cells)}
        values[:, index] = [presence[cell] for cell in cells]
        for row in np.flatnonzero(values[:, index] == UNLABELLED)[:1]:
            raise table.error(row, f"{tool} must be 0 or 1, not '{cells[row][:40]}'.")
    return _row_track(table, table.find(POSITION_HEADER) or 0, values)


def tool_signals(tools: np.ndarray) -> np.ndarray:
    """(T, tools) labels as features. A sample without a label repeats the one before it."""
    latest = np.maximum.accumulate(np.where(tools[:, 0] != UNLABELLED, np.arange(len(tools)), 0))
    return tools[latest].clip(0).astype(np.float32)
