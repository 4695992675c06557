"""Searches and their parts without Ray, for the tests of what Ray does not decide."""

from collections import Counter
from functools import cache

from cholec.cascade.evaluation import Calibration, Evaluation, StrategyScore
from cholec.cascade.strategies import Strategy
from cholec.learning import Epoch
from search.plan import Search
from search.planning.levels import backbone_domain, phase_domain, untrained_requests
from search.planning.new_search import new_search
from search.running.messages import Report
from search.running.scheduling import Observer, Schedule
from search.space.reading import read_space
from search.status.board import Board
from search.study.storage import open_storage, read_records, study_name
from search.study.trials import Study
from search.trial.records import Outcome, Result
from search.trial.sources import FeatureRequest, MadeFeatures
from search.trial.stages import Stages
from search.workspace.cache import Cache
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace


def records(workspace, name, level="phase_model"):
    return read_records(Search.open(Workspace.open(workspace), name), level)


def computed(workspace, name):
    both = records(workspace, name, "backbone") + records(workspace, name)
    return sum((Counter(record.outcome.computed) for record in both), Counter())


def stages_of(workspace, split):
    home = Workspace.open(workspace)
    return Stages(Cache(home.cache), home.weights, load_dataset(home, "data"), split, 0)


def planned(workspace, space, name="s", **options):
    """A stored search without any trial. Where it trains no backbone, its first level is over."""
    search = new_search(Workspace.open(workspace), name, read_space(space), "data", **options)
    open_storage(search)
    search.save()
    if not search.space.trains_backbones:
        search.fix_backbones(tuple(untrained_requests(search)))
    return search


@cache
def _tool_signals():
    return MadeFeatures(request=FeatureRequest(settings={"model": "tool_signals"}), precision="fp32")


def _outcome(objective):
    score = StrategyScore(accuracy=objective, per_video=[objective], transition_share=0)
    calibration = Calibration(nll_before=1, nll_after=1, ece_before=0, ece_after=0)
    evaluation = Evaluation(
        videos=["video04"], pairs=[], strategies={"cascade": score, "baseline": score}, calibration=calibration
    )
    strategies = {"cascade": Strategy(kind="calibrated", buffer_size=1, thresholds=(0,))}
    result = Result(
        source=_tool_signals(),
        evaluation=evaluation,
        strategies=strategies,
        temperature=1,
        backbone_epoch=None,
        cache_keys=[],
    )
    return Outcome(result=result)


def completed(record, objective):
    return record.model_copy(update={"state": "complete", "outcome": _outcome(objective)})


class Level:
    """One level's real schedule and Optuna storage, with the test in the workers' place. A new one is a resume."""

    def __init__(self, search, trials=100, deadline=float("inf")):
        space = search.space
        domain = phase_domain(search, trials) if search.plan.backbones else backbone_domain(search)
        budget = space.phase_budget if search.plan.backbones else space.backbone_budget
        self.now, self.mirrored, self.board = 0, {}, Board(search.plan)
        self.study = Study(open_storage(search), study_name(search, domain.level), domain, search.plan.seed)
        observer = Observer(lambda: self.now, self.board.update, self._mirror, lambda source: None)
        self.schedule = Schedule(search, self.study, deadline, budget.pruning or None, observer)

    def _mirror(self, record):
        self.mirrored[record.number] = record.state

    def run(self, *scores, objective=0.5, error=None, device="gpu 0"):
        """Start a trial, report an epoch for each score while it may go on, and end it. Returns its number."""
        job = self.schedule.start("key")
        for number, score in enumerate(scores, start=1):
            if not self.schedule.hear("key", Report(epochs=(Epoch(number=number, loss=1, score=score),))):
                return job.number
        outcome = Outcome(error=error) if error else _outcome(objective)
        self.schedule.hear("key", Report(outcome=outcome.model_copy(update={"device": device})))
        return job.number

    def states(self):
        return [record.state for record in self.study.records()]
