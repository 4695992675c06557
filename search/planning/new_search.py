"""Everything that is checked and pinned before a search starts, or resumes."""

import difflib
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterable
from typing import Any

from cholec.backbones.network import Learner
from cholec.backbones.settings import FROZEN_SETTINGS, Backbone
from cholec.backbones.weights import locate_weights
from cholec.data.dataset import Manifest
from cholec.data.splits import PARTS, Split, resolve_split, select
from cholec.errors import InputError
from cholec.files.writing import atomic
from search.plan import Plan, Search
from search.space import distributions
from search.space.definition import Space, backbone_from, identity
from search.study.trials import ranked, read_records
from search.trial.records import Source
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

_DEFAULT_SPLIT = "40/8/32"
_WARM_START_TRIALS = 5
_MAX_FROZEN_BACKBONES = 64


def _weights_name(settings: Backbone) -> str:
    return f"{settings.model} {settings.weights}"


def pin_weights(workspace: Workspace, settings: Backbone) -> str | None:
    """A copy in the workspace, named by its content, is what every node reads and every key refers to."""
    if (file := locate_weights(settings)) is None:
        return None
    with file.open("rb") as content:
        pinned = workspace.weights / f"{hashlib.file_digest(content, 'sha256').hexdigest()[:24]}{file.suffix}"
    if not pinned.exists():
        with atomic(pinned) as draft:
            shutil.copyfile(file, draft)
    return pinned.name


def source_for(search: Search, settings: Backbone, reference: bool = False) -> Source:
    pinned, name = search.plan.weights, _weights_name(settings)
    weights = pinned[name] if name in pinned else pin_weights(search.workspace, settings)
    return Source(settings=settings, weights=weights, reference=reference)


def untrained_sources(search: Search, space: Space) -> list[Source]:
    """Every backbone of a space that has none to train."""
    tree = {key: value for key, value in space.backbone_tree.items() if key in FROZEN_SETTINGS}
    points = distributions.grid(tree, _MAX_FROZEN_BACKBONES)
    drawn = [*space.backbone_references, *(distributions.at(tree, point) for point in points)]
    distinct: dict[str, Source] = {}
    for index, settings in enumerate(map(backbone_from, drawn)):
        source = source_for(search, settings, reference=index < len(space.backbone_references))
        distinct.setdefault(json.dumps(settings.in_effect()), source)
    return list(distinct.values())


def _check_inputs(backbone: Backbone, data: Manifest, split: Split) -> None:
    for video in split.seen:
        entry, missing = data.videos[video], None
        if backbone.input == "pixels" and not entry.frames:
            missing = "pictures. For annotations alone, use `backbone: tool_signals`"
        elif backbone.input == "imported" and not entry.features:
            missing = "imported features"
        elif (backbone.input == "tool_signals" or backbone.learns_tools) and not entry.has_tools:
            missing = "tool labels. Use a backbone with `task: phase` or `task: frozen`"
        if missing:
            raise InputError(f"backbone: the dataset '{data.name}' has no {missing}.")


def _check_builds(search: Search, backbones: Iterable[Backbone]) -> None:
    """Weights of another model, or a size that the model cannot take, should not wait for a trial to show."""
    import torch

    distinct = {(b.model, b.weights, b.image_size, b.frozen_stages): b for b in backbones if b.input == "pixels"}
    for backbone in distinct.values():
        if backbone.weights in ("pretrained", "random"):
            with torch.device("meta"):
                Learner(backbone, None, 2, 1)
            continue
        try:
            Learner(backbone, search.stages().starting_weights(source_for(search, backbone)), 2, 1)
        except InputError:
            raise
        except Exception as error:  # whatever torch or safetensors makes of the user's file
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"backbone.weights: {backbone.weights} does not fit {backbone.model}: {cause}") from None


def _refuse_leaks(plan: Plan) -> None:
    owners: dict[str, tuple[str, str]] = {}
    for part in PARTS:
        for video in getattr(plan.split, part):
            entry = plan.data.videos[video]
            other, other_part = owners.setdefault(entry.frames or entry.features or entry.labels, (video, part))
            if other_part != part:
                raise InputError(
                    f"split: {other} ({other_part}) and {video} ({part}) overlap: their content is the same."
                )
    for video in plan.split.test:
        if not plan.data.marks(video).isdisjoint(plan.inherited):
            raise InputError(
                f"The test video {video} was used to train or choose this search's backbone, features or warm start. "
                "Test on other videos."
            )
    for video in plan.split.seen if plan.folds > 1 else plan.split.val:
        if not plan.data.marks(video).isdisjoint(plan.backbone_trained_on):
            remedy = "Use folds: 1" if video in plan.split.train else "Validate on other videos"
            raise InputError(f"The backbone or features trained on {video}, so they cannot be scored on it. {remedy}.")


def _imported_marks(data: Manifest) -> list[set[str]]:
    """Of the videos that imported features trained on, and of those that they were chosen on."""
    keys = ("features_trained_on", "features_chosen_on")
    stated = (select(getattr(data.procedure, key), list(data.videos), key) for key in keys)
    return [{mark for video in videos for mark in data.marks(video)} for videos in stated]


def refuse_leaks_stated_since(search: Search) -> None:
    """For imported features, whose dataset may have been prepared again with a corrected statement."""
    plan = search.plan
    if plan.data.name in search.workspace.datasets():
        now = load_dataset(search.workspace, plan.data.name).manifest
        if {video.features for video in now.videos.values()} & {video.features for video in plan.data.videos.values()}:
            _refuse_leaks(plan.model_copy(update={"inherited": tuple(set().union(*_imported_marks(now)))}))


def _ancestry(plan: Plan, workspace: Workspace, space: Space, warm_start: str | None) -> dict[str, Any]:
    """What the plan takes from earlier searches and imported features, with the videos that those saw."""
    seen: set[str] = set()
    trained_on: set[str] = set()
    taken: dict[str, Any] = {}
    sources = [backbone.input for backbone in space.backbone_extremes()]
    if space.backbone_source:
        old = Search.open(workspace, space.backbone_source).plan
        if not old.backbones:
            raise InputError(f"backbone.from: the search '{old.name}' has not finished its backbones.")
        same_folds = old.data.fingerprint(old.split.train) == plan.data.fingerprint(plan.split.train)
        taken["borrowed"] = tuple(source for source in old.backbones if source.folds == 1 or same_folds)
        sources = [source.settings.input for source in old.backbones]
        seen |= set(old.inherited)
        trained_on |= set(old.backbone_trained_on)
        if Space.parse(old.space).trains_backbones:
            seen |= old.marks(old.split.seen)
            trained_on |= old.marks(old.split.train)
    if "imported" in sources:
        trained, chosen = _imported_marks(plan.data)
        trained_on |= trained
        seen |= trained | chosen
    if warm_start:
        earlier = Search.open(workspace, warm_start)
        seen |= {*earlier.plan.inherited, *earlier.plan.marks(earlier.plan.split.seen)}
        best = [record.params for record in ranked(read_records(earlier, "phase_model")) if record.params]
        taken["warm_start"] = tuple(best[:_WARM_START_TRIALS])
    return taken | {"inherited": tuple(sorted(seen)), "backbone_trained_on": tuple(sorted(trained_on))}


def new_search(
    workspace: Workspace, name: str, tree: dict[str, Any], data: str, seed: int | None, warm_start: str | None
) -> Search:
    """Checked, and not yet saved."""
    space, manifest = Space.parse(tree), load_dataset(workspace, data).manifest
    split = resolve_split(
        space.top.split or manifest.procedure.split or _DEFAULT_SPLIT, list(manifest.videos), manifest.procedure.groups
    )
    split.folds(space.top.folds)
    if space.top.folds > 1 and space.trains_backbones:
        raise InputError("folds: a trained backbone would be scored on its own training videos. Use folds: 1.")
    if space.trains_backbones and space.backbone_budget.out_of_fold > len(split.train):
        raise InputError(f"backbone.out_of_fold: at most {len(split.train)}, one fold for each training video.")
    plan = Plan(
        name=name,
        id=uuid.uuid4().hex,
        created=time.time(),
        space=tree,
        seed=seed or 0,
        data=manifest,
        split=split,
        folds=space.top.folds,
        shared_storage=bool(os.environ.get("CHOLEC_STORAGE_URL")),
        weights={},
    )
    plan = plan.model_copy(update=_ancestry(plan, workspace, space, warm_start))
    _refuse_leaks(plan)
    backbones = space.backbone_extremes()
    for backbone in [*backbones, *(source.settings for source in plan.borrowed)]:
        _check_inputs(backbone, manifest, split)
    if space.top.sampler == "grid":
        distributions.grid(space.phase_tree)
        distributions.grid(space.backbone_tree)
    named = {_weights_name(backbone): backbone for backbone in backbones}
    search = Search(
        workspace, plan.model_copy(update={"weights": {n: pin_weights(workspace, b) for n, b in named.items()}})
    )
    _check_builds(search, backbones)
    if not space.trains_backbones and not space.backbone_source:
        untrained_sources(search, space)
    return search


def _described(tree: dict[str, Any], manifest: Manifest, split: Split, seed: int) -> list[str]:
    videos = {
        video: manifest.videos[video].fingerprint for video in split.seen + split.test if video in manifest.videos
    }
    about = manifest.procedure
    stated = about.model_dump(include={"phases", "tools", "features_trained_on", "features_chosen_on"})
    data = stated | {"name": manifest.name, "videos": videos}
    written = None if tree.get("split") else about.split
    return json.dumps(
        {"space": identity(tree), "seed": seed, "data": data, "split": written}, indent=1, sort_keys=True
    ).splitlines()


def check_unchanged(search: Search, tree: dict[str, Any], data: str, seed: int | None) -> None:
    plan = search.plan
    before = _described(plan.space, plan.data, plan.split, plan.seed)
    now = _described(
        tree, load_dataset(search.workspace, data).manifest, plan.split, plan.seed if seed is None else seed
    )
    if changes := list(difflib.unified_diff(before, now, lineterm=""))[2:]:
        shown = "\n".join(line for line in changes[:60] if not line.startswith("@@"))
        raise InputError(
            f"The search '{plan.name}' was started with another space, seed or data:\n{shown}\n"
            f"Use a new --name; add --warm-start {plan.name} to begin from its best trials."
        )
