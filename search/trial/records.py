"""What a trial is given, and what is kept of it."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from cholec.backbones.settings import Backbone
from cholec.cascade.evaluation import Evaluation
from cholec.cascade.strategies import Strategy
from cholec.cascade.sweep import Sweep
from cholec.device import Precision
from cholec.learning import Epoch
from cholec.settings import Settings
from cholec.temporal.network import PhaseModels

Level = Literal["backbone", "phase_model"]
State = Literal["running", "complete", "pruned", "failed"]


class Source(Settings):
    """Where a trial's features come from. `precision`, `key`, `threads` and `seed` are set once it exists."""

    settings: Backbone
    weights: str | None = None  # the starting weights' file in the workspace
    precision: Precision | None = None
    key: str | None = None  # the trained backbone's, in the cache
    threads: int | None = None  # that trained it; on a CPU, another number gives another result
    seed: int | None = None
    folds: int = 1  # above 1, each training video's features come from a backbone that did not train on it
    reference: bool = False

    def untrained(self) -> "Source":
        """For training the same backbone under another seed or on other videos."""
        return self.model_copy(update=dict.fromkeys(["key", "precision", "threads", "seed"])) if self.key else self

    @property
    def label(self) -> str:
        how = self.settings.task + ", out of fold" * (self.folds > 1)
        return self.settings.model + (f" ({how})" if self.settings.input == "pixels" else "")


class Recipe(Settings):
    source: Source
    models: PhaseModels
    sweep: Sweep

    def with_companions(self, best_first: Iterable["Recipe"]) -> "Recipe":
        """Its ensemble filled from other recipes' baselines on the same features, which the cache already holds."""
        members, others = [self.models.baseline], iter(best_first)
        while len(members) < self.models.ensemble and (other := next(others, None)):
            if other.source == self.source and other.models.baseline not in members:
                members.append(other.models.baseline)
        return self.model_copy(update={"models": self.models.model_copy(update={"companions": tuple(members[1:])})})


class Result(Settings):
    source: Source
    evaluation: Evaluation  # each video scored with settings chosen on the others
    strategies: dict[str, Strategy]  # chosen on all the videos
    own_accuracy: float = 0  # of its baseline without companions
    temperature: float
    backbone_epoch: Epoch | None
    cache_keys: list[str]  # of its phase networks

    @property
    def objective(self) -> float:
        return self.evaluation.strategies["cascade"].accuracy


class Outcome(Settings):
    """How a trial ended, as its worker saw it."""

    result: Result | None = None
    error: str | None = None
    traceback: str | None = None
    disk_full: bool = False
    computed: dict[str, int] = Field(default_factory=dict)  # stages that missed the cache, by kind
    device: str = ""
    began: float = 0
    ended: float = 0


class Record(Settings):
    format: Literal[1] = 1
    level: Level
    number: int
    state: State = "running"
    reference: bool
    params: dict[str, Any]  # what the sampler chose
    recipe: Recipe | None  # None if those choices do not go together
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
        """Trials of one group are alike enough to be compared early."""
        if self.recipe is None:
            return ""
        return self.recipe.source.settings.task if self.level == "backbone" else self.recipe.models.baseline.name
