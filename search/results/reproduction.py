"""Running a finished trial again, from what MLflow holds of it."""

import json
from pathlib import Path

from mlflow.exceptions import MlflowException

from cholec.data.dataset import Dataset
from cholec.errors import InputError
from cholec.files.writing import scratch_folder
from cholec.settings import Frozen
from search.errors import one_line
from search.planning.weights import pin_weights
from search.tracking.client import client_for, needs_mlflow
from search.tracking.run_contents import TRIAL_FILE, TrialFile
from search.trial.chain import run_trial
from search.trial.sources import FeatureRequest
from search.trial.stages import Stages
from search.workspace.cache import Cache
from search.workspace.datasets import load_dataset
from search.workspace.folder import Location, Workspace
from search.workspace.stored import parse_stored
from search.workspace.version import code_version


class Reproduction(Frozen):
    run_id: str
    generated: bool
    objective: float
    recorded_objective: float
    code_version: str
    recorded_code_version: str


@needs_mlflow()
def _download(workspace: Workspace, run_id: str, folder: Path) -> TrialFile:
    client = client_for(workspace)
    try:
        file = Path(client.download_artifacts(run_id, TRIAL_FILE, str(folder)))
        stored = {"format": 1} | json.loads(file.read_bytes())
    except (MlflowException, OSError, ValueError) as error:
        raise InputError(f"Found no finished trial under the MLflow run '{run_id}': {one_line(error, 200)}") from None
    return parse_stored(TrialFile, stored, f"The {TRIAL_FILE} of the run '{run_id}'", "Pick another trial.")


def _same_dataset(workspace: Workspace, name: str, trial: TrialFile) -> Dataset:
    dataset = load_dataset(workspace, name)
    has_the_videos = set(trial.split.seen) <= dataset.manifest.videos.keys()
    if not has_the_videos or dataset.manifest.fingerprint(trial.split.seen) != trial.data_fingerprint:
        raise InputError(f"The dataset '{name}' is not the data that this trial ran on.")
    return dataset


def _require_same_weights(workspace: Workspace, request: FeatureRequest) -> None:
    if request.weights is None or (workspace.weights / request.weights).exists():
        return
    if pin_weights(workspace, request.settings).file_name != request.weights:
        raise InputError(f"The weights of {request.settings.model} are not the ones that this trial started from.")


def rerun(run_id: str, *, workspace: Location = None, data: str | None = None) -> Reproduction:
    """Train a trial from nothing, in a cache of its own, and set its objective beside the recorded one.

    Args:
        run_id: The trial's run in MLflow.
        workspace: The workspace's folder, if it is not the default one.
        data: The dataset, if it has another name in this workspace. Its content must be the same.
    """
    home = Workspace.open(workspace)
    home.require_writable()
    with scratch_folder(home.root) as scratch:
        trial = _download(home, run_id, scratch)
        record, recorded = trial.record, trial.record.outcome.result
        if not record.recipe or not recorded:
            raise InputError(f"That trial is {record.state}. Only complete trials can be run again.")
        dataset = _same_dataset(home, data or trial.data, trial)
        _require_same_weights(home, recorded.source.request)
        stages = Stages(Cache(scratch), home.weights, dataset, trial.split, trial.seed)
        run = run_trial(stages, record.recipe.with_source(recorded.source), trial.more_folds)
    return Reproduction(
        run_id=run_id,
        generated=dataset.manifest.procedure.generated,
        objective=run.result.objective,
        recorded_objective=recorded.objective,
        code_version=code_version(),
        recorded_code_version=record.code_version,
    )
