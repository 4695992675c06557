"""What each level of a search draws its trials from, and which backbones go on from the first to the second."""

import json

from cholec.backbones.settings import FROZEN_SETTINGS
from cholec.cascade.sweep import Sweep
from cholec.errors import InputError
from cholec.settings import Tree
from search.plan import Search
from search.planning.weights import request_for
from search.space import distributions
from search.space.definition import backbone_from, phase_models_from
from search.study.storage import ranked
from search.study.trials import Domain
from search.trial.records import Recipe, Record
from search.trial.sources import FeatureRequest, MadeFeatures

_MAX_FROZEN_BACKBONES = 64
_MOST_POINTS_COUNTED = 2000  # a larger space still ends when it is exhausted, but is not counted beforehand


def possible_trials(wanted: int, tree: Tree, references: list[Tree]) -> int:
    """Return how many of the `wanted` trials can run: the `references`, and each point of `tree` once."""
    try:
        points = distributions.grid(tree, min(wanted, _MOST_POINTS_COUNTED))
    except InputError:  # it is continuous, or large
        return wanted
    return min(wanted, len(references) + len(points))


def untrained_requests(search: Search) -> list[FeatureRequest]:
    """Return every backbone of a `search` that has none to train."""
    space = search.space
    tree = {key: value for key, value in space.backbone_tree.items() if key in FROZEN_SETTINGS}
    points = [distributions.at(tree, point) for point in distributions.grid(tree, _MAX_FROZEN_BACKBONES)]
    references = space.backbone_references
    distinct: dict[str, FeatureRequest] = {}
    for index, drawn in enumerate([*references, *points]):
        request = request_for(search, backbone_from(drawn), reference=index < len(references))
        distinct.setdefault(json.dumps(request.settings.in_effect()), request)
    return list(distinct.values())


def backbone_domain(search: Search) -> Domain:
    """Return what the backbone trials of `search` are drawn from. Each is scored with the same phase models."""
    space = search.space
    tree, references = space.backbone_tree, space.backbone_references

    def recipe(drawn: Tree, reference: bool) -> Recipe:
        request = request_for(search, backbone_from(drawn), reference)
        return Recipe(source=request, models=space.backbone_judge, sweep=Sweep())

    trials = possible_trials(max(space.backbone_budget.trials, len(references)), tree, references)
    return Domain("backbone", tree, references, [], space.top.sampler, recipe, trials)


def kept_backbones(records: list[Record], keep: int) -> tuple[MadeFeatures, ...]:
    """Return the best `keep` distinct backbones among `records`, and every reference."""
    distinct: dict[str, MadeFeatures] = {}
    for record in ranked(records):
        assert record.outcome.result
        source = record.outcome.result.source
        identity = source.backbone.key if source.backbone else str(source.settings.in_effect())
        if identity not in distinct or source.request.reference:
            distinct[identity] = source
    return tuple(source for rank, source in enumerate(distinct.values()) if rank < keep or source.request.reference)


def phase_domain(search: Search, trials: int) -> Domain:
    """Return what up to so many phase-model `trials` of `search` are drawn from, once its backbones are fixed.

    A reference trial runs on the reference backbone if there is one, and else on the best.
    """
    space, backbones = search.space, search.plan.backbones
    sources = {f"{rank}: {source.label}": source for rank, source in enumerate(backbones, start=1)}
    default = next((source for source in backbones if source.request.reference), backbones[0])
    tree, references = space.phase_tree, space.phase_references
    if len(sources) > 1:
        tree = {"backbone": distributions.parse({"choice": list(sources)}, "backbone"), **tree}

    def recipe(drawn: Tree, reference: bool) -> Recipe:
        models, sweep = phase_models_from(drawn)
        return Recipe(source=sources.get(drawn.get("backbone", ""), default), models=models, sweep=sweep)

    return Domain("phase_model", tree, references, list(search.plan.warm_start), space.top.sampler, recipe, trials)
