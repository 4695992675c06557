"""Bringing the spaces of stored searches up to date."""

from typing import Any

from cholec.settings import Tree


def space_from_format_1(space: Tree) -> Tree:
    """Return a stored `space` without `loss_stride`, and without a `transition` that was ignored, such as `false`."""
    return _cleaned(space, parent="", in_plugin=False)


def _cleaned(node: Any, parent: str, in_plugin: bool) -> Any:
    if isinstance(node, list):
        return [_cleaned(item, parent, in_plugin) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("architecture"), str):
        in_plugin = ":" in node["architecture"]  # a user's architecture may have a `loss_stride` of its own
    cleaned = {}
    for key, value in node.items():
        if key == "loss_stride" and not in_plugin:
            continue
        if key == "transition" and value in (False, "", []):
            continue
        kept = _cleaned(value, key, in_plugin or ":" in key)
        was_emptied = bool(value) and kept == {}
        names_an_option = parent in ("choice", "architecture")
        if names_an_option or not was_emptied:
            cleaned[key] = kept
    return cleaned
