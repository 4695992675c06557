"""A registered model's entry point, which MLflow copies into every model.

It imports nothing of this project by name, since another release of it may be installed where the model is loaded.
"""

from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc import PythonModel


class ServedRecognizer(PythonModel):
    """Runs `carried_model.py` and the rest of the code in the model's own files."""

    _skip_type_hint_validation = True  # MLflow reads hints on `predict` as a schema; ours is in the signature

    def load_context(self, context: Any) -> None:
        """Load the recognizer from the folders that MLflow names in `context`."""
        folder = Path(context.artifacts["code"])
        spec = spec_from_file_location("carried_code", folder / "cholec/files/carried_code.py")
        assert spec and spec.loader
        importing = module_from_spec(spec)
        spec.loader.exec_module(importing)

        code = importing.carried_code(folder)
        self._model = code.import_module("carried_model")
        self.recognizer = self._model.load_recognizer(Path(context.artifacts["recognizer"]), code)

    def predict(self, context: Any, model_input, params: dict[str, Any] | None = None):  # type: ignore[no-untyped-def]
        """Return a table of phases for `model_input`, which is one procedure from its start."""
        return self._model.answer(self.recognizer, model_input)


set_model(ServedRecognizer())
