"""Which videos train, validate and test."""

import re
from collections.abc import Sequence
from itertools import combinations

from cholec.data.names import number_in
from cholec.data.procedure import plain
from cholec.errors import InputError, suggestion
from cholec.settings import Settings, refuse_unknown

PARTS = ("train", "val", "test")


class Split(Settings):
    train: tuple[str, ...]
    val: tuple[str, ...]
    test: tuple[str, ...] = ()

    @property
    def seen(self) -> tuple[str, ...]:
        """The videos that a search may read."""
        return self.train + self.val

    def folds(self, count: int) -> list["Split"]:
        """This split, then `count - 1` in which each training video validates once. All keep the test videos."""
        if count - 1 > len(self.train):
            raise InputError(f"{count} folds need at least {count - 1} training videos; there are {len(self.train)}.")
        held = [self.val, *(self.train[i :: count - 1] for i in range(count - 1))]
        return [Split(train=tuple(v for v in self.seen if v not in val), val=val, test=self.test) for val in held]

    def for_refit(self) -> "Split":
        return Split(train=self.seen, val=(), test=self.test)


def select(written: object, videos: Sequence[str], where: str) -> tuple[str, ...]:
    """The videos that numbers, ranges and names stand for, in the dataset's order."""
    if written in (None, "none"):
        return ()
    chosen: list[str] = []
    for item in written if isinstance(written, list | tuple) else str(written).split(","):
        word = str(item).strip()
        named = [video for video in videos if video == word] or [v for v in videos if plain(v) == plain(word)]
        numbers = re.fullmatch(r"([0-9]{1,9})(?:\s*[-\u2013]\s*([0-9]{1,9}))?", word)
        if numbers and word not in videos:
            first, last = int(numbers[1]), int(numbers[2] or numbers[1])
            if first > last:
                raise InputError(f"{where}: the range {word} runs backwards.")
            for number in range(first, last + 1):
                found = [video for video in videos if number_in(video) == number]
                if len(found) != 1:
                    raise InputError(f"{where}: {len(found) or 'no'} videos have the number {number}.")
                chosen += found
        elif len(named) == 1:
            chosen += named
        else:
            raise InputError(f"{where}: no video is named '{word}'. {suggestion(word, videos)}")
    return tuple(video for video in videos if video in chosen)


def resolve_split(written: object, videos: Sequence[str]) -> Split:
    """From counts (`40/8/32`, taken in order) or from `{train, val, test}` of numbers, ranges and names."""
    if isinstance(written, str) and (counts := re.fullmatch(r"(\d+)/(\d+)/(\d+)", written.replace(" ", ""))):
        train, val, test = map(int, counts.groups())
        if train + val + test != len(videos):
            raise InputError(
                f"split: {written} needs {train + val + test} videos, and the dataset has {len(videos)}. "
                "Give another, such as --set 'split={train: 1-4, val: 5, test: 6}'."
            )
        parts = [tuple(videos[:train]), tuple(videos[train : train + val]), tuple(videos[train + val :])]
    elif isinstance(written, dict):
        refuse_unknown(written, PARTS, "split")
        parts = [select(written.get(part), videos, f"split.{part}") for part in PARTS]
    else:
        raise InputError(f"split: expected counts such as 40/8/32, or train, val and test; got {written!r:.80}.")
    named = dict(zip(PARTS, parts, strict=True))
    for one, other in combinations(PARTS, 2):
        if shared := [video for video in named[one] if video in named[other]]:
            raise InputError(f"split: {one} and {other} overlap in {', '.join(shared[:5])}.")
    if not named["train"] or not named["val"]:
        raise InputError("split: needs at least one training and one validation video.")
    return Split(**named)
