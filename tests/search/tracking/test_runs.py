import json

import search
from search.report.tables import STRATEGIES
from tests import stores
from tests.commands import (
    free_port,
    in_process,
)
from tests.search.searches import Level, planned, records
from tests.spaces import TOOLS, write_space


def test_mlflow_mirrors_optuna_with_settings_curves_and_every_strategy(searched):
    status, client = search.search_status("first", workspace=searched), stores.mlflow_client(searched)
    runs = stores.child_runs(client, status["run_id"])
    stores.assert_mirrored(stores.optuna_trials(searched, "first"), runs, 30)
    stores.assert_mirrored(
        stores.optuna_trials(searched, "first", "backbone"), stores.child_runs(client, status["run_id"], "backbone"), 2
    )
    best = client.get_run(status["best"]["run_id"]).data
    assert (
        best.metrics["val/cascade_accuracy"]
        == status["best"]["objective"]
        == max(r.objective or 0 for r in records(searched, "first"))
    )
    expected = {"val_calibration/ece_after", "val/transition_share", "val_backbone/tool_map", "chosen/temperature"}
    assert expected | {f"val/{name}_accuracy" for name in STRATEGIES} <= best.metrics.keys()
    assert {"seed", "backbone.task", "phase_model.lr", "cascade.threshold"} <= best.params.keys()
    assert {"code_version", "data_fingerprint"} <= best.tags.keys()
    assert best.tags["data"] == "data (generated)"
    assert [point.step for point in client.get_metric_history(status["best"]["run_id"], "curve/val_score")] == [
        1,
        2,
        3,
        4,
    ]
    assert client.get_run(status["run_id"]).info.status == "FINISHED"


def test_a_password_in_the_servers_address_is_neither_shown_nor_stored(prepared, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{free_port()}")
    monkeypatch.setattr("search.tracking.mirror._PATIENCE_SECONDS", 0)
    level = Level(planned(prepared, TOOLS))
    level.run()
    printed = in_process(
        capsys,
        "search",
        write_space(prepared, TOOLS),
        "--data",
        "data",
        "--name",
        "s",
        "--trials",
        1,
        workspace=prepared,
    )
    assert "MLflow is behind" in printed and "127.0.0.1" in printed
    stored = "".join(file.read_text() for file in (prepared / "searches/s").rglob("*.*"))
    assert "hunter2" not in printed + stored + json.dumps(search.search_status("s", workspace=prepared))

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    status = search.run_search(TOOLS, "data", "s", workspace=prepared, trials=1)
    assert not status["mlflow_behind"]
    runs = stores.child_runs(stores.mlflow_client(prepared), status["run_id"])
    stores.assert_mirrored(stores.optuna_trials(prepared, "s"), runs, 1)
