"""A registered model's entry point. MLflow copies this file, and a copy of `cholec`, into every model."""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from cholec.data.frames import decode_image
from cholec.data.inputs import Samples, frame_numbers
from cholec.errors import InputError
from cholec.prediction import Prediction
from cholec.recognizer import Recognizer


class ServedRecognizer(PythonModel):
    """One call is one procedure. It takes content, never paths: a server must not open what its callers name."""

    _skip_type_hint_validation = True  # MLflow reads hints on `predict` as a schema; ours is in the signature

    def load_context(self, context: Any) -> None:
        self.recognizer = Recognizer.load(context.artifacts["recognizer"])

    def _label(self, table: Any) -> Prediction:
        about = self.recognizer.description
        if not len(table):
            raise InputError("The input is empty.")
        frames = frame_numbers(len(table), about.sample_rate, about.fps)
        if about.input != "pixels":
            rows = table[list(about.tools)] if about.input == "tool_signals" else table
            return self.recognizer.label(Samples(frames, np.asarray(rows)))
        given = [column for column in ("video", "image") if column in table and table[column].notna().all()]
        if given == ["image"]:
            return self.recognizer.label(Samples(frames, map(decode_image, table["image"])))
        if given != ["video"] or len(table) > 1:
            raise InputError("Give one `video` file's bytes, or one `image` (JPEG or PNG bytes) for each sample.")
        return self.recognizer.predict(bytes(table["video"].iloc[0]))

    def predict(self, context: Any, model_input, params: dict[str, Any] | None = None):  # type: ignore[no-untyped-def]
        try:
            answer = self._label(model_input)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        columns = {"frame": answer.frames, "phase": answer.phases, "confidence": answer.confidence}
        return pd.DataFrame(columns | {"decided_by": answer.decided_by})


set_model(ServedRecognizer())
