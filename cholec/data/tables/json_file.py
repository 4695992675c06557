"""The cells of a JSON file: go down its fields to the rows, and flatten each row's record."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cholec.data.forms import EACH_IS_A_VIDEO, TableForm
from cholec.data.procedure import plain
from cholec.data.tables import headers
from cholec.data.tables.grid import MAX_BYTES, MAX_COLUMNS, WHAT_TO_EXPORT, Grid
from cholec.errors import InputError
from cholec.files.reading import read_text

_EACH_IS_A_ROW = "."


@dataclass(frozen=True)
class _Branch:
    """A part of the document, with what the fields above it say about all its rows."""

    value: Any
    shared: dict[str, str] = field(default_factory=dict)
    video: str | None = None


def _fields(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Flatten a record. Nested names are joined by dots, and a list's entries are named by their place from 1."""
    if not isinstance(value, dict | list):
        yield name or "value", "" if value is None else str(value)
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
        yield from _fields(inner, f"{name}.{key}" if name else str(key))


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _plain_fields(mapping: dict[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in mapping.items() if not isinstance(value, dict | list)}


def _nested_fields(mapping: dict[str, Any]) -> list[str]:
    return [key for key, value in mapping.items() if value and isinstance(value, dict | list)]


def _about_times(mapping: dict[str, Any]) -> dict[str, str]:
    """The frame rate and the unit, among the fields of `mapping` or those of its metadata."""
    fields = _plain_fields(mapping)
    for value in mapping.values():
        if isinstance(value, dict) and not _nested_fields(value):
            fields = _plain_fields(value) | fields
    return {key: value for key, value in fields.items() if headers.ABOUT_TIMES.fullmatch(plain(key))}


def _is_list_of_videos(value: Any) -> bool:
    """Whether each entry has records of its own, and is not itself a row with a label."""
    if not _holds_records(value) or not all(isinstance(entry, dict) for entry in value):
        return False
    is_a_row = any(map(headers.is_label, map(plain, _plain_fields(value[0]))))
    return not is_a_row and any(map(_holds_records, value[0].values()))


def _is_by_column(mapping: dict[str, Any]) -> bool:
    """Whether its fields are lists of one length, as in `{"frames": [0, 25], "phases": [0, 1]}`."""
    columns = {key: mapping[key] for key in _nested_fields(mapping)}
    if len(columns) < 2 or any(isinstance(cells, dict) or _holds_records(cells) for cells in columns.values()):
        return False
    is_headed = any(headers.time_name(key).certain or headers.PREDICTION.search(plain(key)) for key in columns)
    return is_headed and len(set(map(len, columns.values()))) == 1


def _next_field(path: Path, value: Any, taken: list[str], form: TableForm) -> str | None:
    """The field of `value` that leads to the rows, or None if `value` holds them. `taken` are the fields above it."""
    if not isinstance(value, dict) or _is_by_column(value):
        return None
    nested = _nested_fields(value)
    if taken and all(key.isdigit() for key in nested):  # a mapping from frames
        return None
    if not form.predicted:  # beside predictions, the likeliest field may hold the truth
        lists = [key for key in nested if _holds_records(value[key])]
        phases = [key for key in nested if plain(key) in ("phase", "phases") and (key in lists or not lists)]
        nested = phases or lists or nested
    if len(nested) > 1:
        meanings = dict.fromkeys(nested[:5], "this field holds the labels")
        meanings[EACH_IS_A_VIDEO] = "each field is a video, and named after it"
        choices = {form.line(records=".".join([*taken, key])): meaning for key, meaning in meanings.items()}
        choices[form.line(records=".".join(taken) + _EACH_IS_A_ROW)] = "each field is a phase or a frame"
        raise form.ask(f"{path}: several of its fields could hold the labels.", choices)
    return nested[0] if nested else None


def _entries(branch: _Branch) -> list[_Branch]:
    """A list of videos has a branch for each, whose plain fields become columns."""
    if not _is_list_of_videos(branch.value):
        return [branch]
    return [replace(branch, value=entry, shared=branch.shared | _plain_fields(entry)) for entry in branch.value]


def _into(path: Path, branch: _Branch, key: str) -> list[_Branch]:
    mapping = branch.value
    if not isinstance(mapping, dict) or (key not in mapping and key != EACH_IS_A_VIDEO):
        raise InputError(f"{path}: has no field '{key}'.")
    shared = branch.shared | _about_times(mapping)
    if key == EACH_IS_A_VIDEO:
        return [_Branch(mapping[video], shared, video) for video in _nested_fields(mapping)]
    return [_Branch(mapping[key], shared, branch.video)]


def _rows(branch: _Branch) -> list[dict[str, str]]:
    """A list has a row in each entry. A mapping has one or several, and its keys become the column `key`."""
    value, rows = branch.value, []
    if isinstance(value, list):
        rows = [dict(_fields(record)) for record in value]
    elif isinstance(value, dict) and _is_by_column(value):
        names = _nested_fields(value)
        for cells in zip(*(value[name] for name in names), strict=True):
            rows.append(_about_times(value) | dict(_fields(dict(zip(names, cells, strict=True)))))
    elif isinstance(value, dict):
        for key, entry in value.items():
            rows += [{"key": key, **dict(_fields(record))} for record in (entry if _holds_records(entry) else [entry])]
    return [branch.shared | row for row in rows]


def _grid(path: Path, rows: list[dict[str, str]], video: str | None, taken: list[str]) -> Grid:
    header = tuple({name: None for row in rows for name in row})
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path}: its records have more than the limit of {MAX_COLUMNS} fields.")
    columns = [[row.get(name, "") for row in rows] for name in header]
    chosen = {"records": ".".join(taken)} if taken else {}
    return Grid([*columns], np.arange(len(rows)) + 1, header, video=video, chosen=chosen)


def _grids(path: Path, document: Any, form: TableForm) -> list[Grid]:
    records = form.records or ""
    stated = [records] if isinstance(document, dict) and records in document else records.split(".")
    stated = [key for key in stated if key]
    branches = _entries(_Branch(document))
    taken: list[str] = []
    while branches and (stated or not records.endswith(_EACH_IS_A_ROW)):
        key = stated.pop(0) if stated else _next_field(path, branches[0].value, taken, form)
        if key is None:
            break
        taken.append(key)
        inner = [each for branch in branches for each in _into(path, branch, key)]
        branches = [entry for branch in inner for entry in _entries(branch)]
    rows: dict[str | None, list[dict[str, str]]] = {}
    for branch in branches:
        rows.setdefault(branch.video, []).extend(_rows(branch))
    return [_grid(path, own, video, taken) for video, own in rows.items()]


def read_json(path: Path, form: TableForm) -> list[Grid]:
    """Return the cells of the JSON file at `path`: one grid, or one for each video if `form` so divides it."""
    text = read_text(path, MAX_BYTES)
    if re.search(r'"timelinelabels"|"from_name"', text):
        raise InputError(f"{path}: Label Studio's own format is not read. {WHAT_TO_EXPORT}")
    try:
        return _grids(path, json.loads(text), form)
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply.") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from None
