from dataclasses import replace

import numpy as np
from scipy.special import softmax

from cholec.backbones.settings import Backbone
from cholec.cascade.sweep import Sweep
from cholec.data.splits import Split
from cholec.temporal.network import PhaseModels
from search.trial.chain import run_trial
from search.trial.records import Recipe
from search.trial.sources import FeatureRequest
from search.workspace.cache import Cache
from search.workspace.folder import Workspace
from tests.search.searches import stages_of


def recipe(**section):
    models = PhaseModels.from_section({"epochs": 1, "layers": 1} | section, "test")
    return Recipe(source=FeatureRequest(settings=Backbone(model="tool_signals")), models=models, sweep=Sweep())


def test_only_the_networks_that_a_change_reaches_are_trained_again(prepared):
    home = Workspace(prepared)
    first = stages_of(prepared, Split(train=["video02"], val=["video03"]))

    def trained(recipe, **change):
        run_trial(stages := replace(first, cache=Cache(home.cache), **change), recipe)
        return stages.cache.computed["network"]

    every = trained(recipe())
    assert every >= 5
    assert trained(recipe().model_copy(update={"sweep": Sweep(threshold=0.5)})) == 0
    assert trained(recipe(transition={"context": "clip"})) == every - 1
    assert trained(recipe(), seed=1) == every
    assert trained(recipe(), split=Split(train=["video02"], val=["video04"])) == every
    assert trained(recipe(), split=Split(train=["video02"], val=["video03"], test=["video01"])) == 0
    head = {"architecture": "trans_svnet", "tecno": {"layers": 1}, "tecno_training": {"epochs": 1}, "epochs": 1}
    assert (
        trained(recipe().model_copy(update={"models": PhaseModels.from_section(head, "test")})) == every
    )  # on the same TeCNOs


def test_an_ensemble_takes_the_best_other_baselines_from_the_cache_and_averages_their_probabilities(prepared):
    stages = stages_of(prepared, Split(train=["video02"], val=["video03"]))
    own, others = recipe(ensemble=3), [recipe(architecture="min_gru", stride=2), recipe(memory="both"), recipe(lr=0.1)]
    elsewhere = recipe(lr=0.2).model_copy(update={"source": FeatureRequest(settings=Backbone())})
    ensemble = own.with_companions([elsewhere, own, others[0], *others])
    assert ensemble.models.companions == tuple(other.models.baseline for other in others[:2])
    alone = [softmax(run_trial(stages, each).evidence["video03"].logits, axis=1) for each in (own, *others[:2])]
    before = stages.cache.computed.copy()
    together = run_trial(stages, ensemble).evidence["video03"].logits
    np.testing.assert_allclose(softmax(together, axis=1), np.mean(alone, axis=0), atol=1e-6)
    assert stages.cache.computed == before
