"""A tree of settings in which any value may be a distribution, and the ways to draw from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from cholec.cascade.sweep import MAX_SETTINGS
from cholec.errors import InputError
from cholec.settings import refuse_unknown

MAX_GRID = 100_000
_RANGES = ("uniform", "log", "int", "log_int")
Pick = Callable[[str, BaseDistribution], Any]  # from a parameter's name and distribution, its value
Params = dict[str, Any]


@dataclass(frozen=True)
class _Range:
    name: str
    distribution: BaseDistribution


@dataclass(frozen=True)
class _Choice(_Range):
    options: dict[Any, Any]  # each label's subtree
    named: bool  # the label is the value, and the subtree's settings stand beside it


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def _range(kind: str, bounds: object, name: str) -> _Range:
    if not isinstance(bounds, list) or len(bounds) != 2 or not all(map(_is_number, bounds)):
        raise InputError(f"{name}: '{kind}' takes [low, high]; got {bounds!r:.80}.")
    low, high = bounds
    if low > high or ("log" in kind and low <= 0) or ("int" in kind and (low % 1 or high % 1)):
        raise InputError(
            f"{name}: in '{kind}: {bounds}', low must not pass high, log needs low > 0, and int whole numbers."
        )
    if "int" in kind:
        return _Range(name, IntDistribution(int(low), int(high), log="log" in kind))
    return _Range(name, FloatDistribution(low, high, log="log" in kind))


def _choice(options: object, name: str) -> _Choice:
    if not isinstance(options, list | dict) or not options:
        raise InputError(f"{name}: 'choice' takes a list of values, or names with their settings.")
    if isinstance(options, dict):
        if not all(isinstance(body, dict | None) for body in options.values()):
            raise InputError(f"{name}: under each name of a 'choice', give settings or nothing.")
        subtrees = {label: parse(body or {}, f"{name}.{label}") for label, body in options.items()}
    elif all(isinstance(option, str | int | float | None) for option in options):
        subtrees = {option: option for option in options}
    else:
        subtrees = {index: parse(option, f"{name}.{index}") for index, option in enumerate(options)}
    return _Choice(name, CategoricalDistribution(list(subtrees)), subtrees, named=isinstance(options, dict))


def _sweep(values: object, name: str) -> list[Any]:
    if not name.startswith("cascade."):
        raise InputError(f"{name}: only cascade.buffer_size and cascade.threshold can be swept. Use 'choice'.")
    if isinstance(values, list):
        return values
    if isinstance(values, dict):
        refuse_unknown(values, ("from", "to", "step"), f"{name}.sweep")
        if len(values) == 3 and all(map(_is_number, values.values())) and values["step"] > 0:
            steps = (values["to"] - values["from"]) / values["step"] + 1e-9
            if steps > MAX_SETTINGS:
                raise InputError(f"{name}: the sweep is past the limit of {MAX_SETTINGS:,} settings.")
            return [round(values["from"] + i * values["step"], 10) for i in range(int(max(steps, -1) // 1) + 1)]
    raise InputError(f"{name}: 'sweep' takes a list, or from, to and a positive step.")


def is_distribution(written: object) -> bool:
    return isinstance(written, dict) and len(written) == 1 and next(iter(written)) in ("choice", "sweep", *_RANGES)


def parse(written: Any, name: str) -> Any:
    """The same tree with a node in place of each distribution. A parameter is named by its path."""
    if not isinstance(written, dict):
        return written
    if is_distribution(written):
        ((kind, body),) = written.items()
        return (
            _choice(body, name)
            if kind == "choice"
            else _sweep(body, name)
            if kind == "sweep"
            else _range(kind, body, name)
        )
    if (
        len(written) == 1
        and isinstance(next(iter(written.values())), list)
        and name.count(".") > 0
        and "cascade" not in name
    ):
        refuse_unknown(written, ("choice", *_RANGES), name)
    return {key: parse(value, f"{name}.{key}" if name else str(key)) for key, value in written.items()}


def merged(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Nested settings are changed key by key. An architecture is replaced whole, since its key is its name."""
    both = [key for key in changes if isinstance(changes[key], dict) and isinstance(settings.get(key), dict)]
    return settings | changes | {key: merged(settings[key], changes[key]) for key in both if key != "architecture"}


def draw(tree: Any, pick: Pick) -> Any:
    """Plain settings. What stands under a chosen name takes precedence over what stands beside the choice."""
    if isinstance(tree, _Choice):
        label = pick(tree.name, tree.distribution)
        body = draw(tree.options[label], pick)
        return {label: body} if tree.named else body
    if isinstance(tree, _Range):
        return pick(tree.name, tree.distribution)
    if not isinstance(tree, dict):
        return tree
    labels = {key: pick(v.name, v.distribution) for key, v in tree.items() if isinstance(v, _Choice) and v.named}
    chosen: dict[str, Any] = {}
    for key, label in labels.items():
        chosen = merged(chosen, {key: label} | draw(tree[key].options[label], pick))
    beside = {key: value for key, value in tree.items() if key not in chosen or isinstance(value, dict)}
    return merged({key: draw(value, pick) for key, value in beside.items()}, chosen)


def _values(distribution: Any) -> Any:
    """Every value of a finite distribution, or the two ends of a continuous one."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    if isinstance(distribution, IntDistribution):
        return range(distribution.low, distribution.high + 1)
    return distribution.low, distribution.high


def _complete(tree: Any, given: Params) -> tuple[Any, dict[str, BaseDistribution]]:
    """The settings with first values wherever `given` is silent, and the parameters that came up."""
    met: dict[str, BaseDistribution] = {}

    def pick(name: str, distribution: BaseDistribution) -> Any:
        met[name] = distribution
        return given.get(name, _values(distribution)[0])

    return draw(tree, pick), met


def extremes(tree: Any) -> Iterator[Any]:
    """Settings that between them hold every option and both ends of every range."""
    pending: list[Params] = [{}]
    varied: set[str] = set()
    while pending:
        given = pending.pop()
        settings, met = _complete(tree, given)
        yield settings
        for name in [name for name in met if name not in varied]:
            varied.add(name)
            values = _values(met[name])
            pending += [given | {name: value} for value in (values[-1:] if isinstance(values, range) else values[1:])]
            if isinstance(met[name], FloatDistribution):  # its ends may be whole numbers, where its draws are not
                pending.append(given | {name: values[0] + (values[1] - values[0]) / np.pi})


def _points(tree: Any, given: Params) -> Iterator[Params]:
    met = _complete(tree, given)[1]
    if (name := next((name for name in met if name not in given), None)) is None:
        yield given
    elif isinstance(met[name], FloatDistribution):
        raise InputError(f"{name}: a grid needs a 'choice' or an 'int' here, not a continuous range.")
    else:
        for value in _values(met[name]):
            yield from _points(tree, given | {name: value})


def grid(tree: Any, limit: int = MAX_GRID) -> list[Params]:
    """Every point of a finite tree."""
    if len(points := list(islice(_points(tree, {}), limit + 1))) > limit:
        raise InputError(f"The grid is past the limit of {limit:,} points.")
    return points


def at(tree: Any, params: Params) -> Any:
    return _complete(tree, params)[0]


def constants(tree: dict[str, Any]) -> dict[str, Any]:
    """The part of a tree that is the same in every draw."""
    return {
        key: constants(value) if isinstance(value, dict) else value
        for key, value in tree.items()
        if not isinstance(value, _Range)
    }
