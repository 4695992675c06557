"""`--set key=value` on a space's tree, as written, before its distributions are parsed."""

import copy
from typing import Any

from cholec.errors import InputError, suggestion
from cholec.temporal.registry import architecture_named
from search.space.distributions import is_distribution

Tree = dict[str, Any]


def _options(value: Any) -> Tree:
    """The named options of a choice, each with a body that can be written to."""
    if not is_distribution(value) or not isinstance(options := value.get("choice"), dict):
        return {}
    options.update({name: {} for name, body in options.items() if body is None})
    return {name: body for name, body in options.items() if isinstance(body, dict)}


def _varies(value: Any) -> bool:
    return is_distribution(value) or (isinstance(value, dict) and any(map(_varies, value.values())))


def _narrowed(current: Any, value: Any) -> Any:
    """Picking some of a choice's named options keeps their settings."""
    names = value.get("choice") if is_distribution(value) else [value]
    options = _options(current)
    if (
        isinstance(names, list)
        and names
        and all(isinstance(name, str) for name in names)
        and options.keys() & set(names)
    ):
        return {"choice": {name: options.get(name, {}) for name in names}}
    return copy.deepcopy(value)


def override(section: Tree, path: list[str], value: Any, add: bool = True) -> None:
    """Set `path` in `section`, and wherever a named option or a reference trial would hide it."""
    key, references = path[0], section.get("reference")
    hiding = [body for each in section.values() for body in _options(each).values()]
    if isinstance(references, list) and not _varies(value):  # a reference trial is fixed
        hiding += [body for body in references if isinstance(body, dict)]
    for body in hiding:
        override(body, path, value, add=False)
    architectures = _options(section.get("architecture")) if add and key not in section else {}
    if owners := [body for name, body in architectures.items() if key in architecture_named(name).model_fields]:
        for body in owners:  # the other architectures have no such setting
            override(body, path, value)
        return

    inner = section.get(key)
    if len(path) == 1:
        if add or key in section:
            section[key] = _narrowed(inner, value)
    elif isinstance(inner, dict) and (path[1] in inner or not is_distribution(inner)):
        override(inner, path[1:], value, add)
    elif path[1] in _options(inner):
        override(section[key]["choice"], path[1:], value, add)
    elif add and (inner is None or (key == "backbone" and isinstance(inner, str))):
        section[key] = {} if inner is None else {"model": inner}
        override(section[key], path[1:], value)
    elif add:
        valid = suggestion(path[1], _options(inner)) if _options(inner) else f"Set '{key}' whole."
        raise InputError(f"--set: '{key}' has no part '{path[1]}'. {valid}")
