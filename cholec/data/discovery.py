"""Finding the files of each part of a dataset, and naming those that were not read."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from cholec.data import frame_folder, video
from cholec.data.forms import Form
from cholec.data.names import TABLE_SUFFIXES, TEXT_SUFFIXES, is_hidden, number_in, subfolder, video_id, visible
from cholec.data.tables.grid import WHAT_TO_EXPORT
from cholec.errors import InputError

_PAPERWORK = re.compile(r"(readme|licen[cs]e|copying|thumbs\.db|desktop\.ini|dataset\.ya?ml).*", re.IGNORECASE)
_NOT_DATA = re.compile(r".*(timestamps?\.txt|\.(md|pdf|docx?|html?|log|bak|py|sh|ya?ml|zip|gz|tar)|~)", re.IGNORECASE)
_ANNOTATION_TOOLS = {".xml": "CVAT's or Anvil's", ".anvil": "Anvil's", ".eaf": "ELAN's", ".boris": "BORIS's"}


@dataclass
class Found:
    """What lies where one part of a dataset is looked for."""

    files: list[Path] = field(default_factory=list)
    frame_folders: list[Path] = field(default_factory=list)
    foreign: list[Path] = field(default_factory=list)  # files that look like data, in a format that is not read


def _places(folder: Path, form: Form, usual: Sequence[str]) -> Iterator[Path]:
    if form.files is None:
        yield from (subfolder(folder, name) for name in usual)
        return
    for pattern in [form.files] if isinstance(form.files, str) else form.files:
        anchor = Path(pattern).anchor
        if pattern == ".":
            yield folder
            continue
        try:
            matches = sorted(Path(anchor or folder).glob(pattern.removeprefix(anchor)))
        except ValueError as error:
            raise InputError(f"{form.key}.files: '{pattern}' is not a pattern of paths ({error}).") from None
        yield from (path for path in matches if not is_hidden(path))


def _collect(paths: Iterable[Path], suffixes: Collection[str], found: Found, entered: set[Path]) -> None:
    """Sort `paths` into `found`, and go on into those that are folders."""
    for path in paths:
        if path.is_dir():
            if path.resolve() not in entered:  # links may lead in a circle
                _enter(path, suffixes, found, entered | {path.resolve()})
        elif _PAPERWORK.fullmatch(path.name) or not (path.exists() or path.is_symlink()):
            continue
        elif path.suffix.lower() in suffixes:
            found.files.append(path)
        elif not _NOT_DATA.fullmatch(path.name):
            found.foreign.append(path)


def _enter(folder: Path, suffixes: Collection[str], found: Found, entered: set[Path]) -> None:
    entries = visible(folder)
    kinds = [entry.suffix.lower() for entry in entries if not _PAPERWORK.fullmatch(entry.name)]
    holds_its_own = any(kind in suffixes for kind in kinds)
    if suffixes is video.SUFFIXES and not holds_its_own and sum(kind in frame_folder.SUFFIXES for kind in kinds) > 1:
        found.frame_folders.append(folder)
        return
    if holds_its_own and suffixes is TABLE_SUFFIXES:  # folders beside tables tend to hold older versions of them
        entries = [entry for entry in entries if not entry.is_dir()]
    _collect(entries, suffixes, found, entered)


def find(folder: Path, form: Form, usual: Sequence[str], suffixes: Collection[str]) -> Found:
    """Look for one part of a dataset, in subfolders too.

    Args:
        folder: The dataset's folder.
        form: The part's description, whose `files` say where to look.
        usual: The subfolders to look in if it does not say.
        suffixes: The formats that this part is read from.
    """
    found = Found()
    _collect(_places(folder, form, usual), suffixes, found, set())
    found.files = list(dict.fromkeys(found.files))
    found.frame_folders = list(dict.fromkeys(found.frame_folders))
    return found


def refusal_of_table(path: Path) -> str:
    """Return why the annotations at `path` are not read, and what to give instead."""
    suffix = path.suffix.lower()
    if suffix in _ANNOTATION_TOOLS:
        return f"{path}: {_ANNOTATION_TOOLS[suffix]} own format is not read. {WHAT_TO_EXPORT}"
    return f"{path}: this format is not read. Save it as one of {', '.join(sorted(TABLE_SUFFIXES))}."


def _accompanies(file: Path, tables: Collection[Path]) -> bool:
    name, names = video_id(file), list(map(video_id, tables))
    if number_in(name) is None and names and None not in map(number_in, names):
        return True
    return any(name == other or re.match(rf"{re.escape(other)}[-_ .]\D", name) for other in names)


def find_tables(folder: Path, form: Form, usual: Sequence[str]) -> Found:
    """Look for annotation files, with arguments as `find` takes them.

    Beside text tables, a file in another format is left out if it is named after one of them, as its original would
    be, or if it has no number in its name while they all do, as a file of notes would.
    """
    found = find(folder, form, usual, TABLE_SUFFIXES)
    texts = {file for file in found.files if file.suffix.lower() in TEXT_SUFFIXES}
    files = [file for file in found.files if file in texts or not _accompanies(file, texts)]
    foreign = [file for file in found.foreign if file.suffix.lower() not in frame_folder.SUFFIXES]
    return Found(files, foreign=[file for file in foreign if not _accompanies(file, files)])


def unread(folder: Path, used: Iterable[Path]) -> list[str]:
    """Return the files and whole folders within `folder` that are not among those `used`, but for its paperwork."""
    used = set(used)
    entered = {folder}
    for path in used:
        if path.is_relative_to(folder) and ".." not in path.relative_to(folder).parts:
            entered.update(folder / parent for parent in path.relative_to(folder).parents)
    left = []
    for entry in sorted(chain.from_iterable(map(visible, entered))):
        if entry not in used and entry not in entered and not _PAPERWORK.fullmatch(entry.name):
            left.append(f"{entry.relative_to(folder)}{'/' if entry.is_dir() else ''}")
    return left
