"""Bringing the spaces of stored searches up to date."""

from typing import Any

from cholec.settings import Tree


def space_from_format_1(space: Tree) -> Tree:
    """Return a stored `space` without `loss_stride`, and without a `transition` that was ignored, such as `false`."""
    return _cleaned(space, in_plugin=False)


def _cleaned(node: Any, in_plugin: bool) -> Any:
    if isinstance(node, list):
        return [_cleaned(item, in_plugin) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("architecture"), str):
        in_plugin = ":" in node["architecture"]  # a user's architecture may have a `loss_stride` of its own
    cleaned = {}
    for key, value in node.items():
        was_removed = key == "loss_stride" and not in_plugin
        was_ignored = key == "transition" and value in (False, "", [])
        if not was_removed and not was_ignored:
            cleaned[key] = _cleaned(value, in_plugin or ":" in key)
    return cleaned
