"""Choosing buffer size and threshold, such that no video is scored with a choice that it took part in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from cholec.cascade.rule import MAX_BUFFER_SIZE, count_right
from cholec.cascade.strategies import Evidence, Strategy, StrategyKind
from cholec.data.procedure import UNLABELLED
from cholec.metrics.protocols import accuracy
from cholec.settings import Fraction, Settings

MAX_SETTINGS = 100_000
PAPER_BUFFER_SIZE = 100
_PER_PHASE_CANDIDATES = 11
_PER_PHASE_ROUNDS = 2
_ROUNDING = 1e-12  # a smaller gain in accuracy is none


class Sweep(Settings):
    """The settings of the rule that a trial chooses from, as a space's `cascade` section gives them."""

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
        """The thresholds in rising order. 0, which gives the baseline, is always the first."""
        return sorted({0.0, *self.threshold})


@dataclass(frozen=True)
class Choice:
    """One strategy's settings."""

    kept: Strategy  # chosen on all the videos
    held_out: list[Strategy]  # for each video, chosen on the others


def accuracy_table(
    videos: Sequence[Evidence], kind: StrategyKind, sizes: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Return the (videos, S) accuracies of S settings of the rule.

    Args:
        videos: What the networks say about each video.
        kind: What the rule reads; any but `majority`.
        sizes: The settings' (S,) buffer sizes.
        thresholds: Their (S, K) thresholds.
    """
    rows = []
    for video in videos:
        right = count_right(*video.inputs[kind], video.truth, sizes, thresholds)
        rows.append(right / (video.truth != UNLABELLED).sum())
    return np.stack(rows)


def grid(sizes: Sequence[int], thresholds: Sequence[float], classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every pair of a buffer size and a threshold, as the (S,) and (S, K) arrays that `accuracy_table` takes.

    Args:
        sizes: The buffer sizes.
        thresholds: Rising. They vary slowest, so that ties go to the setting that overrides the baseline least.
        classes: The number of phases, which all get the same threshold.
    """
    all_sizes = np.tile(sizes, len(thresholds))
    all_thresholds = np.repeat(thresholds, len(sizes))
    return all_sizes, all_thresholds[:, None].repeat(classes, axis=1)


def _beats(accuracies: np.ndarray, baseline: np.ndarray) -> bool:
    """Return whether the mean gain is over one paired standard error. With a single video, any gain counts."""
    gains = accuracies - baseline
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else 0
    return bool(gains.mean() > standard_error + _ROUNDING)


def _select(table: np.ndarray) -> int:
    """Return the best column of (videos, S) accuracies, or column 0, the baseline, unless the best one beats it."""
    best = int(table.mean(axis=0).argmax())
    return best if _beats(table[:, best], table[:, 0]) else 0


_Chooser = Callable[[np.ndarray], Strategy]  # from the indices of the videos that it may look at


class _ScoredGrid:
    """Every video's accuracy under every pair of a buffer size and one threshold."""

    def __init__(
        self, videos: Sequence[Evidence], kind: StrategyKind, sizes: Sequence[int], thresholds: Sequence[float]
    ) -> None:
        self.kind = kind
        self.sizes, self.thresholds = grid(sizes, thresholds, classes=videos[0].logits.shape[1])
        self.table = accuracy_table(videos, kind, self.sizes, self.thresholds)

    def strategy(self, column: int) -> Strategy:
        return Strategy(kind=self.kind, buffer_size=self.sizes[column], thresholds=self.thresholds[column].tolist())

    def choose(self, seen: np.ndarray) -> Strategy:
        return self.strategy(_select(self.table[seen]))


def _per_phase_chooser(videos: Sequence[Evidence], sweep: Sweep, scored: _ScoredGrid) -> _Chooser:
    """Start from the best single threshold, and improve one phase's threshold at a time."""
    evenly_spread = np.linspace(0, len(sweep.thresholds) - 1, _PER_PHASE_CANDIDATES).round().astype(int)
    candidates = np.array(sweep.thresholds)[np.unique(evenly_spread)]

    @cache
    def accuracies(size: int, earlier_phases: tuple[float, ...], later_phases: tuple[float, ...]) -> np.ndarray:
        rows = np.array([[*earlier_phases, candidate, *later_phases] for candidate in candidates])
        return accuracy_table(videos, "calibrated", np.full(len(rows), size), rows)

    def choose(seen: np.ndarray) -> Strategy:
        table = scored.table[seen]
        column = int(table.mean(axis=0).argmax())
        size = int(scored.sizes[column])
        thresholds = scored.thresholds[column].tolist()
        best = table[:, column]
        for _ in range(_PER_PHASE_ROUNDS):
            for phase in range(len(thresholds)):
                options = accuracies(size, tuple(thresholds[:phase]), tuple(thresholds[phase + 1 :]))[seen]
                top = int(options.mean(axis=0).argmax())
                if options[:, top].mean() > best.mean() + _ROUNDING:
                    thresholds[phase] = float(candidates[top])
                    best = options[:, top]
        if not _beats(best, table[:, 0]):
            return scored.strategy(0)
        return Strategy(kind="calibrated", buffer_size=size, thresholds=thresholds)

    return choose


def _majority_chooser(videos: Sequence[Evidence], sweep: Sweep) -> _Chooser:
    no_thresholds = (0.0,) * videos[0].logits.shape[1]
    windows = sorted({1, 3, 5, *sweep.buffer_size})
    filters = [Strategy(kind="majority", buffer_size=window, thresholds=no_thresholds) for window in windows]
    table = np.empty((len(videos), len(filters)))
    for row, video in enumerate(videos):
        for column, strategy in enumerate(filters):
            phases, _ = strategy.apply(video)
            table[row, column] = accuracy(phases, video.truth)
    return lambda seen: filters[_select(table[seen])]


def _choice(choose: _Chooser, video_count: int) -> Choice:
    everyone = np.arange(video_count)
    kept = choose(everyone)
    if video_count == 1:  # there are no others to choose on
        return Choice(kept, [kept])
    return Choice(kept, [choose(np.delete(everyone, video)) for video in everyone])


def choose_strategies(videos: Sequence[Evidence], sweep: Sweep) -> dict[str, Choice]:
    """Choose every strategy's settings from `sweep`, on `videos`. The one named `cascade` is what a model keeps."""
    classes = videos[0].logits.shape[1]
    baseline = Strategy(kind="calibrated", buffer_size=1, thresholds=(0.0,) * classes)
    transition_based = Strategy(kind="calibrated", buffer_size=PAPER_BUFFER_SIZE, thresholds=(1.0,) * classes)
    cascade = _ScoredGrid(videos, "calibrated", sweep.buffer_size, sweep.thresholds)
    confidence_based = _ScoredGrid(videos, "calibrated", [1], sweep.thresholds)
    per_phase = _per_phase_chooser(videos, sweep, cascade)
    choosers: dict[str, _Chooser] = {
        "baseline": lambda seen: baseline,
        "transition": lambda seen: transition_based,
        "confidence_uncalibrated": lambda seen: confidence_based.choose(seen).model_copy(update={"kind": "raw"}),
        "confidence": confidence_based.choose,
        "cascade": per_phase if sweep.per_phase else cascade.choose,
        "cascade_one_threshold": cascade.choose,
        "cascade_per_phase": per_phase,
        "control_raw_confidence": _ScoredGrid(videos, "raw", [1], sweep.thresholds).choose,
        "control_own_logits": _ScoredGrid(videos, "own_logits", sweep.buffer_size, sweep.thresholds).choose,
        "control_majority": _majority_chooser(videos, sweep),
    }
    return {name: _choice(choose, len(videos)) for name, choose in choosers.items()}
