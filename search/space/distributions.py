"""A tree of settings in which any value may be a distribution, and the ways to draw from it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from cholec.cascade.sweep import MAX_SETTINGS
from cholec.errors import InputError
from cholec.settings import Tree, refuse_unknown

MAX_GRID = 100_000
_RANGES = ("uniform", "log", "int", "log_int")
Pick = Callable[[str, BaseDistribution], Any]  # from a parameter's name and distribution, its value


@dataclass(frozen=True)
class _Parameter:
    name: str
    distribution: BaseDistribution


@dataclass(frozen=True)
class _Choice(_Parameter):
    options: dict[Any, Any]  # each label's subtree
    named: bool  # the label is the value, and the subtree's settings stand beside it


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _range(kind: str, bounds: object, name: str) -> _Parameter:
    if not isinstance(bounds, list) or len(bounds) != 2 or not all(map(_is_number, bounds)):
        raise InputError(f"{name}: '{kind}' takes [low, high]; got {bounds!r:.80}.")
    low, high = bounds
    is_log, is_int = "log" in kind, "int" in kind
    if low > high or (is_log and low <= 0) or (is_int and (low % 1 or high % 1)):
        raise InputError(
            f"{name}: in '{kind}: {bounds}', low must not pass high, log needs low > 0, and int whole numbers."
        )
    if is_int:
        return _Parameter(name, IntDistribution(int(low), int(high), log=is_log))
    return _Parameter(name, FloatDistribution(low, high, log=is_log))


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
            return _steps(values["from"], values["to"], values["step"], name)
    raise InputError(f"{name}: 'sweep' takes a list, or from, to and a positive step.")


def _steps(first: float, last: float, step: float, name: str) -> list[float]:
    steps = (last - first) / step + 1e-9  # so that rounding does not lose the last value
    if steps > MAX_SETTINGS:
        raise InputError(f"{name}: the sweep is past the limit of {MAX_SETTINGS:,} settings.")
    count = math.floor(max(steps, -1)) + 1
    return [round(first + index * step, 10) for index in range(count)]


def is_distribution(written: object) -> bool:
    """Return whether a value, as it is `written` in a space, is a distribution or a sweep."""
    return isinstance(written, dict) and len(written) == 1 and next(iter(written)) in ("choice", "sweep", *_RANGES)


def _looks_like_a_distribution(written: Tree, name: str) -> bool:
    """A setting that holds one key with a list, such as `{uniforn: [0, 1]}`, is a misspelt distribution."""
    is_a_setting = "." in name and "cascade" not in name
    return is_a_setting and len(written) == 1 and isinstance(next(iter(written.values())), list)


def parse(written: Any, name: str) -> Any:
    """Return the tree that is `written` under the path `name`, with a node in place of each distribution."""
    if not isinstance(written, dict):
        return written
    if is_distribution(written):
        ((kind, body),) = written.items()
        if kind == "choice":
            return _choice(body, name)
        if kind == "sweep":
            return _sweep(body, name)
        return _range(kind, body, name)
    if _looks_like_a_distribution(written, name):
        refuse_unknown(written, ("choice", *_RANGES), name)
    return {key: parse(value, f"{name}.{key}") for key, value in written.items()}


def merged(settings: Tree, changes: Tree) -> Tree:
    """Return `settings` with `changes`, key by key at any depth. An architecture is replaced whole."""
    result = settings | changes
    for key, change in changes.items():
        if key != "architecture" and isinstance(change, dict) and isinstance(settings.get(key), dict):
            result[key] = merged(settings[key], change)
    return result


def draw(tree: Any, pick: Pick) -> Any:
    """Return plain settings from a parsed `tree`, with the value that `pick` gives for each parameter that comes up.

    What stands under a chosen name takes precedence over what stands beside the choice.
    """
    if isinstance(tree, _Choice):
        label = pick(tree.name, tree.distribution)
        body = draw(tree.options[label], pick)
        return {label: body} if tree.named else body
    if isinstance(tree, _Parameter):
        return pick(tree.name, tree.distribution)
    if not isinstance(tree, dict):
        return tree
    named_choices = {key: node for key, node in tree.items() if isinstance(node, _Choice) and node.named}
    labels = {key: pick(node.name, node.distribution) for key, node in named_choices.items()}
    chosen: Tree = {}
    for key, label in labels.items():
        chosen = merged(chosen, {key: label} | draw(tree[key].options[label], pick))
    beside = {key: draw(node, pick) for key, node in tree.items() if key not in chosen or isinstance(node, dict)}
    return merged(beside, chosen)


def parameters(tree: Any) -> dict[str, BaseDistribution]:
    """Return every parameter of a parsed `tree` by its name, with those that only some options have."""
    found: dict[str, BaseDistribution] = {}
    if isinstance(tree, _Parameter):
        found[tree.name] = tree.distribution
    children = tree.options if isinstance(tree, _Choice) else tree
    if isinstance(children, dict):
        for child in children.values():
            found |= parameters(child)
    return found


def _values(distribution: Any) -> Sequence[Any]:
    """Return every value of a finite distribution, or the two ends of a continuous one."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    if isinstance(distribution, IntDistribution):
        return range(distribution.low, distribution.high + 1)
    return [distribution.low] if distribution.single() else [distribution.low, distribution.high]


def _completed(tree: Any, given: Mapping[str, Any]) -> tuple[Any, dict[str, BaseDistribution]]:
    """Return the settings with first values wherever `given` is silent, and the parameters that came up."""
    met: dict[str, BaseDistribution] = {}

    def pick(name: str, distribution: BaseDistribution) -> Any:
        met[name] = distribution
        return given.get(name, _values(distribution)[0])

    return draw(tree, pick), met


def at(tree: Any, params: Mapping[str, Any]) -> Any:
    """Return the plain settings of a parsed `tree` at the point `params`."""
    return _completed(tree, params)[0]


def _other_extremes(distribution: BaseDistribution) -> Sequence[Any]:
    values = _values(distribution)
    if isinstance(distribution, IntDistribution):
        return values[-1:]
    if isinstance(distribution, FloatDistribution):  # its ends may be whole numbers, where its draws are not
        return [distribution.high, distribution.low + (distribution.high - distribution.low) / math.pi]
    return values[1:]


def extremes(tree: Any) -> Iterator[Any]:
    """Yield settings that between them hold every option, and both ends of every range, of a parsed `tree`."""
    pending: list[Tree] = [{}]
    varied: set[str] = set()
    while pending:
        given = pending.pop()
        settings, met = _completed(tree, given)
        yield settings
        for name, distribution in met.items():
            if name not in varied:
                varied.add(name)
                pending += [given | {name: value} for value in _other_extremes(distribution)]


def points(tree: Any, given: Tree | None = None) -> Iterator[Tree]:
    """Yield every point of a parsed `tree` that has the `given` values. A continuous range raises when it is met."""
    given = given or {}
    met = _completed(tree, given)[1]
    name = next((name for name in met if name not in given), None)
    if name is None:
        yield given
        return
    if isinstance(met[name], FloatDistribution) and not met[name].single():
        raise InputError(f"{name}: a grid needs a 'choice' or an 'int' here, not a continuous range.")
    for value in _values(met[name]):
        yield from points(tree, given | {name: value})


def grid(tree: Any, limit: int = MAX_GRID) -> list[Tree]:
    """Return every point of a parsed `tree`. One that is continuous, or has more than `limit`, is refused."""
    found = list(islice(points(tree), limit + 1))
    if len(found) > limit:
        raise InputError(f"The grid is past the limit of {limit:,} points.")
    return found


def constants(tree: Tree) -> Tree:
    """Return the part of a parsed `tree` that is the same in every draw."""
    fixed = {key: value for key, value in tree.items() if not isinstance(value, _Parameter)}
    return {key: constants(value) if isinstance(value, dict) else value for key, value in fixed.items()}
