from tests import stores
from tests.search.searches import Level, completed, planned
from tests.spaces import TOOLS


def test_a_trial_whose_record_was_stored_just_before_a_kill_is_finished_and_not_run_again(prepared):
    search = planned(prepared, TOOLS)
    study = Level(search).study
    study.store(completed(study.ask(), 0.75))  # the first step of `tell`
    assert Level(search).study.unfinished == []
    (trial,) = stores.optuna_trials(prepared, "s")
    assert (trial.state.name, trial.value) == ("COMPLETE", 0.75)


def test_a_warm_start_is_tried_first_within_the_new_ranges(prepared):
    earlier = Level(planned(prepared, TOOLS | {"phase_model": {"lr": {"log": [0.1, 1]}, "layers": {"int": [1, 9]}}}))
    earlier.run()
    (best,) = earlier.study.records()
    space = TOOLS | {"phase_model": {"lr": {"log": [1e-4, 1e-3]}, "layers": {"int": [1, 14]}}}
    first = Level(planned(prepared, space, name="next", warm_start="s")).study.ask()
    assert first.params["phase_model.layers"] == best.params["phase_model.layers"]
    assert first.params["phase_model.lr"] <= 1e-3
