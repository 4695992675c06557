"""`--set key=value` on a space as it is written, before its distributions are parsed."""

import copy
from typing import Any

from cholec.errors import InputError, suggestion
from cholec.settings import Tree
from cholec.temporal.registry import architecture_named
from search.space.distributions import is_distribution


def _named_options(value: Any) -> Tree:
    """Return the named options of a choice, each with a body that can be written to. Other values have none."""
    options = value.get("choice") if is_distribution(value) else None
    if not isinstance(options, dict):
        return {}
    options.update({name: {} for name, body in options.items() if body is None})
    return {name: body for name, body in options.items() if isinstance(body, dict)}


def _varies(value: Any) -> bool:
    return is_distribution(value) or (isinstance(value, dict) and any(map(_varies, value.values())))


def _narrowed(current: Any, value: Any) -> Any:
    """Return what takes the place of `current`. Picking some of a choice's named options keeps their settings."""
    names = value.get("choice") if is_distribution(value) else [value]
    options = _named_options(current)
    are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if are_names and options.keys() & set(names):
        return {"choice": {name: options.get(name, {}) for name in names}}
    return copy.deepcopy(value)


def _bodies_that_take_precedence(section: Tree, value: Any) -> list[Tree]:
    bodies = [body for setting in section.values() for body in _named_options(setting).values()]
    references = section.get("reference")
    if isinstance(references, list) and not _varies(value):  # a reference trial is fixed
        bodies += [body for body in references if isinstance(body, dict)]
    return bodies


def _architectures_with(key: str, section: Tree) -> list[Tree]:
    options = _named_options(section.get("architecture"))
    return [body for name, body in options.items() if key in architecture_named(name).model_fields]


def override(section: Tree, path: list[str], value: Any, add: bool = True) -> None:
    """Set a value in place, and also wherever a named option or a reference trial would hide it.

    Args:
        section: The space, or a part of it.
        path: The keys that lead from there to the value.
        value: The new value.
        add: Whether to add the key where it is missing.
    """
    key, *rest = path
    for body in _bodies_that_take_precedence(section, value):
        override(body, path, value, add=False)
    owners = _architectures_with(key, section) if add and key not in section else []
    if owners:  # the other architectures have no such setting
        for body in owners:
            override(body, path, value)
        return

    inner = section.get(key)
    options = _named_options(inner)
    if not rest:
        if add or key in section:
            section[key] = _narrowed(inner, value)
    elif isinstance(inner, dict) and (rest[0] in inner or not is_distribution(inner)):
        override(inner, rest, value, add)
    elif rest[0] in options:
        override(section[key]["choice"], rest, value, add)
    elif add and (inner is None or (key == "backbone" and isinstance(inner, str))):
        section[key] = {} if inner is None else {"model": inner}
        override(section[key], rest, value)
    elif add:
        remedy = suggestion(rest[0], options) if options else f"Set '{key}' whole."
        raise InputError(f"--set: '{key}' has no part '{rest[0]}'. {remedy}")
