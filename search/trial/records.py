"""What a trial is given, and what is kept of it."""

import copy
from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal

from pydantic import Field

from cholec.cascade.evaluation import Evaluation
from cholec.cascade.strategies import Strategy
from cholec.cascade.sweep import Sweep
from cholec.learning import Epoch
from cholec.settings import Document, Migration, Settings
from cholec.temporal.migration import without_loss_stride
from cholec.temporal.network import PhaseModels
from search.trial.kinds import Level, Params, TrialStatus
from search.trial.sources import MadeFeatures, Source, migrated_source


class Recipe(Settings):
    """All that a trial is asked to do."""

    source: Source
    models: PhaseModels
    sweep: Sweep

    def with_source(self, source: Source) -> "Recipe":
        """Return the same phase models on the features of `source`."""
        return self.model_copy(update={"source": source})

    def with_companions(self, best_first: Iterable["Recipe"]) -> "Recipe":
        """Fill the ensemble with the baselines of those `best_first` recipes that have the same features.

        The cache already holds those networks, so they cost nothing to train.
        """
        if self.models.ensemble == 1:
            return self
        members = [self.models.baseline]
        for other in best_first:
            if other.source == self.source and other.models.baseline not in members:
                members.append(other.models.baseline)
            if len(members) == self.models.ensemble:
                break
        models = self.models.model_copy(update={"companions": tuple(members[1:])})
        return self.model_copy(update={"models": models})


class Result(Settings):
    """A complete trial's scores, and what was chosen and trained to reach them."""

    source: MadeFeatures
    evaluation: Evaluation  # each video scored with settings chosen on the others
    strategies: dict[str, Strategy]  # chosen on all the videos
    own_accuracy: float = 0  # of its baseline without the rest of its ensemble
    temperature: float
    backbone_epoch: Epoch | None
    cache_keys: list[str]  # of its phase networks: for each fold, the ensemble's members and then the pairs

    @property
    def objective(self) -> float:
        return self.evaluation.strategies["cascade"].accuracy


class Outcome(Settings):
    """How a trial ended, as its worker saw it."""

    result: Result | None = None
    error: str | None = None
    traceback: str | None = None
    computed: dict[str, int] = Field(default_factory=dict)  # stages that missed the cache, by kind
    device: str = ""
    began: float = 0
    ended: float = 0


def _record_from_format_1(stored: Document) -> Document:
    record = copy.deepcopy(stored)
    recipe, outcome = record["recipe"], record["outcome"]
    del outcome["disk_full"]
    if outcome["result"]:
        outcome["result"]["source"] = migrated_source(outcome["result"]["source"])
    if recipe:
        recipe["source"] = migrated_source(recipe["source"])
        recipe["models"] = without_loss_stride(recipe["models"])
    return record


class Record(Settings):
    """Everything about one trial. Optuna's storage holds it as the trial's `record` attribute."""

    migrations: ClassVar[Mapping[int, Migration]] = {1: _record_from_format_1}

    format: Literal[2] = 2
    level: Level
    number: int
    state: TrialStatus = "running"
    reference: bool
    params: Params
    recipe: Recipe | None  # None if the sampler's choices do not go together
    code_version: str
    started: float
    finished: float | None = None
    search_seconds: float = 0  # on the search's own clock, when it finished
    curve: list[Epoch] = Field(default_factory=list)
    fold_scores: list[float] = Field(default_factory=list)  # the objective over the folds so far
    outcome: Outcome = Outcome()

    @property
    def objective(self) -> float | None:
        return self.outcome.result.objective if self.outcome.result else None

    @property
    def group(self) -> str:
        """The backbone's task or the architecture's name. Trials of one group are alike enough to compare early."""
        if self.recipe is None:
            return ""
        return self.recipe.source.settings.task if self.level == "backbone" else self.recipe.models.baseline.name
