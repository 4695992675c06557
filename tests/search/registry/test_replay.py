from dataclasses import replace

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

import search
from cholec.cascade.calibration import confidence
from cholec.cascade.strategies import Evidence, Strategy, pair_picks
from search.registry import promotion
from search.registry.replay import Replayed, disagreements
from tests import stores
from tests.commands import here

STRATEGY = Strategy(kind="calibrated", buffer_size=3, thresholds=(0.5, 0.6, 0.7, 0.6))
LOOKS_AHEAD = "\n_Linear.forward = lambda self, rows, state=None: self.layer(rows.roll(-1, 0))[None]\n"
NEEDS_DATA = "\nSETTINGS = Path(__file__).with_name('settings.json').read_text()\n"


def spoil_packages(monkeypatch, spoil):
    """Change each model's files between its packaging and its replay."""
    package = promotion.package

    def spoiled(recognizer, scratch):
        packaged = package(recognizer, scratch)
        spoil(packaged.folder)
        return packaged

    monkeypatch.setattr(promotion, "package", spoiled)


def assert_refused(workspace, name, message):
    assert message in here("promote", name, "--model", "m", "--force", workspace=workspace, code=2)
    assert search.list_models(workspace=workspace) == {"models": {}}
    assert not stores.mlflow_client(workspace).get_experiment_by_name("cholec model: m")


@pytest.mark.parametrize(
    ("file", "addition", "message"),
    [
        ("own_models.py", LOOKS_AHEAD, "does not give what the search scored"),
        ("own_models.py", NEEDS_DATA, "settings.json"),
        ("cholec/cascade/calibration.py", "\nensemble_logits = lambda members: -members[0]\n", "does not give"),
    ],
    ids=["looks ahead", "needs a data file", "another cholec"],
)
def test_code_that_does_not_give_what_was_scored_is_not_registered(two_searches, monkeypatch, file, addition, message):
    def edit(folder):
        (code,) = folder.glob(f"**/{file}")
        code.write_text(code.read_text() + addition)

    spoil_packages(monkeypatch, edit)
    assert_refused(two_searches, "own", message)


def test_another_backbone_is_not_registered(searched, monkeypatch):
    def scale_backbone(folder):
        (file,) = folder.glob("**/weights.safetensors")
        weights = load_file(file)
        save_file({key: 2 * value if key.startswith("encoder.") else value for key, value in weights.items()}, file)

    spoil_packages(monkeypatch, scale_backbone)
    assert_refused(searched, "first", "off those of the search")


def outputs(seed, noise=0.0):
    """Evidence with many near ties, and the transition models' logits; the middle pair has no model."""
    rng, rounding = np.random.default_rng(seed), np.random.default_rng(seed + 100)
    logits, first, last = (
        rng.normal(0, 1.5, (400, width)) + rounding.uniform(-noise, noise, (400, width)) for width in (4, 2, 2)
    )
    pair_logits = [first, None, last]
    return Evidence(np.zeros(400, int), logits, pair_picks(logits, pair_logits), 1.0), pair_logits


def streamed(evidence, strategy=STRATEGY):
    ids, deciders = strategy.apply(evidence)
    return Replayed(ids, confidence(evidence.logits), deciders)


@pytest.mark.parametrize("seed", range(5))
def test_near_ties_that_fall_the_other_way_are_no_disagreement(seed):
    scored, pair_logits = outputs(seed)
    replayed = streamed(outputs(seed, noise=0.05)[0])
    assert (replayed.ids != streamed(scored).ids).any()
    assert not disagreements(replayed, scored, pair_logits, STRATEGY, 0.03).any()
    assert disagreements(replayed, scored, pair_logits, STRATEGY, 0.001).any()


def test_other_phases_with_the_same_confidences_are_a_disagreement():
    scored, pair_logits = outputs(0)
    swapped = replace(scored, picks=pair_picks(scored.logits, pair_logits[::-1]))
    reordered = replace(scored, logits=scored.logits[:, ::-1])
    other_rules = [STRATEGY.model_copy(update=change) for change in ({"buffer_size": 9}, {"thresholds": (0,) * 4})]
    for replayed in (streamed(swapped), streamed(reordered), *(streamed(scored, rule) for rule in other_rules)):
        assert disagreements(replayed, scored, pair_logits, STRATEGY, 0.03).any()
