"""A registered model runs its own copy of a user's architecture."""

import importlib
import sys

import mlflow.pyfunc
import numpy as np
import pytest
import torch

import search
from cholec.cascade.strategies import Strategy
from cholec.recognizer import Description, Recognizer
from cholec.temporal.network import PhaseModels
from search.registry.packaging import package
from tests import stores
from tests.commands import cholec, here
from tests.search.registry.checks import as_first_release_stored, files_of, phases_in

MODELS = """
from torch import nn

from cholec.temporal.base import Architecture, PhaseModel


class Constant(Architecture):
    def build(self, inputs, classes):
        return _Model(classes)


class _Model(PhaseModel):
    def __init__(self, classes):
        super().__init__()
        self.classes = classes

    def forward(self, features, state=None):
        from lab_models.answer import PHASE

        logits = features.new_zeros(1, len(features), self.classes)
        logits[..., PHASE] = 5
        return logits
"""
ALWAYS = """
def always(self, features, state=None):
    return self.layer(features)[None] * 0 + 99 * torch.eye(7)[{}, : self.layer.out_features]

_Linear.forward = always
"""


def packaged_constant(folder, phase, monkeypatch):
    """Package a model that always answers `phase`, from a package that is importable only meanwhile."""
    source = folder / "source/lab_models"
    (source / "patient 17").mkdir(parents=True)
    (source / "__init__.py").touch()
    (source / "models.py").write_text(MODELS)
    (source / "answer.py").write_text(f"PHASE = {phase}")
    for data in ("patients.csv", "model.pkl", "patient 17/frame.jpg"):
        (source / data).write_text("private")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(source.parent)
        description = Description(
            phases=("a", "b", "c"),
            tools=(),
            sample_rate=1,
            fps=1,
            generated=True,
            input="imported",
            view=None,
            precision="fp32",
            width=2,
            models=PhaseModels.from_section({"architecture": "lab_models.models:Constant"}, "phase_model"),
            temperature=1,
            strategy=Strategy(kind="calibrated", buffer_size=1, thresholds=(0, 0, 0)),
        )
        (folder / "scratch").mkdir()
        packaged = package(Recognizer(description, {}, "cpu"), folder / "scratch")
    for name in [name for name in sys.modules if name.startswith("lab_models")]:
        del sys.modules[name]
    return packaged


@pytest.mark.slow
def test_two_versions_of_a_package_run_side_by_side_and_carry_no_data(tmp_path, monkeypatch):
    packages = [packaged_constant(tmp_path / str(phase), phase, monkeypatch) for phase in (1, 2)]
    rows = np.zeros((1, 2), np.float32)
    ours = [each.load() for each in packages]
    mlflows = [mlflow.pyfunc.load_model(str(each.folder)) for each in packages]
    assert [model.stream().push(rows[0]).phase for model in ours] == ["b", "c"]
    assert [model.predict(rows).phase[0] for model in mlflows] == ["b", "c"]
    assert ours[0].description.models.baseline.name == "lab_models.models:Constant"
    assert packages[0].content() != packages[1].content()
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("lab_models")
    carried = {file.name for file in (packages[0].code / "lab_models").iterdir()}
    assert carried == {"__init__.py", "answer.py", "models.py"}


def test_registered_modules_run_beside_the_installed_one_in_either_format(two_searches, generated, tmp_path):
    installed = importlib.import_module("own_models")
    search.promote("own", "new", workspace=two_searches)
    folders = {"old": as_first_release_stored(two_searches, "new", 1, "old"), "new": files_of(two_searches, "new", 1)}
    for phase, folder in enumerate(folders.values(), 3):
        (module,) = folder.glob("**/own_models.py")
        module.write_text(module.read_text() + ALWAYS.format(phase))

    tools = generated / "tool_annotations/video04-tool.txt"
    models = {name: search.load_model(name, workspace=two_searches) for name in folders}
    assert {name: set(model.predict(tools).ids) for name, model in models.items()} == {"old": {3}, "new": {4}}
    here("predict", "old", tools, "--out", tmp_path / "out.txt", workspace=two_searches)
    assert set(phases_in(tmp_path / "out.txt")) == {models["old"].description.phases[3]}
    assert sys.modules["own_models"] is installed
    assert installed.Linear().build(2, 3)(torch.zeros(1, 2)).shape == (1, 1, 3)


def test_a_model_predicts_where_its_module_is_not_installed(two_searches, generated, tmp_path):
    search.promote("own", "m", workspace=two_searches)
    tools, out = generated / "tool_annotations/video04-tool.txt", tmp_path / "out.txt"
    cholec("predict", "m@champion", tools, "--out", out, workspace=two_searches, env={"PYTHONPATH": ""})
    assert len(phases_in(out)) == len(tools.read_text().splitlines()) - 1


def test_a_first_release_version_with_a_plug_in_is_packaged_anew(two_searches):
    search.promote("own", "new", workspace=two_searches)
    as_first_release_stored(two_searches, "new", 1, "old")
    assert search.promote("own", "old", workspace=two_searches)["version"] == 2
    assert stores.mlflow_client(two_searches).get_model_version("old", "2").tags["format"] == "2"


def test_the_installed_module_does_not_stand_in_for_a_lost_copy(two_searches):
    search.promote("own", "m", workspace=two_searches)
    (module,) = files_of(two_searches, "m", 1).glob("**/own_models.py")
    module.unlink()
    with pytest.raises(search.InputError, match="copy of the module 'own_models' is gone"):
        search.load_model("m", workspace=two_searches)
    assert search.promote("own", "m", workspace=two_searches)["version"] == 2
