"""A recognizer as an MLflow model: its own code, safetensors and JSON, and no pickle."""

import shutil
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
import numpy as np
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema, TensorSpec

from cholec.recognizer import Description

_REQUIREMENTS = (
    "av beautifulsoup4 mlflow numba numpy opencv-python-headless openpyxl pandas pillow pydantic ruamel.yaml "
    "safetensors scipy timm torch torchvision"
)


def _signature(about: Description) -> ModelSignature:
    inputs = {
        "pixels": lambda: Schema([ColSpec("binary", name, required=False) for name in ("video", "image")]),
        "tool_signals": lambda: Schema([ColSpec("long", tool) for tool in about.tools]),
        "imported": lambda: Schema([TensorSpec(np.dtype(np.float32), (-1, about.width))]),
    }[about.input]()
    outputs = {"frame": "long", "phase": "string", "confidence": "double", "decided_by": "string"}
    return ModelSignature(inputs, Schema([ColSpec(kind, name) for name, kind in outputs.items()]))


def _copy_code(name: str, folder: Path) -> str:
    """A top-level package or module, without its caches, of which numba's are pickles."""
    folder.mkdir(exist_ok=True)
    module = sys.modules[name]
    if not hasattr(module, "__path__"):
        return str(shutil.copy(str(module.__file__), folder))
    return str(shutil.copytree(module.__path__[0], folder / name, ignore=shutil.ignore_patterns("__pycache__")))


def package(about: Description, recognizer: Path, scratch: Path) -> Path:
    """Build the model under `scratch`, from the folder of a saved recognizer."""
    architectures = [network.architecture for network in (*about.models.members, about.models.transition)]
    packages = {"cholec", *(type(each).__module__.partition(".")[0] for each in architectures)}
    warnings.filterwarnings("ignore", ".*input example was not provided")  # an example would be a patient's picture
    mlflow.pyfunc.save_model(
        str(model := scratch / "model"),
        python_model=str(Path(__file__).with_name("served.py")),
        code_paths=[_copy_code(name, scratch / "code") for name in sorted(packages)],
        artifacts={"recognizer": str(recognizer)},
        signature=_signature(about),
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _REQUIREMENTS.split()],
        metadata={"phases": list(about.phases), "sample_rate": about.sample_rate, "generated": about.generated},
    )
    return model
