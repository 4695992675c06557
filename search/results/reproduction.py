"""Running a finished trial again, from what MLflow holds of it."""

import json
import tempfile
from pathlib import Path
from typing import Any

from mlflow.exceptions import MlflowException

from cholec.data.splits import Split
from cholec.errors import InputError
from search.planning.new_search import pin_weights
from search.tracking.client import client_for, needs_mlflow
from search.tracking.run_contents import TRIAL_FILE
from search.trial.chain import run_trial
from search.trial.records import Record
from search.trial.stages import Stages
from search.workspace.cache import Cache
from search.workspace.datasets import load_dataset
from search.workspace.folder import Location, Workspace
from search.workspace.version import code_version


def rerun(run_id: str, *, workspace: Location = None, data: str | None = None) -> dict[str, Any]:
    """Train the trial from nothing, in a cache of its own, and set its objective beside the recorded one.

    `data` names the dataset in this workspace, if it has another name here. Its content must be the same.
    """
    home = Workspace.open(workspace)
    with tempfile.TemporaryDirectory(dir=home.root if home.root.is_dir() else None) as scratch, needs_mlflow():
        try:
            stored = json.loads(Path(client_for(home).download_artifacts(run_id, TRIAL_FILE, scratch)).read_bytes())
        except (MlflowException, OSError) as error:
            raise InputError(f"Found no finished trial under the MLflow run '{run_id}': {str(error)[:200]}") from None
        record, split = Record.parse_stored(stored["record"], run_id), Split.model_validate(stored["split"])
        if not record.recipe or not (recorded := record.outcome.result):
            raise InputError(f"That trial is {record.state}. Only complete trials can be run again.")
        dataset = load_dataset(home, data or stored["data"])
        manifest, source = dataset.manifest, recorded.source
        if (
            not set(split.seen) <= manifest.videos.keys()
            or manifest.fingerprint(split.seen) != stored["data_fingerprint"]
        ):
            raise InputError(f"The dataset '{manifest.name}' is not the data that this trial ran on.")
        pinned = source.weights is None or (home.weights / source.weights).exists()
        if not pinned and pin_weights(home, source.settings) != source.weights:
            raise InputError(f"The weights of {source.settings.model} are not the ones that this trial started from.")
        stages = Stages(Cache(Path(scratch)), home.weights, dataset, split, stored["seed"])
        recipe = record.recipe.model_copy(update={"source": source})
        objective = run_trial(stages, recipe, split.folds(stored["folds"])[1:]).result.objective
    return {
        "run_id": run_id,
        "generated": manifest.procedure.generated,
        "objective": objective,
        "recorded_objective": recorded.objective,
        "code_version": code_version(),
        "recorded_code_version": record.code_version,
    }
