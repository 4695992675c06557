"""A recognizer as an MLflow model: its own code, safetensors and JSON, and no pickle."""

import hashlib
import os
import shutil
import sys
import tempfile
import warnings
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES
from importlib.metadata import version
from json import JSONDecodeError
from pathlib import Path

import mlflow.pyfunc
import numpy as np
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema, TensorSpec
from safetensors import SafetensorError

from cholec.files.carried_code import carried_code
from cholec.recognizer import Description, Recognizer
from search.registry import carried_model

FORMAT = 2  # of a version's files and tags
WEIGHTS_FOLDER = "artifacts/recognizer"
DAMAGE_ERRORS = (JSONDecodeError, SafetensorError)  # what loading damaged files raises
_CODE_FOLDERS = {1: "code", 2: "artifacts/code"}  # by format
_OUR_CODE = ("cholec", "carried_model.py")
_CODE_SUFFIXES = (*SOURCE_SUFFIXES, *EXTENSION_SUFFIXES)
_REQUIREMENTS = (
    "av beautifulsoup4 mlflow numba numpy opencv-python-headless openpyxl pandas pillow pydantic ruamel.yaml "
    "safetensors scipy timm torch torchvision"
)
_OUTPUT_COLUMNS = {"frame": "long", "phase": "string", "confidence": "double", "decided_by": "string"}


@dataclass(frozen=True)
class Package:
    """A model's files in a local folder."""

    folder: Path
    format: int = FORMAT

    @property
    def code(self) -> Path:
        """The folder of the code that the model carries."""
        return self.folder / _CODE_FOLDERS[self.format]

    def is_whole(self) -> bool:
        """Say whether the files that MLflow needs besides the recognizer are there."""
        return all(file.is_file() for file in (self.folder / "MLmodel", self.code / "cholec/recognizer.py"))

    def load(self, device: str | None = None) -> Recognizer:
        """Load the model on `device`, with the installed `cholec` and its own copy of any plug-in."""
        plug_ins = carried_code(self.code, leave_out=_OUR_CODE)
        return carried_model.load_recognizer(self.folder / WEIGHTS_FOLDER, plug_ins, device)

    def load_as_mlflow_does(self) -> Recognizer:
        """Load the model with nothing of this project but the code that it carries."""
        code = carried_code(self.code)
        return code.import_module("carried_model").load_recognizer(self.folder / WEIGHTS_FOLDER, code)

    def content(self) -> str:
        """Return a hash that two packages share if they hold the same settings, weights and plug-in code."""
        checksum = hashlib.sha256()
        with tempfile.TemporaryDirectory() as saved:
            self.load("cpu").save(Path(saved))  # in today's form, whichever release packaged it
            for file in sorted(Path(saved).iterdir()):
                checksum.update(file.read_bytes())
        for file in _code_files(self.code):
            if file.relative_to(self.code).parts[0] not in _OUR_CODE:
                checksum.update(file.read_bytes())
        return checksum.hexdigest()[:24]


def package(recognizer: Recognizer, scratch: Path) -> Package:
    """Build the MLflow model of `recognizer` in the empty folder `scratch`."""
    description = recognizer.description
    weights, code, model = scratch / "recognizer", scratch / "code", scratch / "model"
    recognizer.save(weights)
    for name in {"cholec", *plug_in_names(description)}:
        _copy_code(name, code)
    shutil.copy(carried_model.__file__, code)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example was not provided")  # it would be a patient's picture
        mlflow.pyfunc.save_model(
            str(model),
            python_model=str(Path(__file__).with_name("served.py")),
            # MLflow would put `code_paths` first on the loader's `sys.path`, where they hide the loader's own modules.
            artifacts={"recognizer": str(weights), "code": str(code)},
            signature=_signature(description),
            pip_requirements=list(map(_pinned, _REQUIREMENTS.split())),
            metadata={
                "phases": list(description.phases),
                "sample_rate": description.sample_rate,
                "generated": description.generated,
            },
        )
    return Package(model)


def plug_in_names(description: Description) -> set[str]:
    """Return the top-level modules and packages of the user's own architectures in `description`."""
    networks = (*description.models.members, description.models.transition)
    modules = {type(network.architecture).__module__ for network in networks}
    return {module.partition(".")[0] for module in modules} - {"cholec"}


def _pinned(distribution: str) -> str:
    release = version(distribution).partition("+")[0]  # a build such as +cu130 is not on the package index
    return f"{distribution}=={release}"


def _signature(description: Description) -> ModelSignature:
    if description.input == "pixels":
        inputs = Schema([ColSpec("binary", name, required=False) for name in ("video", "image")])
    elif description.input == "tool_signals":
        inputs = Schema([ColSpec("long", tool) for tool in description.tools])
    else:
        inputs = Schema([TensorSpec(np.dtype(np.float32), (-1, description.width))])
    return ModelSignature(inputs, Schema([ColSpec(kind, name) for name, kind in _OUTPUT_COLUMNS.items()]))


def _code_files(folder: Path) -> list[Path]:
    """Return the modules under `folder`. A package may also hold patients' data, and numba's caches are pickles."""
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name.isidentifier()]  # others, such as .venv, cannot be imported
        files += [Path(parent, name) for name in names if name.endswith(_CODE_SUFFIXES)]
    return sorted(files)


def _copy_code(name: str, destination: Path) -> None:
    """Copy the top-level module or package `name` into the folder `destination`."""
    module = sys.modules[name]
    destination.mkdir(exist_ok=True)
    if not hasattr(module, "__path__"):
        shutil.copy(str(module.__file__), destination)
        return
    for folder in reversed(list(module.__path__)):  # a namespace package has several, and the first one wins
        for file in _code_files(Path(folder)):
            copy = destination / name / file.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
