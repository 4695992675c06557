import json
from collections import Counter

import search
from tests import stores
from tests.commands import (
    in_process,
)
from tests.search.searches import records


def test_testing_prints_the_tables_writes_predictions_and_is_recorded(searched, generated, capsys):
    printed = in_process(capsys, "test", "first", "--trial", 0, workspace=searched)
    assert all(word in printed for word in ("Table 1", "Table 2", "Table 3", "mAP", "your choice", "generated data"))
    result = search.score_on_test("first", workspace=searched)
    assert {"baseline", "transition", "confidence", "cascade"} <= result.keys()
    assert result["evaluation"]["videos"] == ["video06"]
    assert search.score(result["predictions"], generated, truth_fps=5)["accuracy"] == result["cascade"]["accuracy"]
    status = search.search_status("first", workspace=searched)
    assert [use["trial"] for use in status["tests"]] == [0, status["best"]["trial"]]
    assert (
        stores.mlflow_client(searched).get_run(status["best"]["run_id"]).data.metrics["test/cascade_accuracy"]
        == result["accuracy"]
    )


def test_a_refit_retrains_every_stage_for_the_chosen_epochs(searched):
    before = stores.cache_entries(searched)
    result = search.score_on_test("first", workspace=searched, refit=True)
    new = {
        entry: json.loads((searched / "cache" / entry / "entry.json").read_text())["notes"]
        for entry in stores.cache_entries(searched).keys() - before.keys()
    }
    chosen = records(searched, "first")[result["trial"]].outcome.result
    assert Counter(entry.partition("/")[0] for entry in new) == {
        "backbone": 1,
        "features": 6,
        "network": len(chosen.cache_keys),
    }
    (backbone,) = (notes["curve"] for entry, notes in new.items() if entry.startswith("backbone"))
    assert [epoch["score"] for epoch in backbone] == [None] * chosen.backbone_epoch.number
    assert search.search_status("first", workspace=searched)["tests"][0]["refit"]
