"""Videos' names, and matching other files to them by name or else by the number in the name."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cholec.data import video as video_files
from cholec.data.procedure import plain
from cholec.errors import InputError

TEXT_SUFFIXES = {".txt", ".csv", ".tsv"}
TABLE_SUFFIXES = TEXT_SUFFIXES | {".xlsx", ".json"}
_NUMBER = re.compile(r"[0-9]{1,18}")
Item = TypeVar("Item")


def is_hidden(path: Path) -> bool:
    """Return whether `path` is a hidden file or an office program's lock file."""
    return path.name.startswith((".", "~$", "__MACOSX"))


def visible(folder: Path) -> list[Path]:
    """Return the entries of `folder` that are not hidden, or none if it is not there."""
    entries = folder.iterdir() if folder.is_dir() else ()
    return sorted(entry for entry in entries if not is_hidden(entry))


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the visible files of `folder` that have one of the lower-case `suffixes`."""
    return [file for file in visible(folder) if file.suffix.lower() in suffixes]


def subfolder(folder: Path, name: str) -> Path:
    """Return `folder/name`, in whatever letter case and spacing it was given."""
    return next((entry for entry in visible(folder) if plain(entry.name) == plain(name)), folder / name)


def _without_video_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and (dot + suffix).lower() in video_files.SUFFIXES else name


def video_id(path: Path) -> str:
    """Return the video that `path` is named after: `video01-phase.txt` and `video01.mp4.json` are `video01`."""
    name = path.name if path.is_dir() else path.stem
    name = re.sub(r"[-_ .](phases?|tools?|pred(iction)?s?)$", "", name, flags=re.IGNORECASE)
    return _without_video_suffix(name)


def video_in_cell(cell: str) -> str:
    """Return the video that a table's `cell` names. It later names files, so any folders are left out."""
    name = re.split(r"[/\\]", cell.strip())[-1].lstrip(".")
    name = re.sub(r"^(\d+)\.0+$", r"\1", _without_video_suffix(name))
    return name if name.isprintable() else ""


def number_in(name: str) -> int | None:
    """Return the last number in `name`."""
    numbers = _NUMBER.findall(name)
    return int(numbers[-1]) if numbers else None


def in_natural_order(items: Mapping[str, Item]) -> dict[str, Item]:
    """Sort `items` by their names, so that `video2` comes before `video10`."""

    def padded(name: str) -> str:
        return re.sub(r"[0-9]+", lambda number: number[0].zfill(18), name)

    return {name: items[name] for name in sorted(items, key=padded)}


def by_id(paths: Iterable[Path]) -> dict[str, Path]:
    """Return `paths` by their videos' names, in natural order. Namesakes in different folders take those of these."""
    own_names = {path: video_id(path) for path in paths}
    uses = Counter(own_names.values())
    in_one_folder = len({path.parent for path in own_names}) == 1
    found: dict[str, Path] = {}
    for path, name in own_names.items():
        if uses[name] > 1 and not in_one_folder:
            name = f"{path.parent.name}_{name}" if _NUMBER.search(name) else path.parent.name
        if name in found:
            raise InputError(f"{found[name]} and {path} are both for '{name}'. Keep one.")
        found[name] = path
    return in_natural_order(found)


def _words(name: str) -> str:
    """`Video01_resnet50` is ` video 1 resnet 50 `, so that one name can be looked for within another."""
    words = re.findall(r"[0-9]{1,18}|[^\W\d_]+", name.casefold())
    return "".join(f" {int(word) if word.isdigit() else word}" for word in words) + " "


def telling_numbers(names: Collection[str]) -> dict[str, int | None]:
    """Return the last number in each of `names`, but for any that all end with, as the 50 of `case1_resnet50`."""
    numbers = {name: list(map(int, _NUMBER.findall(name))) for name in names}
    lists = list(numbers.values())
    while len(lists) > 1 and all(len(each) > 1 and each[-1] == lists[0][-1] for each in lists):
        for each in lists:
            each.pop()
    return {name: each[-1] if each else None for name, each in numbers.items()}


class _Videos:
    """A dataset's video names, in each of the spellings by which a file is matched to one."""

    def __init__(self, ids: Collection[str]) -> None:
        self._plain = {video: plain(video) for video in ids}
        self._words = {video: _words(video) for video in ids}
        self._numbers = telling_numbers(ids)
        self._letters = {_NUMBER.sub("", name) for name in self._plain.values()}

    def _within(self, name: str) -> list[str]:
        words = _words(name)
        found = [video for video, own in self._words.items() if own in words]
        longest = max((self._words[video].count(" ") for video in found), default=0)
        return [video for video in found if self._words[video].count(" ") == longest]

    def owners(self, name: str, folder: str, number: int | None) -> list[str]:
        """Return the videos that best match a file's `name`, or else its `folder`, or else its `number`."""
        if name in self._plain:
            return [name]
        spelled, words = plain(name), _words(name)
        same = [video for video, own in self._plain.items() if own == spelled]
        same = [video for video in same if self._words[video] == words] or same  # `1-11` is not `11-1`
        around = [video for video, own in self._words.items() if number is not None and words in own]
        numbered = [video for video, own in self._numbers.items() if number is not None and own == number]
        found = same or self._within(name) or around
        if len(found) > 1 and not same:
            return [video for video in found if video in numbered] or found
        if found or _NUMBER.sub("", spelled) in self._letters:  # among B001 and C002, C001 is just another video
            return found
        return self._within(folder) or numbered


def match(ids: Collection[str], items: Sequence[tuple[str, Path, Item]]) -> tuple[dict[str, Item], list[Item]]:
    """Return each video's item, and the items that belong to no video.

    `ids` are the videos' names. Each of `items` is its own name, the path that it came from, and the item.
    """
    videos, numbers = _Videos(ids), telling_numbers({name for name, _, _ in items})
    folders = Counter(path.parent for _, path, _ in items)
    matched: dict[str, Item] = {}
    sources: dict[str, Path] = {}
    strays = []
    for name, path, item in items:
        own_folder = path.parent.name if folders[path.parent] == 1 else ""
        with_folder = f"{path.parent.name}_{name}"  # as `by_id` calls namesakes
        owners = videos.owners(with_folder if with_folder in ids else name, own_folder, numbers[name])
        if len(owners) > 1:
            raise InputError(f"{path} could belong to {' or '.join(owners[:3])}. Give it its video's name.")
        if not owners:
            strays.append(item)
        elif owners[0] in matched:
            raise InputError(f"{sources[owners[0]]} and {path} both match '{owners[0]}'. Give each its video's name.")
        else:
            matched[owners[0]], sources[owners[0]] = item, path
    return matched, strays


def match_files(ids: Collection[str], paths: Iterable[Path]) -> tuple[dict[str, Path], list[Path]]:
    """Return the file among `paths` of each video in `ids`, and the files that belong to no video."""
    return match(ids, [(video_id(path), path, path) for path in paths])
