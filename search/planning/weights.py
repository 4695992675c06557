"""Pinning a backbone's starting weights: a copy in the workspace, named by its content, is what every node reads."""

import hashlib
from dataclasses import dataclass

import torch
from safetensors.torch import save

from cholec.backbones.network import Encoder
from cholec.backbones.settings import Backbone
from cholec.backbones.weights import locate_weights
from cholec.backbones.weights_file import read_trunk_weights
from cholec.errors import InputError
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


def require_loaded(search: Search, request: FeatureRequest) -> None:
    """Refuse to build on a backbone of `search` whose `request` names a file that left part of its trunk random.

    Release 0.1.0 pinned a user's file without checking it. A tensor that is not loaded changes with the seed.
    """
    settings = request.settings
    if request.weights is None or settings.weights == "pretrained":
        return
    trunks = []
    for seed in (0, 1):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            trunks.append(Encoder(settings.view, search.workspace.weights / request.weights).state_dict())
    if not all(torch.equal(tensor, trunks[1][name]) for name, tensor in trunks[0].items()):
        raise InputError(
            f"The search '{search.plan.name}' did not load {settings.weights}, so its backbone started from random "
            "weights. Search again under a new --name, which loads the file or says why it cannot."
        )
