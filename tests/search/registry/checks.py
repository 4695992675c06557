"""What tests of registered models share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from cholec.data.video import VideoFile
from search.plan import Search
from search.results.finalists import pick
from search.workspace.folder import Workspace
from tests import stores

WITHOUT_US = """
import json, pathlib, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder)]
sys.modules.update(ray=None, optuna=None, search=None)
import importlib.util, mlflow
assert importlib.util.find_spec("cholec") is None
model = mlflow.pyfunc.load_model("models:/m@champion")
print(json.dumps([model.predict({"video": [pathlib.Path(file).read_bytes()]}).phase.tolist() for file in sys.argv[1:]]))
"""


def through_mlflow_alone(workspace, videos):
    env = os.environ | {"MLFLOW_TRACKING_URI": stores.mlflow_client(workspace).tracking_uri}
    return json.loads(
        subprocess.check_output([sys.executable, "-I", "-c", WITHOUT_US, *videos], env=env, cwd=workspace)
    )


def phases_in(file):
    return [line.split("\t")[1] for line in file.read_text().splitlines()[1:]]


def scored_phases(workspace, name, video, trial=None):
    finalist = pick(Search.open(Workspace.open(workspace), name), trial)
    ids = finalist.result.strategies["cascade"].apply(finalist.run().evidence[video])[0]
    return [finalist.search.plan.data.procedure.phases[phase] for phase in ids]


def assert_stream_agrees(model, video):
    batch, stream = model.predict(video), model.stream()
    steps = [
        stream.push(picture[:, :, ::-1]) for picture in VideoFile.scan(video).pictures(model.description.sample_rate)
    ]
    assert [(step.phase, step.decided_by) for step in steps] == list(zip(batch.phases, batch.decided_by, strict=True))
    tolerance = 1e-3 if model.description.precision == "fp32" else 3e-2
    np.testing.assert_allclose([step.confidence for step in steps], batch.confidence, atol=tolerance)


def files_of(workspace, model, number):
    """The folder of a version in the workspace's own store."""
    source = stores.mlflow_client(workspace).get_model_version(model, str(number)).source
    return Path(unquote(source.removeprefix("file://")))


def as_first_release_stored(workspace, model, number, name):
    """Register a version again as `name@champion`, in format 1: in its trial's run, with its code in `code/`."""
    client = stores.mlflow_client(workspace)
    version = client.get_model_version(model, str(number))
    source = f"{client.get_run(version.run_id).info.artifact_uri}/model-0123abcd"
    folder = shutil.copytree(files_of(workspace, model, number), Path(unquote(source.removeprefix("file://"))))
    (folder / "artifacts/code").rename(folder / "code")
    (folder / "code/carried_model.py").unlink()
    client.create_registered_model(name)
    client.create_model_version(name, source, version.run_id, version.tags | {"format": "1", "content": "other"})
    client.set_registered_model_alias(name, "champion", "1")
    return folder
