"""Reading a space from a file, a shipped name or a mapping, and applying `--set` to it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cholec.errors import InputError
from cholec.files.reading import parse_yaml, read_yaml
from cholec.settings import Tree
from search.space.definition import Space
from search.space.overrides import override
from search.space.shipped import space_file

MAX_VALUES = 5_000
MAX_DEPTH = 20
SpaceSource = str | Path | Mapping[str, Any]


def _check_size(tree: object) -> None:
    """YAML's aliases, and Python's references, let a small input stand for an endless tree."""
    pending = [(tree, 0)]
    count = 0
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise InputError(f"The space is past the limit of {MAX_VALUES:,} values, {MAX_DEPTH} levels deep.")
        if isinstance(node, dict | list):
            children = node.values() if isinstance(node, dict) else node
            pending += [(child, depth + 1) for child in children]
        elif not isinstance(node, str | int | float | None):
            raise InputError(f"The space holds '{node}', which is neither a number nor a word. Put it in quotes.")


def _unaliased(tree: Any) -> Any:
    """Return a copy in which no part is shared, so that an override changes one place alone."""
    if isinstance(tree, dict):
        return {str(key): _unaliased(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_unaliased(item) for item in tree]
    return tree


def read_tree(source: SpaceSource, overrides: Iterable[str] = ()) -> Tree:
    """Return a space as it is written, without checking its settings. The arguments are those of `read_space`."""
    tree = source if isinstance(source, Mapping) else read_yaml(space_file(str(source)))
    if not isinstance(tree, dict):
        raise InputError(f"{source}: a space is a mapping with keys such as backbone and phase_model.")
    _check_size(tree)
    tree = _unaliased(tree)
    for setting in overrides:
        key, equals, written = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes key=value, such as phase_model.epochs=5; got '{setting}'.")
        value = parse_yaml(written, f"--set {key}")
        _check_size(value)
        override(tree, key.strip().split(".")[:MAX_DEPTH], _unaliased(value))
    _check_size(tree)
    return tree


def read_space(source: SpaceSource, overrides: Iterable[str] = ()) -> Space:
    """Read and check a space.

    Args:
        source: A YAML file, the name of a shipped space, or a mapping.
        overrides: Changes in the form `key=value`, where the value is YAML.
    """
    return Space.parse(read_tree(source, overrides))
