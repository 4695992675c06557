import shutil

import search


def test_a_trial_with_its_backbone_runs_again_from_mlflow_to_the_same_result(searched):
    best = search.search_status("first", workspace=searched)["best"]
    for kept in ("cache", "searches"):
        shutil.rmtree(searched / kept)
    assert search.rerun(best["run_id"], workspace=searched)["objective"] == best["objective"]
