import base64
import json
import sys
import urllib.request

import cv2
import mlflow.pyfunc
import pytest

import search
from cholec.data.video import VideoFile
from tests import stores
from tests.commands import background, free_port, listening, wait_until
from tests.search.registry.checks import files_of
from tests.services import PATH


def test_mlflow_serves_a_model_and_opens_no_path_for_its_callers(promoted, generated, tmp_path):
    client, port, video = stores.mlflow_client(promoted), free_port(), generated / "videos/video06.mp4"
    serve = ["mlflow", "models", "serve", "-m", "models:/m@champion", "--env-manager", "local"]
    serve += ["-h", "127.0.0.1", "-p", port]
    with background(serve, tmp_path / "serve.log", PATH | {"MLFLOW_TRACKING_URI": client.tracking_uri}) as server:
        wait_until(lambda: listening(port) or server.poll() is not None)

        def ask(column, contents):
            body = json.dumps({"dataframe_records": [{column: base64.b64encode(each).decode()} for each in contents]})
            request = urllib.request.Request(
                f"http://127.0.0.1:{port}/invocations", body.encode(), {"Content-Type": "application/json"}
            )
            return [row["phase"] for row in json.load(urllib.request.urlopen(request))["predictions"]]

        images = [cv2.imencode(".png", picture)[1].tobytes() for picture in VideoFile.scan(video).pictures(1)]
        assert (
            ask("video", [video.read_bytes()])
            == ask("image", images)
            == search.load_model("m", workspace=promoted).predict(video).phases
        )
        with pytest.raises(urllib.error.HTTPError, match="400"):
            ask("video", [str(video).encode()])


def test_mlflow_runs_the_models_own_cholec_beside_the_installed_one(promoted, generated):
    folder, video = files_of(promoted, "m", 1), generated / "videos/video06.mp4"
    (prediction,) = folder.glob("**/cholec/prediction.py")
    prediction.write_text(prediction.read_text() + "\nPrediction.decided_by = 'its own code'\n")
    path = list(sys.path)
    answer = mlflow.pyfunc.load_model(str(folder)).predict({"video": [video.read_bytes()]})
    assert set(answer.decided_by) == {"its own code"}
    assert sys.path == path
    assert "baseline" in search.load_model("m", workspace=promoted).predict(video).decided_by
