import json

import pytest

import search
from tests import stores
from tests.commands import here


def leaderboard(workspace, name):
    return search.search_status(name, workspace=workspace)["leaderboard"]


def note_confirmation(workspace, name, means, backbones="reuse", extended=False):
    """Store what `cholec confirm` would if it measured these `means`, which are by trial and best first."""
    status = search.search_status(name, workspace=workspace)
    gain = {"mean": 0, "low": None, "high": None}
    row = {"kind": "tecno", "search_objective": 0.5, "sd": 0, "seed_luck": 0, "baseline": 0.5, "gain": gain}
    confirmation = {
        "search": name,
        "generated": True,
        "time": status["updated"] + 1,
        "finished_trials": sum(status["trials"][state] for state in ("complete", "pruned", "failed")) - extended,
        "seeds": 2,
        "backbones": backbones,
        "winner": next(iter(means)),
        "finalists": [row | {"trial": trial, "mean": mean, "objectives": [mean] * 2} for trial, mean in means.items()],
    }
    file = workspace / "searches" / name / "confirmation.json"
    file.write_text(json.dumps({"format": 1, "confirmation": confirmation}))


@pytest.fixture
def lucky_and_unlucky(two_searches):
    """The two searches' names and winners, the higher objective first."""
    best = {name: leaderboard(two_searches, name)[0] for name in ("tools", "own")}
    assert best["tools"]["objective"] != best["own"]["objective"]
    names = sorted(best, key=lambda name: -best[name]["objective"])
    return [(name, best[name]["trial"]) for name in names]


@pytest.mark.parametrize("extended", [False, True])
def test_a_later_confirmation_of_another_search_lets_the_better_model_in(two_searches, lucky_and_unlucky, extended):
    (lucky, lucky_trial), (unlucky, unlucky_trial) = lucky_and_unlucky
    search.promote(lucky, "m", workspace=two_searches)
    note_confirmation(two_searches, lucky, {lucky_trial: 0.3}, extended=extended)
    note_confirmation(two_searches, unlucky, {unlucky_trial: 0.4})
    assert search.promote(unlucky, "m", workspace=two_searches)["version"] == 2


def test_a_later_confirmation_of_another_search_keeps_the_worse_model_out(two_searches, lucky_and_unlucky):
    (lucky, lucky_trial), (unlucky, unlucky_trial) = lucky_and_unlucky
    search.promote(unlucky, "m", workspace=two_searches)
    note_confirmation(two_searches, lucky, {lucky_trial: 0.3})
    note_confirmation(two_searches, unlucky, {unlucky_trial: 0.4})
    assert "30.00% against 40.00%" in here("promote", lucky, "--model", "m", workspace=two_searches, code=2)

    search.promote(unlucky, "m", workspace=two_searches)
    assert stores.mlflow_client(two_searches).get_model_version("m", "1").tags["confirmed_objective"] == "0.4"


def test_a_later_confirmation_on_folds_decides_within_its_search(two_searches):
    rows = leaderboard(two_searches, "tools")
    assert rows[0]["objective"] > rows[-1]["objective"]
    search.promote("tools", "m", workspace=two_searches)
    note_confirmation(two_searches, "tools", {rows[-1]["trial"]: 0.4, rows[0]["trial"]: 0.3}, backbones="folds")
    assert search.promote("tools", "m", workspace=two_searches)["trial"] == rows[-1]["trial"]


def test_another_kind_of_model_needs_force(two_searches):
    search.promote("first", "m", workspace=two_searches)
    assert "differ in their kind of input" in here("promote", "own", "--model", "m", workspace=two_searches, code=2)
    assert here("promote", "own", "--model", "m", "--force", workspace=two_searches)["previous"] == 1
