"""What `cholec status` shows. The fields are the keys of its JSON. Nothing here imports a heavy library."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from cholec.metrics.intervals import Difference
from cholec.settings import Document, Frozen
from search.errors import without_secrets
from search.trial.kinds import ChosenBy, Level, Params

SearchState = Literal["running", "finished", "failed", "interrupted"]
Retraining = Literal["reuse", "seeds", "folds"]  # what a confirmation does about backbones
_Message = Annotated[str, AfterValidator(without_secrets)]


class TrialCounts(Frozen):
    complete: int = 0
    pruned: int = 0
    failed: int = 0
    running: int = 0

    @property
    def finished(self) -> int:
        return self.complete + self.pruned + self.failed


class TrialRow(Frozen):
    trial: int
    level: Level
    kind: str  # a backbone's task, or a phase model's architecture
    reference: bool
    backbone: str | None
    params: Params
    epoch: int
    score: float | None  # of that epoch
    objective: float | None = None
    baseline: float | None = None
    transition_share: float | None = None
    buffer_size: int | None = None
    thresholds: tuple[float, ...] = ()
    error: str | None = None
    run_id: str | None = None


class ConfirmedTrial(Frozen):
    trial: int
    kind: str
    search_objective: float
    objectives: tuple[float, ...] = ()
    mean: float | None = None  # None if one of its runs failed
    sd: float | None = None
    seed_luck: float | None = None  # its score in the search, minus what fresh seeds give on the same videos
    baseline: float | None = None
    gain: Difference | None = None  # of the cascade over its baseline
    error: str | None = None


class Confirmation(Frozen):
    search: str
    generated: bool
    time: float
    finished_trials: int  # it holds only while the search has no more
    complete_trials: int | None = None  # nor more of these, as when trials that failed have run again
    seeds: int
    backbones: Retraining
    winner: int
    finalists: tuple[ConfirmedTrial, ...]  # best first

    def holds_after(self, trials: TrialCounts) -> bool:
        """Return whether the winner still stands in a search that now has these `trials`."""
        return self.finished_trials == trials.finished and self.complete_trials in (None, trials.complete)


class UseOfTestVideos(Frozen):
    time: float
    trial: int
    purpose: str
    chosen_by: ChosenBy | None = None
    refit: bool = False
    accuracy: float | None = None  # None unless they were scored to the end
    evaluation: Document | None = None  # an `Evaluation`, which would import numba
    gain: Difference | None = None
    tools: dict[str, float] | None = None


class Status(Frozen):
    name: str
    data: str
    generated: bool
    state: SearchState
    updated: float
    validation_videos: tuple[str, ...]
    folds: int
    cross_fitted: bool  # each validation video was scored with the N and t chosen on the others
    trials: TrialCounts
    backbone_trials: TrialCounts
    best: TrialRow | None
    leaderboard: tuple[TrialRow, ...]
    backbone_leaderboard: tuple[TrialRow, ...]
    running: tuple[TrialRow, ...]
    failures: tuple[TrialRow, ...]
    notices: tuple[str, ...] = ()
    stage: str | None = None
    problem: _Message | None = None  # why it failed
    target_trials: int | None = None
    seconds: float = 0  # over all resumes
    idle_gpu_seconds: float = 0
    run_id: str | None = None
    mlflow_behind: _Message | None = None  # why
    confirmation: Confirmation | None = None
    tests: tuple[UseOfTestVideos, ...] = ()


class SearchList(Frozen):
    """Every search of a workspace, oldest first. The other fields are the latest one's."""

    name: str | None = None
    trials: TrialCounts | None = None
    best: TrialRow | None = None
    searches: tuple[Status, ...]
