"""Which column of a table holds the phase. Where two could, and they disagree, the user is asked."""

import re
from collections.abc import Sequence

import numpy as np

from cholec.data.forms import PhaseForm
from cholec.data.procedure import plain
from cholec.data.tables import headers
from cholec.data.tables.grid import WHAT_TO_EXPORT
from cholec.data.tables.headers import time_name
from cholec.data.tables.sheet import Sheet
from cholec.data.tables.times import rough_numbers
from cholec.errors import InputError

_ID = re.compile(r"\s*(\d{1,3}([.,]0+)?|\d\.\d+e\+0[01])\s*")  # the second is how numpy saves one
_CODE = re.compile(r"\s*[^\W\d]+ ?\d{1,3}\s*")


def phase_id(cell: str) -> int | None:
    """Return the small whole number in `cell`, or None if it holds anything else."""
    if not _ID.fullmatch(cell):
        return None
    number = float(cell.replace(",", "."))
    return int(number) if number.is_integer() else None


def _holds_names(sheet: Sheet, column: int, phases: Sequence[str]) -> bool:
    written = {plain(cell) for cell in set(sheet.columns[column])} - {""}
    return 2 * len(written & set(map(plain, phases))) > len(written)


def _holds_ids(sheet: Sheet, column: int, phases: Sequence[str]) -> bool:
    ids = map(phase_id, set(sheet.sample(column)) - {"-1"})
    return all(number is not None and number <= len(phases) for number in ids)


def _holds_codes(sheet: Sheet, column: int, phases: Sequence[str]) -> bool:
    """Whether it numbers the phases in a way of its own, such as `P0` and `P1`."""
    written = set(sheet.columns[column])
    return 1 < len(written) <= len(phases) and all(_CODE.fullmatch(cell) for cell in written)


def _agree(sheet: Sheet, one: int, other: int, phases: Sequence[str]) -> bool:
    """Whether two columns are one labelling: they are equal, or one holds the names and the other their ids."""
    pairs = set(zip(sheet.columns[one], sheet.columns[other], strict=True))
    if sheet.is_numeric(one) == sheet.is_numeric(other):
        return all(plain(cell) == plain(other_cell) for cell, other_cell in pairs)
    index_of = {plain(name): index for index, name in enumerate(phases)}
    first_ids = set()
    for pair in pairs:
        number, name = pair if sheet.is_numeric(one) else reversed(pair)
        if plain(name) in index_of:
            first_ids.add((phase_id(number) or 0) - index_of[plain(name)])
    return first_ids in ({0}, {1})


def _possible_labels(sheet: Sheet, columns: list[int], phases: Sequence[str]) -> list[int]:
    """Leave out the `columns` that their header shows to be something else, and one that numbers the rows."""
    names = set(map(plain, phases))
    for_one_phase = [column for column in columns if re.sub("(start|end)$", "", sheet.name(column)) in names]
    if len(for_one_phase) > 1:  # such as probabilities
        columns = [column for column in columns if column not in for_one_phase]
        if not any(_holds_names(sheet, column, phases) or _holds_ids(sheet, column, phases) for column in columns):
            raise InputError(f"{sheet.path}: has a column for each phase, which is not read. {WHAT_TO_EXPORT}")
    possible = []
    for column in columns:
        name, cells = sheet.name(column), sheet.sample(column)
        is_a_time = sheet.is_numeric(column) and time_name(sheet.header[column]).certain
        counts_rows = column == 0 and sheet.is_numeric(column) and len(set(cells)) == len(cells)
        is_something_else = is_a_time or headers.NOT_A_PHASE.search(name) or headers.VIDEO.fullmatch(name)
        if not is_something_else and (headers.is_label(name) or not counts_rows):
            possible.append(column)
    return possible or columns


def _likeliest(sheet: Sheet, columns: list[int], phases: Sequence[str]) -> list[int]:
    """The `columns` that hold the phases' names, or else those that are so headed, or else those that hold ids."""
    named = [column for column in columns if _holds_names(sheet, column, phases)]
    ids = [column for column in columns if column not in named and _holds_ids(sheet, column, phases)]
    if named:
        return named + [column for column in ids if sheet.name(column) == "phase"]
    headed = [column for column in columns if headers.LABEL.search(sheet.name(column))]
    headed = [column for column in headed if "phase" in sheet.name(column)] or headed
    texts = [column for column in columns if not sheet.is_numeric(column)]
    return [column for column in headed if column in ids] or headed or ids or texts or columns


def _truth_columns(sheet: Sheet, columns: list[int], phases: Sequence[str]) -> list[int]:
    """The `columns` that could be the annotation, in a file that may hold predictions too."""
    columns = [column for column in columns if not headers.PREDICTION.search(sheet.name(column))] or columns
    return _likeliest(sheet, columns, phases)


def _prediction_columns(sheet: Sheet, columns: list[int], phases: Sequence[str]) -> list[int]:
    """The `columns` that could be the prediction. All that hold labels count, as the likeliest may be the truth."""
    columns = [column for column in columns if not headers.TRUTH.search(sheet.name(column))] or columns
    labels = [column for column in columns if _holds_names(sheet, column, phases) or _holds_ids(sheet, column, phases)]
    headed = [column for column in columns if headers.PREDICTION.search(sheet.name(column))]
    # A model's name is the same in every row, and so is a column of labels that was never filled in.
    constant = [column for column in columns if len(set(sheet.sample(column))) == 1]
    predictions = [column for column in headed if column in labels or column not in constant]
    if predictions:
        columns, rivals = predictions, [column for column in predictions if column in labels]
    else:
        rivals = [column for column in labels if not (column in constant and headers.LABEL.search(sheet.name(column)))]
        rivals += [column for column in columns if _holds_codes(sheet, column, phases)]
    return list(dict.fromkeys(_likeliest(sheet, columns, phases) + rivals))


def _could_be_the_truth(sheet: Sheet, column: int, others: list[int], phases: Sequence[str]) -> bool:
    """Whether a file's only labels are headed as the truth, or differ from the best of a probability for each phase."""
    if headers.TRUTH.search(sheet.name(column)):
        return True
    if headers.PREDICTION.search(sheet.name(column)) or len(others) < len(phases):
        return False
    scores = [rough_numbers(sheet.columns[other]) for other in others if sheet.is_numeric(other)]
    scores = [own for own in scores if (own % 1).any()]
    if len(scores) != len(phases):
        return False
    best = np.argmax(scores, axis=0).tolist()
    return len(set(zip(best, sheet.columns[column], strict=True))) > len(set(sheet.columns[column]))


def find_phase_column(sheet: Sheet, columns: list[int], form: PhaseForm, phases: Sequence[str]) -> int:
    """Return the column that holds the phase.

    Args:
        sheet: One video's rows.
        columns: Those of its columns that have no role yet.
        form: What the user stated.
        phases: The dataset's phases, by whose names and number the column is known.
    """
    if form.phase is not None:
        return sheet.find(form.phase)
    if not columns:
        raise InputError(f"{sheet.path}: no row has a phase.")
    candidates = _possible_labels(sheet, columns, phases)
    if len(candidates) > 1:
        candidates = (_prediction_columns if form.predicted else _truth_columns)(sheet, candidates, phases)
    first, *rivals = candidates
    choices = {form.line(phase=sheet.reference(column)): f"it holds {sheet.examples(column)}" for column in candidates}
    if not all(_agree(sheet, first, rival, phases) for rival in rivals):
        role = "prediction" if form.predicted else "phase"
        raise form.ask(f"{sheet.path}: cannot tell which column holds the {role}.", choices)
    if form.predicted and _could_be_the_truth(sheet, first, [other for other in columns if other != first], phases):
        problem = f"the column {sheet.reference(first)} could be the truth. If it is, add one with the predicted phase."
        raise form.ask(f"{sheet.path}: {problem}", dict.fromkeys(choices, "it is the prediction"))
    return first
