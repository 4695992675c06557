"""Finding users' files, and matching them to videos by name or else by the number in the name."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from cholec.data.procedure import plain
from cholec.errors import InputError

TABLE_SUFFIXES = {".txt", ".csv", ".tsv"}


def visible(folder: Path) -> list[Path]:
    """A folder's entries without hidden ones and office lock files; none if it is not there."""
    entries = folder.iterdir() if folder.is_dir() else ()
    return sorted(entry for entry in entries if not entry.name.startswith((".", "~$", "__MACOSX")))


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [file for file in visible(folder) if file.suffix.lower() in suffixes]


def subfolder(folder: Path, name: str) -> Path:
    """`folder/name`, in whatever letter case and spacing it was given."""
    return next((entry for entry in visible(folder) if plain(entry.name) == plain(name)), folder / name)


def video_id(path: Path) -> str:
    """`video01-phase.txt` is `video01`."""
    name = path.name if path.is_dir() else path.stem
    return re.sub(r"[-_ .](phases?|tools?|pred(iction)?s?)$", "", name, flags=re.IGNORECASE)


def number_in(name: str) -> int | None:
    """The last number in a name."""
    numbers = re.findall(r"[0-9]{1,18}", name)
    return int(numbers[-1]) if numbers else None


def by_id(paths: Iterable[Path]) -> dict[str, Path]:
    """In natural order, so that `video2` comes before `video10`."""
    found: dict[str, Path] = {}
    for path in paths:
        if (other := found.setdefault(video_id(path), path)) != path:
            raise InputError(f"{other} and {path} are both for '{video_id(path)}'. Keep one.")
    return dict(sorted(found.items(), key=lambda item: re.sub(r"[0-9]+", lambda n: n[0].zfill(18), item[0])))


def match(ids: Collection[str], paths: Iterable[Path]) -> tuple[dict[str, Path], list[Path]]:
    """Each video's file, and the files that belong to no video."""
    matched: dict[str, Path] = {}
    strays = []
    names, numbers = {video: plain(video) for video in ids}, {video: number_in(video) for video in ids}
    for name, path in by_id(paths).items():
        spelled, number = plain(name), number_in(name)
        owners = (
            [video for video in ids if video == name]
            or [video for video in ids if names[video] == spelled]
            or [video for video in ids if number is not None and numbers[video] == number]
        )
        if len(owners) > 1:
            raise InputError(f"{path} could belong to {' or '.join(owners[:3])}. Give it its video's name.")
        if not owners:
            strays.append(path)
        elif (other := matched.setdefault(owners[0], path)) != path:
            raise InputError(f"{other} and {path} both match '{owners[0]}'. Give each its video's name.")
    return matched, strays
