"""Choosing buffer size and threshold, such that no video is scored with a choice that it took part in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from cholec.cascade.rule import MAX_BUFFER_SIZE, count_right
from cholec.cascade.strategies import Evidence, Kind, Strategy
from cholec.data.procedure import UNLABELLED
from cholec.metrics.protocols import accuracy
from cholec.settings import Fraction, Settings

MAX_SETTINGS = 100_000
PAPER_BUFFER_SIZE = 100
_PER_PHASE_CANDIDATES = 11
_PER_PHASE_ROUNDS = 2


class Sweep(Settings):
    buffer_size: tuple[Annotated[int, Field(ge=1, le=MAX_BUFFER_SIZE)], ...] = Field(
        (1, 10, 30, 100, 200), min_length=1
    )
    threshold: tuple[Fraction, ...] = Field(tuple(step / 50 for step in range(51)), min_length=1)
    per_phase: bool = Field(False, description="Keep one threshold for each baseline phase.")

    @field_validator("buffer_size", "threshold", mode="before")
    @classmethod
    def _one_or_many(cls, values: Any) -> Any:
        return values if isinstance(values, list | tuple) else (values,)

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if len(self.buffer_size) * len(self.threshold) > MAX_SETTINGS:
            raise ValueError(f"the sweep is past the limit of {MAX_SETTINGS:,} settings.")
        return self

    @property
    def thresholds(self) -> list[float]:
        """With 0, the baseline, first."""
        return sorted({0.0, *self.threshold})


@dataclass(frozen=True)
class Choice:
    kept: Strategy  # chosen on all the videos
    held_out: list[Strategy]  # for each video, chosen on the others


def accuracy_table(videos: Sequence[Evidence], kind: Kind, sizes: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """(videos, S) accuracies, for (S,) buffer sizes and (S, K) thresholds."""
    return np.stack(
        [count_right(*v.inputs[kind], v.truth, sizes, thresholds) / (v.truth != UNLABELLED).sum() for v in videos]
    )


def grid(sizes: Sequence[int], thresholds: Sequence[float], classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Every pair, thresholds varying slowest, so that ties go to the setting that overrides the baseline least."""
    return np.tile(sizes, len(thresholds)), np.repeat(thresholds, len(sizes))[:, None].repeat(classes, axis=1)


def _beats(accuracies: np.ndarray, baseline: np.ndarray) -> bool:
    """By more than one paired standard error; a single video has none, so there any gain counts."""
    gains = accuracies - baseline
    return bool(gains.mean() > (gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else 0) + 1e-12)


def _select(table: np.ndarray) -> int:
    """The best column, or column 0 (the baseline) unless the best one beats it."""
    best = int(table.mean(axis=0).argmax())
    return best if _beats(table[:, best], table[:, 0]) else 0


_Chooser = Callable[[np.ndarray], Strategy]  # from the indices of the videos that it may look at


def _single(
    videos: Sequence[Evidence], kind: Kind, sizes: np.ndarray, thresholds: np.ndarray
) -> tuple[_Chooser, np.ndarray]:
    table = accuracy_table(videos, kind, sizes, thresholds)

    def choose(seen: np.ndarray) -> Strategy:
        column = _select(table[seen])
        return Strategy(kind=kind, buffer_size=sizes[column], thresholds=thresholds[column].tolist())

    return choose, table


def _per_phase(
    videos: Sequence[Evidence], sweep: Sweep, sizes: np.ndarray, thresholds: np.ndarray, table: np.ndarray
) -> _Chooser:
    """Coordinate ascent from the best single threshold."""
    spread = np.unique(np.linspace(0, len(sweep.thresholds) - 1, _PER_PHASE_CANDIDATES).round().astype(int))
    candidates = np.array(sweep.thresholds)[spread]

    @cache
    def along(size: int, before: tuple[float, ...], after: tuple[float, ...]) -> np.ndarray:
        rows = np.array([[*before, candidate, *after] for candidate in candidates])
        return accuracy_table(videos, "calibrated", np.full(len(rows), size), rows)

    def choose(seen: np.ndarray) -> Strategy:
        column = int(table[seen].mean(axis=0).argmax())
        size, current, best = int(sizes[column]), thresholds[column].tolist(), table[seen, column]
        for phase in list(range(len(current))) * _PER_PHASE_ROUNDS:
            options = along(size, tuple(current[:phase]), tuple(current[phase + 1 :]))[seen]
            top = int(options.mean(axis=0).argmax())
            if options[:, top].mean() > best.mean() + 1e-12:
                current[phase], best = float(candidates[top]), options[:, top]
        if not _beats(best, table[seen, 0]):
            size, current = int(sizes[0]), thresholds[0].tolist()
        return Strategy(kind="calibrated", buffer_size=size, thresholds=current)

    return choose


def choose_strategies(videos: Sequence[Evidence], sweep: Sweep) -> dict[str, Choice]:
    """Every strategy's settings. `cascade` is the one that a model keeps."""
    classes = videos[0].logits.shape[1]

    def fixed(kind: Kind, size: int, threshold: float = 0.0) -> Strategy:
        return Strategy(kind=kind, buffer_size=size, thresholds=(threshold,) * classes)

    single = partial(_single, videos)
    joint, last_only = grid(sweep.buffer_size, sweep.thresholds, classes), grid([1], sweep.thresholds, classes)
    one_threshold, table = single("calibrated", *joint)
    per_phase = _per_phase(videos, sweep, *joint, table)
    by_confidence = single("calibrated", *last_only)[0]
    filters = [fixed("majority", size) for size in sorted({1, 3, 5, *sweep.buffer_size})]
    filtered = np.array([[accuracy(each.apply(video)[0], video.truth) for each in filters] for video in videos])
    choosers: dict[str, _Chooser] = {
        "baseline": lambda seen: fixed("calibrated", 1),
        "transition": lambda seen: fixed("calibrated", PAPER_BUFFER_SIZE, 1.0),
        "confidence_uncalibrated": lambda seen: by_confidence(seen).model_copy(update={"kind": "raw"}),
        "confidence": by_confidence,
        "cascade": per_phase if sweep.per_phase else one_threshold,
        "cascade_one_threshold": one_threshold,
        "cascade_per_phase": per_phase,
        "control_raw_confidence": single("raw", *last_only)[0],
        "control_own_logits": single("own_logits", *joint)[0],
        "control_majority": lambda seen: filters[_select(filtered[seen])],
    }
    everyone = np.arange(len(videos))
    others = [np.delete(everyone, video) if len(videos) > 1 else everyone for video in everyone]
    return {name: Choice(choose(everyone), [choose(seen) for seen in others]) for name, choose in choosers.items()}
