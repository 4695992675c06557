"""Loading a registered model and answering MLflow's calls. Every model carries this file, so it uses `cholec` alone."""

from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from pydantic import ValidationError

from cholec.data.frames import decode_image
from cholec.data.inputs import Samples, frame_numbers
from cholec.errors import InputError
from cholec.files.carried_code import CarriedCode
from cholec.prediction import Prediction
from cholec.recognizer import Recognizer
from cholec.temporal.registry import plug_ins_from


def load_recognizer(folder: Path, code: CarriedCode, device: str | None = None) -> Recognizer:
    """Load a saved recognizer.

    Args:
        folder: Where it was saved.
        code: The model's copy of any architecture of the user's own.
        device: Where it runs; by default a GPU, if there is one.
    """

    def import_own_copy(module: str) -> ModuleType:
        if not code.holds(module) and not module.startswith("cholec."):  # an installed one would be another model
            raise ImportError(f"this model's copy of the module '{module}' is gone; promote its trial again")
        return code.import_module(module)

    try:
        with plug_ins_from(import_own_copy):
            return Recognizer.load(folder, device)
    except ValidationError as error:  # architectures are imported while the settings are validated
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"The model cannot be loaded: {cause}") from error


def answer(recognizer: Recognizer, table: Any) -> pd.DataFrame:
    """Return the phases that `recognizer` gives for `table`, which holds one procedure.

    It takes content and never paths, because a server must not open the files that its callers name.
    """
    try:
        prediction = _label(recognizer, table)
    except InputError as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None
    return pd.DataFrame(
        {
            "frame": prediction.frames,
            "phase": prediction.phases,
            "confidence": prediction.confidence,
            "decided_by": prediction.decided_by,
        }
    )


def _label(recognizer: Recognizer, table: Any) -> Prediction:
    description = recognizer.description
    if not len(table):
        raise InputError("The input is empty.")
    frames = frame_numbers(len(table), description.sample_rate, description.fps)
    if description.input != "pixels":
        rows = table[list(description.tools)] if description.input == "tool_signals" else table
        return recognizer.label(Samples(frames, np.asarray(rows)))
    given = [column for column in ("video", "image") if column in table and table[column].notna().all()]
    if given == ["image"]:
        return recognizer.label(Samples(frames, map(decode_image, table["image"])))
    if given != ["video"] or len(table) > 1:
        raise InputError("Give one `video` file's bytes, or one `image` (JPEG or PNG bytes) for each sample.")
    return recognizer.predict(bytes(table["video"].iloc[0]))
