"""A search space, checked whole before anything starts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeVar

from pydantic import Field

from cholec.backbones.settings import Backbone
from cholec.cascade.sweep import Sweep
from cholec.errors import InputError
from cholec.settings import Settings, Tree, refuse_unknown
from cholec.temporal.network import PhaseModels
from search.space import distributions

MAX_TRIALS = 100_000
Sampler = Literal["tpe", "random", "qmc", "gp", "grid"]


class Pruning(Settings):
    """ASHA. Rungs stand at epochs grace, grace x reduction, ..., and the best 1 / reduction at each go on."""

    grace: int = Field(3, ge=1)
    reduction: int = Field(2, ge=2)


class Budget(Settings):
    """The keys of a section that say how it is searched."""

    trials: int = Field(20, ge=1, le=MAX_TRIALS)
    pruning: Pruning | Literal[False] = Pruning()
    reference: tuple[Tree, ...] = Field((), description="Fixed trials, never pruned or dropped.")


class BackboneBudget(Budget):
    trials: int = Field(8, ge=1, le=MAX_TRIALS)
    keep: int = Field(2, ge=1)
    out_of_fold: int = Field(1, ge=1, le=32, description="Above 1, features are also made out of fold.")
    scored_by: Tree = Field(default_factory=dict, description="The phase model that ranks backbones.")

    def out_of_fold_cost(self, trials: int) -> int:
        """Return what out-of-fold backbones cost after so many `trials`, counted in trials.

        Each leaves out its share of the videos, so n of them cost as much as n - 1 whole ones.
        """
        return min(self.keep, trials) * (self.out_of_fold - 1)


class TopLevel(Settings):
    """The keys at the top of a space."""

    description: str = ""
    split: str | Tree | None = None
    folds: int = Field(1, ge=1, le=100, description="Above 1, the objective is cross-validated.")
    sampler: Sampler = "tpe"
    backbone: str | Tree = Field(default_factory=dict)
    phase_model: Tree = Field(default_factory=dict)
    cascade: Tree = Field(default_factory=dict)


_Budget = TypeVar("_Budget", bound=Budget)


def _budget_and_tree(section: Tree, kind: type[_Budget], where: str) -> tuple[_Budget, Tree]:
    budget = {key: value for key, value in section.items() if key in kind.model_fields}
    settings = {key: value for key, value in section.items() if key not in budget}
    if budget.get("pruning") in (True, None):
        budget.pop("pruning", None)
    elif isinstance(budget["pruning"], dict):
        Pruning.parse(budget["pruning"], f"{where}.pruning")  # for a message that is about this type alone
    return kind.parse(budget, where), distributions.parse(settings, where)


def _references(tree: Tree, budget: Budget) -> list[Tree]:
    """A reference trial has its own values, then its section's constants, then the defaults."""
    constants = distributions.constants(tree)
    return [distributions.merged(constants, reference) for reference in budget.reference]


def backbone_from(drawn: Tree) -> Backbone:
    """Validate settings that were `drawn` from a space's `backbone` section."""
    refuse_unknown(drawn, [*Backbone.model_fields, *BackboneBudget.model_fields], "backbone")
    return Backbone.parse(drawn, "backbone")


def phase_models_from(drawn: Tree) -> tuple[PhaseModels, Sweep]:
    """Validate settings that were `drawn` from a space's `phase_model` and `cascade` sections."""
    models = PhaseModels.from_section(drawn["phase_model"], "phase_model", tuple(Budget.model_fields))
    return models, Sweep.parse(drawn["cascade"], "cascade")


@dataclass(frozen=True)
class Space:
    written: Tree  # as the user gave it, with overrides applied
    top: TopLevel
    backbone_source: str | None  # the search whose backbones are taken
    backbone_budget: BackboneBudget
    backbone_tree: Tree  # with a node in place of each distribution
    phase_budget: Budget
    phase_tree: Tree  # likewise, of phase_model and cascade

    @classmethod
    def parse(cls, written: Tree) -> "Space":
        """Check a space as it was `written`: every option, and both ends of every range."""
        top = TopLevel.parse({key: value for key, value in written.items() if value is not None}, "space")
        backbone = {"model": top.backbone} if isinstance(top.backbone, str) else top.backbone
        if any(map(distributions.is_distribution, (backbone, top.phase_model, top.cascade))):
            raise InputError("A section cannot be a distribution. Put the distribution under one of its keys.")
        source = backbone.get("from")
        if source is not None and len(backbone) > 1:
            raise InputError("backbone: 'from' takes another search's backbones as they are, so it must stand alone.")
        backbone_budget, backbone_tree = _budget_and_tree({} if source else backbone, BackboneBudget, "backbone")
        phase_budget, phase_model_tree = _budget_and_tree(top.phase_model, Budget, "phase_model")
        space = cls(
            written=written,
            top=top,
            backbone_source=str(source) if source else None,
            backbone_budget=backbone_budget,
            backbone_tree=backbone_tree,
            phase_budget=phase_budget,
            phase_tree={"phase_model": phase_model_tree, "cascade": distributions.parse(top.cascade, "cascade")},
        )
        _ = space.phase_model_extremes, space.backbone_extremes  # making them validates them
        return space

    @property
    def backbone_references(self) -> list[Tree]:
        return _references(self.backbone_tree, self.backbone_budget)

    @property
    def phase_references(self) -> list[Tree]:
        cascade = distributions.constants(self.phase_tree["cascade"])
        references = _references(self.phase_tree["phase_model"], self.phase_budget)
        return [{"phase_model": settings, "cascade": cascade} for settings in references]

    @cached_property
    def backbone_extremes(self) -> list[Backbone]:
        """Backbones that between them hold the references, every option, and both ends of every range."""
        if self.backbone_source:
            return []
        drawn = [*self.backbone_references, *distributions.extremes(self.backbone_tree)]
        return [backbone_from(settings) for settings in drawn]

    @cached_property
    def phase_model_extremes(self) -> list[PhaseModels]:
        """The same for phase models, with those that rank the backbones."""
        drawn = [*distributions.extremes(self.phase_tree), *self.phase_references]
        return [*(phase_models_from(settings)[0] for settings in drawn), self.backbone_judge]

    @cached_property
    def backbone_judge(self) -> PhaseModels:
        """The phase models by whose objective backbones are ranked."""
        return PhaseModels.from_section(self.backbone_budget.scored_by, "backbone.scored_by")

    @property
    def trains_backbones(self) -> bool:
        return any(backbone.trains for backbone in self.backbone_extremes)
