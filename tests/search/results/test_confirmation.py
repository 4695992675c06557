import pytest

import search
from tests import stores
from tests.commands import here, in_process


def test_confirmation_picks_the_winner_until_the_search_is_extended(searched, capsys):
    before = stores.cache_entries(searched)
    search.promote("first", "m", workspace=searched)  # the confirmed winner must be able to take its place
    confirmation = here("confirm", "first", "--top", 2, "--seeds", 2, workspace=searched)
    assert all(entry.startswith("network") for entry in stores.cache_entries(searched).keys() - before.keys())
    winner, second = confirmation["finalists"]
    assert winner["mean"] == pytest.approx(sum(winner["objectives"]) / 2)
    assert winner["mean"] >= second["mean"]
    assert winner["sd"] > 0
    assert winner["seed_luck"] == winner["search_objective"] - winner["mean"]
    assert winner["gain"]["low"] <= winner["mean"] - winner["baseline"] + 1e-9 <= winner["gain"]["high"] + 2e-9
    tested = search.score_on_test("first", workspace=searched)
    assert (tested["trial"], tested["chosen_by"]) == (confirmation["winner"], "confirmation")
    assert "the confirmed winner" in in_process(capsys, "promote", "first", "--model", "m", workspace=searched)
    assert "Seed luck" in in_process(capsys, "status", "first", workspace=searched)
    here("search", searched / "space.yaml", "--data", "data", "--name", "first", "--trials", 31, workspace=searched)
    assert search.score_on_test("first", workspace=searched)["chosen_by"] == "search"


def test_confirmation_can_retrain_backbones_on_folds(searched):
    before = stores.cache_entries(searched)
    confirmation = here("confirm", "first", "--top", 1, "--backbones", "folds", workspace=searched)
    assert len(confirmation["finalists"][0]["objectives"]) == 3
    assert sum(entry.startswith("backbone") for entry in stores.cache_entries(searched).keys() - before.keys()) == 3
