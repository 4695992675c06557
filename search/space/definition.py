"""A search space: one YAML file, checked whole before anything starts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from cholec.backbones.settings import Backbone
from cholec.cascade.sweep import Sweep
from cholec.errors import InputError
from cholec.files.reading import parse_yaml, read_yaml
from cholec.settings import Settings, refuse_unknown
from cholec.temporal.network import PhaseModels
from search.space import distributions
from search.space import overrides as overriding
from search.space.shipped import space_file

MAX_VALUES = 5_000
MAX_DEPTH = 20
MAX_TRIALS = 100_000
Sampler = Literal["tpe", "random", "qmc", "gp", "grid"]


class Pruning(Settings):
    """ASHA. Rungs stand at epochs grace, grace x reduction, ..., and the best 1 / reduction at each go on."""

    grace: int = Field(3, ge=1)
    reduction: int = Field(2, ge=2)


class Budget(Settings):
    trials: int = Field(20, ge=1, le=MAX_TRIALS)
    pruning: Pruning | Literal[False] = Pruning()
    reference: tuple[dict[str, Any], ...] = Field((), description="Fixed trials, never pruned or dropped.")


class BackboneBudget(Budget):
    trials: int = Field(8, ge=1, le=MAX_TRIALS)
    keep: int = Field(2, ge=1)
    out_of_fold: int = Field(1, ge=1, le=32, description="Above 1, kept backbones also go on out of so many folds.")
    scored_by: dict[str, Any] = Field(default_factory=dict, description="The phase model that ranks backbones.")

    def fold_training(self, trials: int) -> int:
        """What the kept backbones' folds cost, in trials: each fold leaves out its share of the videos."""
        return min(self.keep, trials) * (self.out_of_fold - 1)


class Top(Settings):
    description: str = ""
    split: str | dict[str, Any] | None = None
    folds: int = Field(1, ge=1, le=100, description="Above 1, the objective is cross-validated.")
    sampler: Sampler = "tpe"
    backbone: str | dict[str, Any] = Field(default_factory=dict)
    phase_model: dict[str, Any] = Field(default_factory=dict)
    cascade: dict[str, Any] = Field(default_factory=dict)


def _check_size(tree: object) -> None:
    """YAML's aliases let a small file stand for an endless tree."""
    pending, count = [(tree, 0)], 0
    while pending:
        node, depth = pending.pop()
        if (count := count + 1) > MAX_VALUES or depth > MAX_DEPTH:
            raise InputError(f"The space is past the limit of {MAX_VALUES:,} values, {MAX_DEPTH} levels deep.")
        if isinstance(node, dict | list):
            pending += [(child, depth + 1) for child in (node.values() if isinstance(node, dict) else node)]
        elif not isinstance(node, str | int | float | None):
            raise InputError(f"The space holds '{node}', which is neither a number nor a word. Put it in quotes.")


def _unaliased(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {str(key): _unaliased(value) for key, value in tree.items()}
    return list(map(_unaliased, tree)) if isinstance(tree, list) else tree


def read_space(source: object, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """The tree of a file, a shipped space's name or a mapping, with `key=value` overrides applied."""
    tree = source if isinstance(source, Mapping) else read_yaml(space_file(str(source)))
    if not isinstance(tree, dict):
        raise InputError(f"{source}: a space is a mapping with keys such as backbone and phase_model.")
    _check_size(tree)
    tree = _unaliased(tree)
    for override in overrides:
        key, equals, written = override.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes key=value, such as phase_model.epochs=5; got '{override}'.")
        _check_size(value := parse_yaml(written, f"--set {key}"))
        overriding.override(tree, key.strip().split(".")[:MAX_DEPTH], _unaliased(value))
    _check_size(tree)
    return tree


def identity(tree: dict[str, Any]) -> dict[str, Any]:
    """What makes two spaces the same search."""
    kept = {key: value for key, value in tree.items() if key != "description"}
    return kept | {"phase_model": {k: v for k, v in (tree.get("phase_model") or {}).items() if k != "trials"}}


def _split_off(section: dict[str, Any], budget: type[Budget], where: str) -> tuple[Any, Any]:
    own = {key: value for key, value in section.items() if key in budget.model_fields}
    if own.get("pruning") in (True, None):
        own.pop("pruning", None)
    elif isinstance(own["pruning"], dict):
        Pruning.parse(own["pruning"], f"{where}.pruning")
    rest = {key: value for key, value in section.items() if key not in own}
    return budget.parse(own, where), distributions.parse(rest, where)


def _references(tree: dict[str, Any], budget: Budget) -> list[dict[str, Any]]:
    """A reference trial has its own values, then its section's constants, then the defaults."""
    return [distributions.merged(distributions.constants(tree), own) for own in budget.reference]


def backbone_from(section: dict[str, Any], where: str = "backbone") -> Backbone:
    refuse_unknown(section, [*Backbone.model_fields, *BackboneBudget.model_fields], where)
    return Backbone.parse(section, where)


def phase_models_from(drawn: dict[str, Any]) -> tuple[PhaseModels, Sweep]:
    models = PhaseModels.from_section(drawn["phase_model"], "phase_model", tuple(Budget.model_fields))
    return models, Sweep.parse(drawn["cascade"], "cascade")


@dataclass(frozen=True)
class Space:
    top: Top
    backbone_source: str | None  # the search whose backbones are taken
    backbone_budget: BackboneBudget
    backbone_tree: Any
    phase_budget: Budget
    phase_tree: dict[str, Any]  # phase_model and cascade

    @classmethod
    def parse(cls, tree: dict[str, Any]) -> "Space":
        top = Top.parse({key: value for key, value in tree.items() if value is not None}, "space")
        backbone = {"model": top.backbone} if isinstance(top.backbone, str) else top.backbone
        if any(map(distributions.is_distribution, (backbone, top.phase_model, top.cascade))):
            raise InputError("A section cannot be a distribution. Put the distribution under one of its keys.")
        source = backbone.get("from")
        if source is not None and len(backbone) > 1:
            raise InputError("backbone: 'from' takes another search's backbones as they are, so it must stand alone.")
        backbone_budget, backbone_tree = _split_off({} if source else backbone, BackboneBudget, "backbone")
        phase_budget, phase_tree = _split_off(top.phase_model, Budget, "phase_model")
        drawn = {"phase_model": phase_tree, "cascade": distributions.parse(top.cascade, "cascade")}
        space = cls(top, source and str(source), backbone_budget, backbone_tree, phase_budget, drawn)
        for settings in [*distributions.extremes(drawn), *space.phase_references]:
            phase_models_from(settings)
        space.backbone_extremes()
        space.backbone_judge()
        return space

    @property
    def backbone_references(self) -> list[dict[str, Any]]:
        return _references(self.backbone_tree, self.backbone_budget)

    @property
    def phase_references(self) -> list[dict[str, Any]]:
        cascade = distributions.constants(self.phase_tree["cascade"])
        references = _references(self.phase_tree["phase_model"], self.phase_budget)
        return [{"phase_model": settings, "cascade": cascade} for settings in references]

    def backbone_extremes(self) -> list[Backbone]:
        if self.backbone_source:
            return []
        return list(map(backbone_from, [*self.backbone_references, *distributions.extremes(self.backbone_tree)]))

    def backbone_judge(self) -> PhaseModels:
        return PhaseModels.from_section(self.backbone_budget.scored_by, "backbone.scored_by")

    @property
    def trains_backbones(self) -> bool:
        return any(backbone.trains for backbone in self.backbone_extremes())
