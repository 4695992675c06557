"""Columns of frame numbers or times, as numbers, with the units that they could count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from cholec.data.forms import TableForm, Unit
from cholec.data.tables.headers import UNIT, time_name
from cholec.data.tables.sheet import Sheet, picture_number
from cholec.errors import InputError

MAX_POSITION = 1_000_000_000
LONG_SURGERY = 5 * 3600  # seconds. Numbers that would make a video longer than this probably count something else.
_GROUPED = {mark: re.compile(rf"\s*[1-9]\d{{0,2}}(\{mark}\d{{3}})+\s*") for mark in ".,"}  # as in 12,500


@dataclass(frozen=True)
class Counting:
    """What a source's numbers could count."""

    units: tuple[Unit, ...]  # likeliest first
    named: Unit | None = None  # what the user or a header says; `Frame` and `Time` may still be overruled by lengths
    rereadings: dict[str, str] = field(default_factory=dict)  # settings to offer if the lengths do not fit


def _number(cell: str, decimal: str, clock: str | None) -> float:
    picture = picture_number(cell)
    if picture:
        return float(picture)
    cell = re.sub(r"(?<=\d)[\s'](?=\d{3})", "", cell)
    if ":" not in cell:
        cell = cell.replace("," if decimal == "." else ".", "")
    try:
        parts = [float(part) for part in cell.replace(",", ".").split(":")]
    except ValueError:
        return np.nan
    if len(parts) > 3 or any(not 0 <= part < 60 for part in parts[1:]):
        return np.nan
    seconds = sum(part * 60**power for power, part in enumerate(reversed(parts)))
    scale = {("mm:ss:00", 3): 1 / 60, ("h:mm", 2): 60}.get((clock or "", len(parts)), 1)
    return round(seconds * scale, 6)


def numbers(cells: Sequence[str], decimal: str = ".", clock: str | None = None) -> np.ndarray:
    """Return `cells` as numbers, with NaN for those that are not. Clock times become seconds.

    Args:
        cells: Numbers, clock times or the names of numbered pictures.
        decimal: The decimal mark. The other of `.` and `,` groups thousands.
        clock: How clock times are written, where it is not `h:mm:ss` or `mm:ss`.
    """
    if decimal == ".":
        try:
            return np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            pass
    return np.array([_number(cell, decimal, clock) for cell in cells])


def rough_numbers(cells: Sequence[str]) -> np.ndarray:
    """Return `cells` as numbers that are good enough to compare columns, before the decimal mark is settled."""
    values = numbers([cell.replace(",", ".") for cell in cells] if "," in "".join(cells) else cells)
    return np.where(np.isfinite(values), values, np.nan)


def _decimal_mark(sheet: Sheet, cells: list[str], unit: Unit | None, form: TableForm) -> str:
    """`0,000` and `6,5` can only be decimals, and frame numbers are whole. `1,500` alone could be either."""
    plain_numbers = [cell for cell in cells if ":" not in cell and not picture_number(cell)]
    with_comma = [cell for cell in plain_numbers if "," in cell]
    with_point = [cell for cell in plain_numbers if "." in cell]
    with_both = [cell for cell in with_comma if "." in cell]
    is_whole = unit in ("frames", "milliseconds")
    if with_both:
        return max(".,", key=with_both[0].rfind)
    if not with_comma:
        return "," if is_whole and with_point and all(map(_GROUPED["."].fullmatch, with_point)) else "."
    decimals = [cell for cell in with_comma if not _GROUPED[","].fullmatch(cell)]
    if decimals and not all(map(_GROUPED["."].fullmatch, with_point)):
        raise sheet.error(cells.index(decimals[0]) % len(sheet.lines), "mixes decimal commas with decimal points.")
    if decimals:
        return ","
    if is_whole or with_point:
        return "."
    example = with_comma[0].strip()
    choices = {form.line(decimal=","): example.replace(",", "."), form.line(decimal="."): example.replace(",", "")}
    raise form.ask(f"{sheet.path}: the comma in '{example}' could mark decimals or thousands.", choices)


def _clock_rereadings(sheet: Sheet, clocks: list[str], form: TableForm) -> dict[str, str]:
    """Excel takes 25:10 for hours and minutes, and saves it as 25:10:00."""
    long_clocks = [cell.strip() for cell in clocks if cell.count(":") == 2]
    if form.clock or not clocks:
        return {}
    if not long_clocks:
        return {form.line(clock="h:mm"): f"{clocks[-1].strip()} is hours and minutes"}
    if not all(cell.endswith(":00") for cell in long_clocks):
        return {}
    rereadings = {form.line(clock="mm:ss:00"): f"{long_clocks[-1]} is minutes and seconds"}
    if np.ptp(np.r_[0, numbers(long_clocks)]) > LONG_SURGERY > numbers(clocks).min():
        choices = rereadings | {form.line(clock="h:mm:ss"): "it is hours and minutes"}
        raise form.ask(f"{sheet.path}: {long_clocks[-1]} looks like mm:ss to which a spreadsheet added ':00'.", choices)
    return rereadings


def _counting(named: Unit | None, says_time: bool, whole: bool) -> Counting:
    if named == "frames":  # of the video, or of pictures that were taken from it once a second
        return Counting(("frames", "seconds"), named)
    if named:
        return Counting((named,), named)
    if says_time:
        return Counting(("seconds", "milliseconds", "frames") if whole else ("seconds", "milliseconds"), "seconds")
    return Counting(("frames", "seconds", "milliseconds") if whole else ("seconds", "milliseconds"))


def _refuse_bad_cells(sheet: Sheet, column: int, values: np.ndarray, must_be_whole: bool) -> None:
    cells = sheet.columns[column]
    bad = np.flatnonzero(~((values >= 0) & (values <= MAX_POSITION)))
    if len(bad):
        problem = f"'{cells[bad[0]].strip()[:40]}' is not a plain number from 0 to {MAX_POSITION:,}, nor h:mm:ss."
        raise sheet.error(bad[0], problem)
    fractions = np.flatnonzero(values % 1)
    if must_be_whole and len(fractions):
        raise sheet.error(fractions[0], "a frame number must be whole. If this column holds seconds, head it 'Time'.")


def _unit_in_a_column(sheet: Sheet) -> Unit | None:
    for column, cells in enumerate(sheet.columns):
        if UNIT.fullmatch(sheet.name(column)):
            units = {time_name(cell).unit for cell in set(cells)}
            if len(units) > 1:
                raise InputError(f"{sheet.path}: its rows have different units. Use one.")
            return units.pop()
    return None


def read_times(sheet: Sheet, columns: Sequence[int], form: TableForm) -> tuple[list[np.ndarray], Counting]:
    """Read `columns` of `sheet`, which count alike, and return their numbers and what those could count.

    The unit in `form` overrules a header such as `Start (s)` only if `form` also names the column, since a dataset
    may have some files that name their unit and some that do not.
    """
    names = [time_name(sheet.header[column]) for column in columns]
    headed = next((name.unit for name in names if name.unit), None) or _unit_in_a_column(sheet)
    stated = form.unit if headed in (None, "frames") or form.start is not None else None
    named = stated or headed
    cells = list(chain.from_iterable(sheet.columns[column] for column in columns))
    text = "".join(cells)
    clocks = [cell for cell in cells if ":" in cell and not picture_number(cell)] if ":" in text else []
    if not clocks and re.search(r"\b(mm|min)[.,](ss|sec)", sheet.header[columns[0]], re.IGNORECASE):
        raise InputError(f"{sheet.path}: minutes and seconds need a colon between them, as in 5:30.")
    decimal = form.decimal or ("." if text.isdigit() else _decimal_mark(sheet, cells, named, form))
    clock = form.clock or ("h:mm" if re.search(r"h:mm(?!:)", sheet.header[columns[0]]) else None)
    values = [numbers(sheet.columns[column], decimal, clock) for column in columns]
    for column, own in zip(columns, values, strict=True):
        _refuse_bad_cells(sheet, column, own, must_be_whole=named == "frames" and not clocks)
    if clocks:
        return values, Counting(("seconds",), "seconds", _clock_rereadings(sheet, clocks, form))
    if stated:
        return values, Counting((stated,), stated)
    if not named and picture_number(cells[0]):
        named = "frames"
    whole = not any((own % 1).any() for own in values)
    return values, _counting(named, any(name.says_time for name in names), whole)
