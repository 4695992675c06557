"""Checking a space against a dataset, and pinning all that the search will depend on."""

import os
import time
import uuid
from dataclasses import dataclass

import torch

from cholec.backbones.network import Learner
from cholec.backbones.settings import Backbone
from cholec.data.dataset import Dataset, Manifest
from cholec.data.splits import Split, resolve_split
from cholec.errors import InputError
from cholec.temporal.causality import check_causal
from search.plan import Plan, Search
from search.planning import leaks
from search.planning.leaks import Exposure
from search.planning.levels import untrained_requests
from search.planning.weights import PinnedWeights, pin_weights, require_loaded, weights_name
from search.space import distributions
from search.space.definition import Space
from search.study.storage import ranked, read_records
from search.trial.kinds import Params
from search.trial.plugins import fingerprints
from search.trial.sources import Source
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

_DEFAULT_SPLIT = "40/8/32"
_WARM_START_TRIALS = 5


@dataclass(frozen=True)
class _Inheritance:
    """What a search takes from an earlier one, and the videos that this has seen."""

    exposure: Exposure
    backbones: tuple[Source, ...] = ()
    starting_points: tuple[Params, ...] = ()


def _borrowed_backbones(workspace: Workspace, name: str | None, data: Manifest, split: Split) -> _Inheritance:
    if name is None:
        return _Inheritance(Exposure())
    earlier = Search.open(workspace, name)
    plan = earlier.plan
    if not plan.backbones:
        raise InputError(f"backbone.from: the search '{name}' has not finished its backbones.")
    exposure = Exposure(frozenset(plan.backbone_trained_on), frozenset(plan.inherited))
    for source in plan.backbones:
        require_loaded(earlier, source.request)
    trained_them = not plan.borrowed and any(source.settings.trains for source in plan.backbones)
    if trained_them or read_records(earlier, "backbone", with_recipes=False):  # or it chose among frozen ones
        exposure |= Exposure(frozenset(plan.marks(plan.split.train)), frozenset(plan.marks(plan.split.seen)))
    trains_alike = plan.data.fingerprint(plan.split.train) == data.fingerprint(split.train)
    deals_alike = trains_alike and plan.split.groups == split.groups
    usable = [source for source in plan.backbones if source.request.out_of_fold == 1 or deals_alike]
    return _Inheritance(exposure, backbones=tuple(usable))


def _warm_start(workspace: Workspace, name: str | None) -> _Inheritance:
    if name is None:
        return _Inheritance(Exposure())
    earlier = Search.open(workspace, name)
    seen = frozenset(earlier.plan.inherited) | earlier.plan.marks(earlier.plan.split.seen)
    best_first = ranked(read_records(earlier, "phase_model", with_recipes=False))
    points = [record.params for record in best_first if record.params]
    return _Inheritance(Exposure(seen=seen), starting_points=tuple(points[:_WARM_START_TRIALS]))


def _check_split(space: Space, split: Split) -> None:
    if space.top.folds > 1 and space.trains_backbones:
        raise InputError("folds: a trained backbone would be scored on its own training videos. Use folds: 1.")
    if space.trains_backbones:
        try:
            split.dealt(space.backbone_budget.out_of_fold)
        except InputError as error:
            raise InputError(f"backbone.out_of_fold: {error}") from None


def _check_inputs(backbone: Backbone, data: Manifest, split: Split) -> None:
    for name in split.seen:
        video = data.videos[name]
        if backbone.input == "pixels" and not video.frames:
            missing = "pictures. For annotations alone, use `backbone: tool_signals`"
        elif backbone.input == "imported" and not video.features:
            missing = "imported features"
        elif (backbone.input == "tool_signals" or backbone.learns_tools) and not video.has_tools:
            missing = "tool labels. Use a backbone with `task: phase` or `task: frozen`"
        else:
            continue
        raise InputError(f"backbone: the dataset '{data.name}' has no {missing}.")


def _feature_width(backbone: Backbone, dataset: Dataset, video: str) -> int:
    """This also builds the backbone, so that one which cannot be built does not wait for a trial to show it."""
    if backbone.input == "tool_signals":
        return len(dataset.manifest.procedure.tools)
    if backbone.input == "imported":
        return dataset.features(video).shape[1]
    with torch.device("meta"):
        return Learner(backbone, None, phases=2, tools=1).encoder.width


def _check_networks(space: Space, backbones: list[Backbone], dataset: Dataset, split: Split) -> None:
    """Try each backbone, and each of the user's own architectures as a baseline and as a transition model."""
    distinct = {(each.model, each.image_size, each.frozen_stages): each for each in backbones}
    width = min(_feature_width(backbone, dataset, split.train[0]) for backbone in distinct.values())
    phases = len(dataset.manifest.procedure.phases)
    checked = set()
    for models in space.phase_model_extremes:
        for network, classes in ((models.baseline, phases), (models.transition, 2)):
            identity = (network.model_dump_json(exclude={"training"}), classes)
            if ":" in network.name and identity not in checked:
                checked.add(identity)
                check_causal(network, width, classes)


def _pin_all_weights(workspace: Workspace, backbones: list[Backbone]) -> dict[str, PinnedWeights]:
    """A user's file is read at the largest image size, from which position embeddings lose least when resized."""
    smallest_first = sorted(backbones, key=lambda backbone: backbone.image_size)
    named = {weights_name(backbone): backbone for backbone in smallest_first}
    return {name: pin_weights(workspace, backbone) for name, backbone in named.items()}


def new_search(
    workspace: Workspace, name: str, space: Space, data: str, seed: int | None = None, warm_start: str | None = None
) -> Search:
    """Return a search that is checked, and not yet saved.

    Args:
        workspace: Where it will live.
        name: What it will be called.
        space: What it will try.
        data: The name of a prepared dataset.
        seed: Decides all its draws and starting weights. The default is 0.
        warm_start: An earlier search, whose best settings it will try first.
    """
    dataset = load_dataset(workspace, data)
    manifest, procedure = dataset.manifest, dataset.manifest.procedure
    split = resolve_split(space.top.split or procedure.split or _DEFAULT_SPLIT, list(manifest.videos), procedure.groups)
    more_folds = split.folds(space.top.folds)[1:]
    _check_split(space, split)
    leaks.refuse_copies(dataset, split)

    borrowed = _borrowed_backbones(workspace, space.backbone_source, manifest, split)
    warm = _warm_start(workspace, warm_start)
    backbones = [*space.backbone_extremes, *(source.settings for source in borrowed.backbones)]
    exposure = borrowed.exposure | warm.exposure
    if any(backbone.input == "imported" for backbone in backbones):
        exposure |= leaks.exposure_of_imported_features(manifest)
    plan = Plan(
        name=name,
        id=uuid.uuid4().hex,
        created=time.time(),
        space=space.written,
        seed=seed or 0,
        data=manifest,
        split=split,
        more_folds=tuple(more_folds),
        shared_storage=bool(os.environ.get("CHOLEC_STORAGE_URL")),
        weights={},
        plugins=fingerprints(space.phase_model_extremes),
        warm_start=warm.starting_points,
        inherited=tuple(sorted(exposure.seen)),
        backbone_trained_on=tuple(sorted(exposure.trained_on)),
        borrowed=borrowed.backbones,
    )
    leaks.refuse_exposure(plan, exposure)

    for backbone in backbones:
        _check_inputs(backbone, manifest, split)
    if space.top.sampler == "grid":
        distributions.grid(space.phase_tree)
        distributions.grid(space.backbone_tree)
    _check_networks(space, backbones, dataset, split)

    pinned = _pin_all_weights(workspace, space.backbone_extremes)
    file_names = {name: weights.file_name for name, weights in pinned.items()}
    notices = tuple(weights.notice for weights in pinned.values() if weights.notice)
    search = Search(workspace, plan.model_copy(update={"weights": file_names, "notices": notices}), space)
    if not space.trains_backbones and not space.backbone_source:
        untrained_requests(search)  # refuses a space with too many
    return search
