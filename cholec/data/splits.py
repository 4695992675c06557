"""Which videos train, validate and test."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from pydantic import Field

from cholec.data.names import number_in
from cholec.data.procedure import plain
from cholec.errors import InputError, suggestion
from cholec.settings import Settings, refuse_unknown

PARTS = ("train", "val", "test")
Groups = Mapping[str, Sequence[str]]  # the videos of each surgeon, patient or hospital
_NUMBER_OR_RANGE = re.compile(r"([0-9]{1,9})(?:\s*[-\u2013]\s*([0-9]{1,9}))?")


class Split(Settings):
    """The videos of each part. Each entry of `groups` lists videos that no fold may separate."""

    train: tuple[str, ...]
    val: tuple[str, ...]
    test: tuple[str, ...] = ()
    groups: tuple[tuple[str, ...], ...] = Field((), exclude_if=lambda groups: not groups)

    @property
    def seen(self) -> tuple[str, ...]:
        """The videos that a search may read."""
        return self.train + self.val

    def _training_groups(self) -> list[list[str]]:
        """The training videos by group, largest first. A video without a group is a group of its own."""
        group_of = {video: group for group in self.groups for video in group}
        members: dict[tuple[str, ...], list[str]] = {}
        for video in self.train:
            members.setdefault(group_of.get(video, (video,)), []).append(video)
        return sorted(members.values(), key=len, reverse=True)

    def dealt(self, count: int) -> list[tuple[str, ...]]:
        """Deal the training videos into `count` parts of about one size, keeping each group whole.

        Without groups, part i is `train[i::count]`. More parts than there are groups or videos are refused.
        """
        groups = self._training_groups()
        if count > len(groups):
            kind = "groups of training videos" if self.groups else "training videos"
            raise InputError(f"Dealing {count} parts needs at least {count} {kind}; there are {len(groups)}.")
        parts: list[set[str]] = [set() for _ in range(count)]
        for group in groups:
            min(parts, key=len).update(group)
        return [tuple(video for video in self.train if video in part) for part in parts]

    def folds(self, count: int) -> list["Split"]:
        """Return `count` folds for cross-validation. The first is this split, and all keep its test videos.

        With three or more, each training video validates in one of the others. With two, that would leave only the
        validation videos to train on, so the second fold exchanges them for about as many training videos.
        """
        if count == 1:
            return [self]
        available = len(self._training_groups())
        if count - 1 > available or (available == 1 and len(self.val) < len(self.train)):
            kind = "groups of training videos" if self.groups else "training videos"
            raise InputError(f"{count} folds need at least {max(2, count - 1)} {kind}; there are {available}.")
        if count == 2:
            parts = self.dealt(min(math.ceil(len(self.train) / len(self.val)), available))
            held_out = [min(parts, key=lambda part: abs(len(part) - len(self.val)))]
        else:
            held_out = self.dealt(count - 1)
        return [self, *map(self._validating_on, held_out)]

    def _validating_on(self, val: tuple[str, ...]) -> "Split":
        train = tuple(video for video in self.seen if video not in val)
        return Split(train=train, val=val, test=self.test, groups=self.groups)

    def for_refit(self) -> "Split":
        """Return the split that trains on the training and validation videos together."""
        return self._validating_on(())


def _named(word: str, names: Collection[str]) -> list[str]:
    return [word] if word in names else [name for name in names if plain(name) == plain(word)]


def _numbered(first: int, last: int, videos: Sequence[str], where: str) -> list[str]:
    """The videos with the numbers `first` to `last`. Numbers may be missing within the range, but not its ends."""
    if first > last:
        raise InputError(f"{where}: the range {first}-{last} runs backwards.")
    found: dict[int, str] = {}
    for video in videos:
        number = number_in(video)
        if number is None or not first <= number <= last:
            continue
        if number in found:
            raise InputError(f"{where}: {found[number]} and {video} both have the number {number}. Use their names.")
        found[number] = video
    for end in (first, last):
        if end not in found:
            raise InputError(f"{where}: no videos have the number {end}.")
    return list(found.values())


def _meant_by(word: str, videos: Sequence[str], groups: Groups, where: str) -> Sequence[str]:
    numbers = _NUMBER_OR_RANGE.fullmatch(word)
    named_videos = _named(word, videos)
    named_groups = _named(word, groups)
    if len(named_groups) == 1:
        members = groups[named_groups[0]]
        namesakes = named_videos or [video for video in videos if str(number_in(video)) == word]
        if namesakes and list(members) != namesakes:
            raise InputError(f"{where}: '{word}' is both a group and the video {namesakes[0]}. Rename the group.")
        return members
    if numbers and word not in videos:
        return _numbered(int(numbers[1]), int(numbers[2] or numbers[1]), videos, where)
    if len(named_videos) != 1:
        kind = "video or group" if groups else "video"
        raise InputError(f"{where}: no {kind} is named '{word}'. {suggestion(word, [*groups, *videos])}")
    return named_videos


def select(written: object, videos: Sequence[str], where: str, groups: Groups | None = None) -> tuple[str, ...]:
    """Return the videos that the user means, in the dataset's order.

    Args:
        written: Numbers, ranges, and names of videos or groups, as a list or with commas between them; or `none`.
        videos: All the dataset's videos.
        where: The setting's name, for error messages.
        groups: The dataset's groups, if it has any.
    """
    if written in (None, "none"):
        return ()
    items = written if isinstance(written, list | tuple) else str(written).split(",")
    chosen: set[str] = set()
    for item in items:
        chosen.update(_meant_by(str(item).strip(), videos, groups or {}, where))
    return tuple(video for video in videos if video in chosen)


def _parts(written: object, videos: Sequence[str], groups: Groups) -> dict[str, tuple[str, ...]]:
    if isinstance(written, dict):
        refuse_unknown(written, PARTS, "split")
        return {part: select(written.get(part), videos, f"split.{part}", groups) for part in PARTS}
    counts = re.fullmatch(r"(\d+)/(\d+)/(\d+)", str(written).replace(" ", ""))
    if not counts:
        raise InputError(f"split: expected counts such as 40/8/32, or train, val and test; got {written!r:.80}.")
    train, val, test = map(int, counts.groups())
    if train + val + test != len(videos):
        raise InputError(
            f"split: {written} needs {train + val + test} videos, and the dataset has {len(videos)}. "
            "Give another, such as --set 'split={train: 1-4, val: 5, test: 6}'."
        )
    ordered = tuple(videos)
    return {"train": ordered[:train], "val": ordered[train : train + val], "test": ordered[train + val :]}


def resolve_split(written: object, videos: Sequence[str], groups: Groups | None = None) -> Split:
    """Turn a split as the user wrote it into its videos. Parts that share a video or a group are refused.

    Args:
        written: Counts such as `40/8/32`, taken in order, or `{train, val, test}` in the form that `select` reads.
        videos: All the dataset's videos.
        groups: The dataset's groups, if it has any.
    """
    groups = groups or {}
    parts = _parts(written, videos, groups)
    for one, other in combinations(PARTS, 2):
        shared = [video for video in parts[one] if video in parts[other]]
        if shared:
            raise InputError(f"split: {one} and {other} overlap in {', '.join(shared[:5])}.")
        for name, members in groups.items():
            if set(members) & set(parts[one]) and set(members) & set(parts[other]):
                raise InputError(
                    f"split: the group '{name}' has videos in both {one} and {other}. Give each part whole groups, "
                    f"by their names ({', '.join(list(groups)[:20])}). To let groups span parts, "
                    "write `groups: none` in dataset.yaml and prepare it again."
                )
    if not parts["train"] or not parts["val"]:
        raise InputError("split: needs at least one training and one validation video.")
    return Split(**parts, groups=tuple(map(tuple, groups.values())))
