"""Bringing the stored settings of phase networks up to date."""

from typing import Any

from cholec.errors import InputError
from cholec.settings import Settings
from cholec.temporal.registry import architecture_named


def without_loss_stride(stored: Any) -> Any:
    """Return a copy of the JSON value `stored` without the `loss_stride` that format 1 gave TeCNO and Trans-SVNet.

    Every stored `Network` in it is changed, at any depth. A plug-in keeps a setting of that name that it declares
    itself, and loses one that it had only by inheriting from a built-in architecture or holding one.
    """
    if isinstance(stored, list):
        return [without_loss_stride(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if stored.keys() != {"architecture", "training", "reading"} or not isinstance(stored["architecture"], dict):
        return {key: without_loss_stride(value) for key, value in stored.items()}

    ((name, settings),) = stored["architecture"].items()
    if not _mentions_loss_stride(settings):  # so most plug-ins are not imported here
        return stored
    try:
        kind = architecture_named(name)
    except InputError:  # validation reports a plug-in that is missing
        return stored
    return stored | {"architecture": {name: _without_undeclared(settings, kind)}}


def _mentions_loss_stride(settings: object) -> bool:
    if not isinstance(settings, dict):
        return False
    return "loss_stride" in settings or any(map(_mentions_loss_stride, settings.values()))


def _without_undeclared(settings: Any, kind: object) -> Any:
    if not isinstance(settings, dict) or not isinstance(kind, type) or not issubclass(kind, Settings):
        return settings
    kept = {}
    for key, value in settings.items():
        if key in kind.model_fields:
            kept[key] = _without_undeclared(value, kind.model_fields[key].annotation)
        elif key != "loss_stride":
            kept[key] = value
    return kept
