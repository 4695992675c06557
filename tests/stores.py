"""What a search left in Optuna and MLflow, read with those libraries alone."""

import optuna
from mlflow import MlflowClient

from search.workspace.folder import Workspace
from search.workspace.sqlite import sqlite_url

MIRRORED = {"COMPLETE": "FINISHED", "PRUNED": "KILLED", "FAIL": "FAILED"}


def optuna_trials(workspace, name, level="phase_model", url=None):
    url = url or sqlite_url(Workspace.open(workspace).optuna_file)
    (study,) = (each for each in optuna.get_all_study_names(url) if each.startswith(f"{name}/{level}/"))
    return optuna.load_study(study_name=study, storage=url).trials


def mlflow_client(workspace):
    url = sqlite_url(Workspace.open(workspace).mlflow_file)
    return MlflowClient(url, url)


def child_runs(client, parent, level="phase_model"):
    query = f"tags.mlflow.parentRunId = '{parent}' and tags.level = '{level}'"
    runs = client.search_runs([client.get_run(parent).info.experiment_id], query, max_results=5000)
    return sorted(runs, key=lambda run: int(run.data.tags["trial"]))


def assert_mirrored(trials, runs, count):
    """Exactly `count` trials, none unfinished, each with one run in the same state and with the same objective."""
    assert [trial.number for trial in trials] == [int(run.data.tags["trial"]) for run in runs] == list(range(count))
    assert [MIRRORED[trial.state.name] for trial in trials] == [run.info.status for run in runs]
    for trial, run in zip(trials, runs, strict=True):
        if trial.state.name == "COMPLETE":
            assert trial.value == run.data.metrics["val/cascade_accuracy"]


def cache_entries(workspace):
    """Each finished entry, and what would change if it were computed again."""
    indices = [file for file in workspace.glob("cache/*/*/entry.json") if file.parent.suffix != ".partial"]
    return {f"{file.parts[-3]}/{file.parts[-2]}": file.stat().st_mtime_ns for file in indices}
