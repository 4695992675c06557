"""Making sure that a search is resumed with what it was started with."""

import difflib
import json
from typing import Any

from cholec.data.dataset import Manifest
from cholec.data.splits import Split
from cholec.errors import InputError
from cholec.settings import Tree
from search.plan import Search
from search.planning.weights import request_for, require_loaded, weights_name
from search.space.definition import Space
from search.trial.plugins import require_unchanged
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

_SHOWN_LINES = 60
_NESTED_SECTIONS = ("tecno", "tecno_training", "transition")
_STATED_ABOUT_DATA = {"phases", "tools", "features_trained_on", "features_chosen_on", "groups"}


def _without_blank_sections(node: Any, parent: str = "") -> Any:
    """A section of nested settings that is left blank says no more than one that is left out."""
    if isinstance(node, list):
        return [_without_blank_sections(item, parent) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {key: _without_blank_sections(value, key) for key, value in node.items()}
    if parent in ("choice", "architecture"):  # its keys are the names of options
        return {name: body or {} for name, body in kept.items()}
    return {key: value for key, value in kept.items() if value or key not in _NESTED_SECTIONS}


def _identity(space: Tree, manifest: Manifest, split: Split, seed: int) -> list[str]:
    """Return all that makes two searches the same, as lines that can be compared."""
    settings = _without_blank_sections({key: value for key, value in space.items() if key != "description"})
    phase_model = settings.get("phase_model") or {}
    settings["phase_model"] = {key: value for key, value in phase_model.items() if key != "trials"}
    in_use = [name for name in split.seen + split.test if name in manifest.videos]
    data = manifest.procedure.model_dump(include=_STATED_ABOUT_DATA)
    data |= {"name": manifest.name, "videos": {name: manifest.videos[name].fingerprint for name in in_use}}
    datasets_split = None if space.get("split") else manifest.procedure.split
    identity = {"space": settings, "seed": seed, "data": data, "split": datasets_split}
    return json.dumps(identity, indent=1, sort_keys=True).splitlines()


def resumed_search(workspace: Workspace, name: str, space: Space, data: str, seed: int | None) -> Search:
    """Open a search to resume it, and refuse with the difference if it was started with anything else.

    The arguments are those of `new_search`. Without a `seed`, the search's own is meant.
    """
    plan = Search.open(workspace, name).plan
    before = _identity(plan.space, plan.data, plan.split, plan.seed)
    manifest = load_dataset(workspace, data).manifest
    now = _identity(space.written, manifest, plan.split, plan.seed if seed is None else seed)
    changes = list(difflib.unified_diff(before, now, lineterm=""))[2:]  # after the two lines that name files
    if changes:
        shown = "\n".join(line for line in changes[:_SHOWN_LINES] if not line.startswith("@@"))
        raise InputError(
            f"The search '{name}' was started with another space, seed or data:\n{shown}\n"
            f"Use a new --name; add --warm-start {name} to begin from its best trials."
        )
    require_unchanged(plan.plugins, space.phase_model_extremes)
    search = Search(workspace, plan, space)
    for settings in {weights_name(backbone): backbone for backbone in space.backbone_extremes}.values():
        require_loaded(search, request_for(search, settings))
    return search
