"""Pinning a backbone's starting weights: a copy in the workspace, named by its content, is what every node reads."""

import hashlib
from dataclasses import dataclass

from safetensors.torch import save

from cholec.backbones.settings import Backbone
from cholec.backbones.weights import locate_weights
from cholec.backbones.weights_file import read_trunk_weights
from cholec.files.writing import atomic
from search.plan import Search
from search.trial.sources import FeatureRequest
from search.workspace.folder import Workspace


@dataclass(frozen=True)
class PinnedWeights:
    file_name: str | None = None  # None for random weights, or where there is no network
    notice: str | None = None  # what was found in a user's own file


def weights_name(settings: Backbone) -> str:
    """Return the name under which a plan lists the starting weights of a backbone with these `settings`."""
    return f"{settings.model} {settings.weights}"


def pin_weights(workspace: Workspace, settings: Backbone) -> PinnedWeights:
    """Copy the starting weights that `settings` name into `workspace`. Of a user's file, only the trunk is kept."""
    file = locate_weights(settings)
    if file is None:
        return PinnedWeights()
    if settings.weights == "pretrained":
        content = file.read_bytes()
        notice = None
    else:
        trunk = read_trunk_weights(settings, file)
        content = save(trunk.tensors)
        place = f", under '{trunk.place}'" if trunk.place else ""
        notice = f"Loaded {trunk.loaded} tensors, the whole trunk of {settings.model}, from {file}{place}."
    pinned = workspace.weights / f"{hashlib.sha256(content).hexdigest()[:24]}.safetensors"
    if not pinned.exists():
        with atomic(pinned) as draft:
            draft.write_bytes(content)
    return PinnedWeights(pinned.name, notice)


def request_for(search: Search, settings: Backbone, reference: bool = False) -> FeatureRequest:
    """Return the request for a backbone with these `settings` in `search`, marked if it is a `reference` trial's."""
    name = weights_name(settings)
    if name in search.plan.weights:
        file_name = search.plan.weights[name]
    else:  # a pair of model and weights that the space's extremes did not hold
        file_name = pin_weights(search.workspace, settings).file_name
    return FeatureRequest(settings=settings, weights=file_name, reference=reference)
