from cholec.learning import Epoch
from search.plan import Search
from search.space.definition import Pruning, phase_models_from
from search.study.pruning import Rungs
from search.trial.records import Record
from search.workspace.folder import Workspace
from tests import stores
from tests.search.searches import Level, planned
from tests.spaces import TINY_BACKBONE, TOOLS

RATES = {"lr": {"log": [1e-4, 1]}, "epochs": 4}


def level_of(workspace, **settings):
    return Level(planned(workspace, TOOLS | {"phase_model": RATES | {"pruning": {"grace": 2}} | settings}))


def test_asha_judges_at_rungs_among_like_trials(prepared):
    template = level_of(prepared).study.ask()
    gru, _ = phase_models_from({"phase_model": {"architecture": "gru"}, "cascade": {}})
    rungs, numbers = Rungs(Pruning(grace=2, reduction=2)), iter(range(99))

    def goes_on(*scores, **change):
        curve = [Epoch(number=n, loss=0, score=score) for n, score in enumerate(scores, start=1)]
        return rungs.goes_on(Record(**dict(template) | {"number": next(numbers), "curve": curve} | change))

    assert [goes_on(0, 0.8), goes_on(0, 0.7)] == [True, True]  # too few to judge by
    assert goes_on(0.1)  # in its grace period
    assert goes_on(0.1, 0.2, recipe=template.recipe.model_copy(update={"models": gru}))
    assert not goes_on(0.1, 0.2)
    assert goes_on(0.1, 0.1, reference=True)
    assert goes_on(0.9, 0.1)  # by its best epoch so far


def test_a_backbone_is_never_discarded_at_its_last_epoch(prepared):
    backbone = TINY_BACKBONE | RATES | {"task": "phase", "pruning": {"grace": 2}}
    level = Level(planned(prepared, TOOLS | {"backbone": backbone}))
    level.run(0.5, 0.5, 0.9, 0.9)
    level.run(0.5, 0.5, 0.9, 0.9)
    level.run(0.6, 0.6, 0.6, 0.6)
    level.run(0.1, 0.1, 0.9, 0.9)
    assert level.states() == ["complete", "complete", "complete", "pruned"]


def test_a_trial_that_keeps_its_last_epoch_is_judged_by_that(prepared):
    level = level_of(prepared, keep_epoch="last")
    level.run(0.9, 0.5)
    level.run(0.9, 0.5)
    level.run(0.1, 0.6)
    level.run(0.99, 0.2)
    assert level.states() == ["complete", "complete", "complete", "pruned"]


def test_a_pruned_trial_has_no_value_that_could_outrank_the_winner(prepared):
    level = level_of(prepared)
    level.run(0.9, 0.9, objective=0.5)
    level.run(0.9, 0.9, objective=0.6)
    level.run(0.8, 0.7)
    trials = stores.optuna_trials(prepared, "s")
    assert [trial.value for trial in trials] == [0.5, 0.6, None]
    assert trials[2].intermediate_values == {2: 0.8}


def test_rungs_are_rebuilt_on_a_resume(prepared):
    first = level_of(prepared)
    first.run(0.9, 0.9)
    first.run(0.9, 0.9)
    resumed = Level(Search.open(Workspace(prepared), "s"))
    resumed.run(0.1, 0.1)
    assert resumed.states()[-1] == "pruned"
