"""Settling what the numbers of one video's sources count, by comparing their lengths. Where that fails, we ask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from cholec.data.forms import SECONDS_IN, Question, TimedForm, Unit
from cholec.data.procedure import CHOLEC80_FPS, USUAL_RATES
from cholec.data.tables.times import LONG_SURGERY, Counting
from cholec.data.track import Track
from cholec.data.video import MAX_SECONDS
from cholec.errors import InputError

SLACK = 1.5  # seconds by which two sources of one video may differ, besides their own steps
_SHORTEST_VIDEO = 5  # seconds. Within the slack, any small number of milliseconds would fit any other.
_FEW_MINUTES = 300 * CHOLEC80_FPS  # frames
_OTHER_CAMERAS = {24, 29, 30, 59, 60}  # steps between entries a second apart, at other rates than Cholec80's
_OTHER_RATES = {10, 12, 15, 20, 50}  # the same, where that could also be some of Cholec80's frames
Units = tuple[Unit, ...]  # one for each span


@dataclass(frozen=True)
class Length:
    """A video's length in seconds, and what it is known from."""

    seconds: float
    source: str


@dataclass(frozen=True)
class Span:
    """How far the numbers of one source reach."""

    source: str
    form: TimedForm
    counting: Counting
    extent: float
    step: float
    may_end_early: bool
    open_ended: bool  # its last row runs on to the end of the video
    fps: float  # the rate that it counts in, if it counts frames
    rate_from: Literal["user", "data", "default"]
    rate_settings: tuple[str, ...]  # the settings that change `fps`, each up to its value; its own comes first

    @classmethod
    def of(cls, track: Track, stated: float | None, shown: float | None, rate_settings: tuple[str, ...]) -> "Span":
        """Describe a track whose unit is not yet settled.

        Args:
            track: The track.
            stated: The rate of frame numbers that the user gave, if any.
            shown: The rate that its video or a file shows, if any.
            rate_settings: The settings that would change its rate.
        """
        provenance = track.provenance
        return cls(
            source=str(provenance),
            form=provenance.form,
            counting=provenance.counting,
            extent=track.extent,
            step=track.step,
            may_end_early=provenance.form.partial or not track.step,
            open_ended=track.open_ended,
            fps=stated or shown or CHOLEC80_FPS,
            rate_from="user" if stated else "data" if shown else "default",
            rate_settings=rate_settings,
        )

    @property
    def rate_is_known(self) -> bool:
        """Whether `fps` is more than the default."""
        return self.rate_from != "default"

    def scale(self, unit: Unit) -> float:
        """Return the seconds that one of its numbers stands for, if they count `unit`."""
        return SECONDS_IN.get(unit, 1 / self.fps)

    def seconds(self, unit: Unit) -> float:
        """Return its length, if its numbers count `unit`."""
        return self.extent * self.scale(unit)

    def possible_units(self) -> list[Unit]:
        """Return the units that it could count, likeliest first."""
        likeliest, *others = self.counting.units
        return [
            likeliest,
            *(unit for unit in others if unit != "milliseconds" or self.seconds(unit) >= _SHORTEST_VIDEO),
        ]


@dataclass(frozen=True)
class Fit:
    """One reading of a video's sources, and how their lengths compare under it."""

    spans: Sequence[Span]
    units: Units
    length: Length
    shortfalls: list[float]  # seconds by which each span ends before the video; 0 within the slack, negative past it
    is_measured: bool  # the length comes from elsewhere than these spans

    @classmethod
    def under(cls, spans: Sequence[Span], units: Units, known: Length | None) -> "Fit":
        """Compare `spans`, counted in `units`, with the `known` length or else with the longest of them."""
        pairs = list(zip(spans, units, strict=True))
        length, slack = known, SLACK
        if length is None:
            longest, unit = max(pairs, key=lambda pair: pair[0].seconds(pair[1]))
            length, slack = Length(longest.seconds(unit), longest.source), SLACK + longest.step * longest.scale(unit)
        shortfalls = []
        for span, unit in pairs:
            shortfall = length.seconds - span.seconds(unit)
            shortfalls.append(0.0 if abs(shortfall) <= slack + span.step * span.scale(unit) else shortfall)
        return cls(spans, units, length, shortfalls, known is not None)

    @property
    def is_exact(self) -> bool:
        """Whether every span ends with the video."""
        return not any(self.shortfalls)

    @property
    def is_possible(self) -> bool:
        """Whether every span ends with the video, or before it where it may."""
        pairs = zip(self.spans, self.shortfalls, strict=True)
        return all(shortfall == 0 or (shortfall > 0 and span.may_end_early) for span, shortfall in pairs)

    @property
    def lengths(self) -> tuple[float, ...]:
        """Each span's length in seconds."""
        return tuple(span.seconds(unit) for span, unit in zip(self.spans, self.units, strict=True))


def _duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 600 else f"{seconds:.3g} s"


def _fits(spans: Sequence[Span], known: Length | None) -> list[Fit]:
    """Every reading, likeliest first."""
    return [Fit.under(spans, units, known) for units in product(*(span.possible_units() for span in spans))]


def _rates_that_fit(spans: Sequence[Span], known: Length | None, tolerance: float = np.inf) -> dict[str, str]:
    """The settings of a usual frame rate under which all sources end together, within `tolerance` seconds."""
    choices = {}
    for setting in dict.fromkeys(span.rate_settings[0] for span in spans):
        misfits: dict[float, float] = {}
        for rate in USUAL_RATES:
            changed = [replace(span, fps=rate) if setting in span.rate_settings else span for span in spans]
            for fit in _fits(changed, known) if changed != list(spans) else ():
                counted = [span for span, unit in zip(changed, fit.units, strict=True) if unit == "frames"]
                if fit.is_exact and any(span.rate_settings[0] == setting for span in counted):
                    misfits.setdefault(rate, round(float(np.ptp([fit.length.seconds, *fit.lengths])), 1))
        if misfits and min(misfits.values()) <= tolerance:
            rate = min(misfits, key=misfits.__getitem__)
            choices[f"{setting}{rate:g}"] = f"it is complete, and its frames count {rate:g} a second"
    return choices


def _unit_choices(span: Span, longest: float) -> dict[str, str]:
    """The settings for each unit in which `span` would last no more than `longest` seconds."""
    choices = {}
    for unit in dict.fromkeys([*span.counting.units, *(() if span.counting.named == "frames" else ["minutes"])]):
        if span.seconds(unit) > longest:
            continue
        if unit == "frames" and not span.rate_is_known and span.counting.units[0] == unit:
            rate = span.step if span.step in _OTHER_CAMERAS | _OTHER_RATES else span.fps
            meaning = f"frames at that rate, or give their own: it lasts {_duration(span.extent / rate)}"
            choices[f"{span.rate_settings[0]}{rate:g}"] = meaning
        else:
            choices[span.form.line(unit=unit)] = f"it lasts {_duration(span.seconds(unit))}"
    return choices


def _mismatch(spans: Sequence[Span], known: Length | None) -> Question:
    """The refusal of sources that no reading reconciles, with each setting that would."""
    fit = _fits(spans, known)[0]
    index = next(i for i, short in enumerate(fit.shortfalls) if short < 0 or (short and not spans[i].may_end_early))
    span, choices = spans[index], _rates_that_fit(spans, known)
    for each in spans:
        choices |= each.counting.rereadings
    if span.counting.named is None and abs(span.seconds("minutes") - fit.length.seconds) <= 60:
        choices[span.form.line(unit="minutes")] = "its numbers are minutes"
    if fit.shortfalls[index] > 0 and not span.form.predicted:
        choices[span.form.line(partial=True)] = "it covers only part of the video, and the rest is unlabelled"
    problem = (
        f"{span.source}: lasts {fit.lengths[index]:.0f} s, but {fit.length.source} lasts {fit.length.seconds:.0f} s. "
        "Either one holds only part of the video, or their numbers count at another rate."
    )
    return span.form.ask(problem, choices)


def _check_early_end(fit: Fit, known: Length | None) -> None:
    """Labels that end early look like complete ones at a wrong frame rate, so that has to be ruled out."""
    pairs = list(zip(fit.spans, fit.units, strict=True))
    early, unit = next(pair for pair, shortfall in zip(pairs, fit.shortfalls, strict=True) if shortfall)
    counted = [span for span, unit in pairs if unit == "frames"]
    guessed = [span for span in counted if not span.rate_is_known and span.step != CHOLEC80_FPS]
    problem = (
        f"{early.source}: ends at {early.seconds(unit):.0f} s, and {fit.length.source} at {fit.length.seconds:.0f} s."
    )
    other_rates = {}
    if not early.open_ended:
        other_rates = _rates_that_fit(fit.spans, known, tolerance=max(0.1, fit.length.seconds / 100))
    if guessed and len(counted) < len(pairs):
        own_rate = {f"{guessed[0].rate_settings[0]}{guessed[0].fps:g}": "it ends early; or give the frames' own rate"}
        raise early.form.ask(problem, other_rates | own_rate)
    partial = {early.form.line(partial=True): "the rest is unlabelled"}
    if early.form.partial or early.open_ended:
        return
    if other_rates and early.rate_from != "user":
        raise early.form.ask(problem, other_rates | partial)
    if known is None and 2 * early.seconds(unit) < fit.length.seconds:
        raise early.form.ask(f"{problem} If the longer one counts frames at another rate, give that rate.", partial)


def _with_early_ends(spans: Sequence[Span], fits: list[Fit], known: Length | None) -> Fit:
    """The reading in which all sources cover at least half of the video, or else the only one that is possible."""
    possible = [fit for fit in fits if fit.is_possible]
    if not possible:
        raise _mismatch(spans, known)
    covering = [fit for fit in possible if 2 * min(fit.lengths) >= fit.length.seconds]
    fit = (covering or possible)[0]
    for index, span in enumerate(spans):
        has_readings = len({other.lengths[index] for other in possible}) > 1
        unit_is_a_guess = len(span.counting.units) > 1 and span.counting.named != "frames" and fit.shortfalls[index]
        could_be_hours = abs(60 * fit.lengths[index] - fit.length.seconds) <= 60 and not span.form.partial
        if not covering and could_be_hours and span.counting.rereadings:
            choices = span.counting.rereadings | {span.form.line(partial=True): "the rest is unlabelled"}
            raise span.form.ask(f"{span.source}: covers a sixtieth of {fit.length.source}.", choices)
        if not covering and (has_readings or unit_is_a_guess):
            problem = f"{span.source}: its numbers have no unit in which they end with {fit.length.source}."
            raise span.form.ask(problem, _unit_choices(span, fit.length.seconds + 60 if known else MAX_SECONDS))
    _check_early_end(fit, known)
    return fit


def settle(spans: Sequence[Span], known: Length | None) -> Fit:
    """Return the likeliest reading under which `spans` fit each other, and the `known` length if there is one.

    Sources that all count alike fit in any unit, so pass the result to `open_question`.
    """
    fits = _fits(spans, known)
    exact = [fit for fit in fits if fit.is_exact]
    return exact[0] if exact else _with_early_ends(spans, fits, known)


def _looks_like_cholec80(spans: Sequence[Span], typical_extent: float) -> bool:
    """Whether the numbers step by a second at 25 frames, or are too many to be anything but frames."""
    steps = {span.step for span in spans if span.counting.named == "frames"}
    if steps & _OTHER_CAMERAS:
        return False
    if any(span.step == CHOLEC80_FPS for span in spans):
        return True
    if spans[0].step in _OTHER_RATES:
        return False
    if max(steps, default=0) >= 10:
        return True
    if max(span.extent for span in spans) < _FEW_MINUTES:
        return False
    if any(span.counting.named == "frames" and not span.step for span in spans):  # segments, which name their unit
        return True
    return any(0 < span.step < 10 for span in spans) and typical_extent >= LONG_SURGERY


def open_question(fit: Fit, typical_extent: float) -> Question | None:
    """Return the question to ask if nothing but a guess supports the units of `fit`.

    `typical_extent` is the median of the last numbers in the dataset's files, which one long video does not sway.
    """
    spans, first = fit.spans, fit.spans[0]
    if fit.is_measured or len(set(fit.units)) > 1 or any(len(span.counting.units) == 1 for span in spans):
        return None
    if fit.units[0] == "frames" and any(span.rate_is_known for span in spans):
        is_named = any(span.counting.named == "frames" or 0 < span.step <= span.fps for span in spans)
        is_plausible = first.fps == 1 or _SHORTEST_VIDEO <= fit.length.seconds <= LONG_SURGERY
        is_stated = any(span.rate_from == "user" for span in spans)  # a file may note its rate and count seconds
        settled = is_named or (is_stated and is_plausible)
    elif fit.units[0] == "frames":
        settled = _looks_like_cholec80(spans, typical_extent)
    elif any(span.counting.named == fit.units[0] for span in spans):  # headed `Time`
        settled = 1 <= fit.length.seconds <= LONG_SURGERY or 0 < first.step <= 10
    else:
        settled = first.rate_is_known and first.fps == 1
    if settled:
        return None
    others = "" if first.counting.named == "frames" else ", or another unit"
    problem = f"{first.source}: its numbers could be frames or seconds{others}."
    return first.form.ask(problem, _unit_choices(first, MAX_SECONDS))


def check_length(length: Length) -> None:
    """Refuse a video whose `length` is past the limit."""
    if length.seconds > MAX_SECONDS:
        raise InputError(f"{length.source}: longer than the limit of {MAX_SECONDS // 3600} hours.")
