"""What each level of a search draws its trials from, and which backbones go on from the first to the second."""

from contextlib import suppress
from typing import Any

from cholec.cascade.sweep import Sweep
from cholec.errors import InputError
from search.plan import Search
from search.planning.new_search import source_for
from search.space import distributions
from search.space.definition import Space, backbone_from, phase_models_from
from search.study.trials import Domain, ranked
from search.trial.records import Recipe, Record, Source


def backbone_domain(search: Search, space: Space) -> tuple[Domain, int]:
    """The domain and its number of trials. A space with no more points than trials is tried point by point."""
    judge, references, trials = space.backbone_judge(), space.backbone_references, space.backbone_budget.trials

    def recipe(drawn: dict[str, Any], reference: bool) -> Recipe:
        return Recipe(source=source_for(search, backbone_from(drawn), reference), models=judge, sweep=Sweep())

    points: list[distributions.Params] = []
    with suppress(InputError):
        points = distributions.grid(
            space.backbone_tree, distributions.MAX_GRID if space.top.sampler == "grid" else trials
        )
        trials = min(trials, len(references) + len(points))
    domain = Domain("backbone", space.backbone_tree, references, points, space.top.sampler, recipe)
    return domain, max(trials, len(references))


def kept_backbones(records: list[Record], keep: int) -> tuple[Source, ...]:
    """The best `keep` distinct backbones, and every reference."""
    distinct: dict[str, Source] = {}
    for record in ranked(records):
        assert record.outcome.result
        source = record.outcome.result.source
        name = source.key or str(source.settings.in_effect())
        if name not in distinct or source.reference:
            distinct[name] = source
    return tuple(source for rank, source in enumerate(distinct.values()) if rank < keep or source.reference)


def phase_domain(search: Search, space: Space, trials: int) -> tuple[Domain, int]:
    """A reference trial runs on the reference backbone if there is one, and else on the best."""
    sources = {f"{rank}: {source.label}": source for rank, source in enumerate(search.plan.backbones, start=1)}
    default = next((source for source in sources.values() if source.reference), search.plan.backbones[0])
    tree = space.phase_tree
    if len(sources) > 1:
        tree = {"backbone": distributions.parse({"choice": list(sources)}, "backbone"), **tree}

    def recipe(drawn: dict[str, Any], reference: bool) -> Recipe:
        models, sweep = phase_models_from(drawn)
        return Recipe(source=sources.get(drawn.get("backbone", ""), default), models=models, sweep=sweep)

    references, points = space.phase_references, list(search.plan.warm_start)
    if space.top.sampler == "grid":
        points = distributions.grid(tree)
        trials = min(trials, len(references) + len(points))
    return Domain("phase_model", tree, references, points, space.top.sampler, recipe), trials
