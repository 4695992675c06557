"""Reading a file as a sheet for each video that it holds."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from cholec.data.forms import TableForm
from cholec.data.names import video_in_cell
from cholec.data.procedure import plain
from cholec.data.tables import headers
from cholec.data.tables.grid import Grid
from cholec.data.tables.header_row import sheet_of
from cholec.data.tables.json_file import read_json
from cholec.data.tables.sheet import Sheet, picture_number
from cholec.data.tables.text_file import read_text_table
from cholec.data.tables.workbook import read_workbook
from cholec.errors import InputError, suggestion

_TABLE_OF_ALL = re.compile(  # names of files that do not name a video
    r"(all|train|val|test|gt|ground|truth|data|phases?|tools?|annotations?|labels?|segments?|predictions?|results?)+"
)


def _filtered(sheet: Sheet, form: TableForm) -> Sheet:
    for reference, value in form.where.items():
        cells = sheet.columns[sheet.find(reference)]
        rows = [row for row, cell in enumerate(cells) if plain(cell) == plain(value)]
        if not rows:
            raise InputError(f"{sheet.path}: no row has '{value}' under {reference}. {suggestion(value, set(cells))}")
        sheet = sheet.only(rows)
    return sheet


def _pictures_of_several_videos(cells: Sequence[str]) -> bool:
    """Whether `cells` name pictures, and different ones have the same number."""
    if not picture_number(cells[0]):
        return False
    pictures = set(cells)
    return 1 < len(set(map(picture_number, pictures))) < len(pictures)


def _video_column(sheet: Sheet, form: TableForm) -> int | None:
    """The column that divides the rows among videos. One that repeats a single name leaves that to the file's name."""
    if form.video is not None:
        return sheet.find(form.video)
    for column, cells in enumerate(sheet.columns):
        if not headers.VIDEO.fullmatch(sheet.name(column)) or picture_number(cells[0]):
            continue
        videos = {cell.strip() for cell in set(cells)} - {""}
        if 1 < len(videos) < len(cells) or (videos and _TABLE_OF_ALL.fullmatch(plain(sheet.path.stem))):
            return column
    return next((column for column, cells in enumerate(sheet.columns) if _pictures_of_several_videos(cells)), None)


def _video_names(cells: Collection[str]) -> dict[str, str]:
    """The video in each of `cells`: its file's name without a picture's number, or its folder's if all are alike."""
    names = {}
    for cell in cells:
        name = video_in_cell(cell)
        number = picture_number(name)
        names[cell] = name.rpartition(number)[0].rstrip("-_ .") if number else name
    if len(set(names.values())) > 1:
        return names
    folders = {cell: video_in_cell(re.sub(r"[/\\]?[^/\\]*$", "", cell[-255:], count=1)) for cell in cells}
    return folders if len(set(folders.values())) > 1 else names


def _by_video(sheet: Sheet, form: TableForm) -> list[Sheet]:
    column = _video_column(sheet, form)
    if column is None:
        return [sheet]
    names = _video_names(set(sheet.columns[column]))
    rows = defaultdict(list)
    for row, cell in enumerate(sheet.columns[column]):
        if not names[cell]:
            raise sheet.error(row, f"names no video under {sheet.reference(column)}. Every row needs one.")
        rows[names[cell]].append(row)
    return [replace(sheet.only(own), video=video) for video, own in rows.items()]


def _grids(path: Path, form: TableForm) -> list[Grid]:
    if path.suffix.lower() == ".xlsx":
        return read_workbook(path, form)
    if path.suffix.lower() == ".json":
        return read_json(path, form)
    return [read_text_table(path)]


def read_sheets(path: Path, form: TableForm, labels: Collection[str] = (), names: Collection[str] = ()) -> list[Sheet]:
    """Read a text table, workbook or JSON file, and return a sheet for each video that it holds.

    Args:
        path: The file.
        form: What the user stated about it.
        labels: The values that are expected in its cells, which tell data from a title.
        names: Column names that are expected besides the usual ones, which tell the header from a title.
    """
    stated = [value for value in dict(form).values() if isinstance(value, str)]
    known_labels, known_names = set(map(plain, labels)), set(map(plain, [*names, *stated])) - {""}
    sheets = []
    for grid in _grids(path, form):
        sheet = sheet_of(path, grid, known_labels, known_names)
        sheets += _by_video(_filtered(sheet, form), form)
    if not sheets:
        raise InputError(f"{path}: found no rows of labels.")
    return sheets
