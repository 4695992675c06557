"""Making sure that a search is resumed with what it was started with."""

import difflib
import json

from cholec.data.dataset import Manifest
from cholec.data.splits import Split
from cholec.errors import InputError
from cholec.settings import Tree
from search.plan import Search
from search.space.definition import Space
from search.trial.plugins import require_unchanged
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

_SHOWN_LINES = 60
_STATED_ABOUT_DATA = {"phases", "tools", "features_trained_on", "features_chosen_on", "groups"}


def _identity(space: Tree, manifest: Manifest, split: Split, seed: int) -> list[str]:
    """Return all that makes two searches the same, as lines that can be compared."""
    settings = {key: value for key, value in space.items() if key != "description"}
    settings["phase_model"] = {key: value for key, value in (space.get("phase_model") or {}).items() if key != "trials"}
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
    return Search(workspace, plan, space)
