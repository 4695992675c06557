import json
import math

import numpy as np
import optuna
import pytest

from search.planning.levels import phase_domain
from search.study.trials import Study
from tests.search.searches import Level, completed, planned
from tests.spaces import TOOLS

RATES = {"lr": {"log": [1e-5, 1]}, "feature_dropout": {"uniform": [0, 0.9]}, "time_masking": {"uniform": [0, 0.9]}}
FINITE = {"lr": {"choice": [0.1, 0.2, 0.3]}, "layers": {"int": [1, 4]}}
SAMPLERS = ["tpe", "random", "qmc", "gp", "grid"]


def unit_point(params):
    """The three RATES, each scaled to run from 0 to 1."""
    lr, dropout, masking = (params[f"phase_model.{name}"] for name in RATES)
    return np.array([1 + math.log10(lr) / 5, dropout / 0.9, masking / 0.9])


def closeness(params):
    """A known function, whose top is 1. It rewards the three settings only together."""
    offsets = unit_point(params) - [0.7, 0.2, 0.55]
    return 1 - float(np.sqrt(offsets @ offsets))


def sampled(search, seed, trials):
    """The parameters of so many trials after the reference, which scores as a middling one does."""
    study = Study(optuna.storages.InMemoryStorage(), "s", phase_domain(search, 1 + trials), seed)
    study.tell(completed(study.ask(), 0.5))
    points = []
    for _ in range(trials):
        record = study.ask()
        study.tell(completed(record, closeness(record.params)))
        points.append(record.params)
    return points


def with_a_reference(workspace, sampler):
    space = TOOLS | {"sampler": sampler, "phase_model": RATES | {"reference": [{"lr": 1e-3}]}}
    return planned(workspace, space, name=sampler)


@pytest.mark.parametrize(
    ("sampler", "seeds", "trials"), [("tpe", 6, 40), pytest.param("gp", 2, 18, marks=pytest.mark.slow)]
)
def test_a_learning_sampler_beats_random_draws_after_a_reference_trial(prepared, sampler, seeds, trials):
    def mean_shortfall(name, seeds):
        search = with_a_reference(prepared, name)
        return np.mean([1 - max(map(closeness, sampled(search, seed, trials))) for seed in range(seeds)])

    assert mean_shortfall(sampler, seeds) < 0.6 * mean_shortfall("random", 6)


def test_tpe_models_the_settings_jointly_after_a_reference_trial(prepared, monkeypatch):
    spaces, sample_jointly = [], optuna.samplers.TPESampler.sample_relative

    def watched(sampler, study, trial, space):
        spaces.append(set(space))
        return sample_jointly(sampler, study, trial, space)

    monkeypatch.setattr(optuna.samplers.TPESampler, "sample_relative", watched)
    sampled(with_a_reference(prepared, "tpe"), seed=0, trials=3)
    assert spaces[-1] == {f"phase_model.{name}" for name in RATES}


def test_qmc_covers_the_space_more_evenly_than_random_draws_after_a_reference_trial(prepared):
    def trials_in_each_eighth(sampler):
        points = np.array([unit_point(params) for params in sampled(with_a_reference(prepared, sampler), 0, 16)])
        return {np.count_nonzero((8 * axis).astype(int) == eighth) for axis in points.T for eighth in range(8)}

    assert trials_in_each_eighth("qmc") == {2}
    assert len(trials_in_each_eighth("random")) > 2


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_no_point_is_repeated_across_resumes_and_an_unfinished_trial_keeps_its_own(prepared, sampler):
    search, points = planned(prepared, TOOLS | {"sampler": sampler, "phase_model": FINITE}), []
    for _ in range(3):
        abandoned = Level(search).study.ask()
        study = Level(search).study
        for _ in range(4):
            record = study.ask()
            points.append(record.params)
            study.tell(completed(record, record.params["phase_model.lr"]))
        assert points[abandoned.number] == abandoned.params
    assert len({json.dumps(point, sort_keys=True) for point in points}) == 12
    assert not Level(search).study.wants_more


def test_qmc_goes_on_with_its_sequence_after_a_resume(prepared):
    search = planned(prepared, TOOLS | {"sampler": "qmc", "phase_model": RATES})
    resumed = []
    for _ in range(8):
        study = Level(search).study
        resumed.append(study.ask())
        study.tell(completed(resumed[-1], 0.5))
    assert sorted(int(8 * unit_point(record.params)[0]) for record in resumed) == list(range(8))


def test_a_space_of_constants_runs_once(prepared):
    level = Level(planned(prepared, TOOLS | {"phase_model": {"epochs": 1}}), trials=20)
    level.run()
    assert not level.schedule.has_work
