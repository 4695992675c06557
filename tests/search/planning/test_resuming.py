import shutil

import pytest
from safetensors.torch import save_file

import search
from cholec.backbones.network import Encoder
from cholec.backbones.settings import Backbone
from search.planning.resuming import resumed_search
from search.space.reading import read_space
from search.workspace.folder import Workspace
from tests.search.searches import planned
from tests.spaces import PIXELS, TINY_BACKBONE, TOOLS


def test_a_changed_space_seed_or_dataset_is_refused_with_the_difference(searched, generated, tmp_path):
    def resume(space=PIXELS, **options):
        return search.run_search(space, "data", "first", workspace=searched, **options)

    assert sum(resume(trials=10)["trials"].values()) == 30
    with pytest.raises(search.InputError, match=r'- +"epochs": 4,\n\+ +"epochs": 5'):
        resume(overrides=["phase_model.epochs=5"])
    with pytest.raises(search.InputError, match='"seed": 3'):
        resume(seed=3)
    folder = shutil.copytree(generated, tmp_path / "changed")
    labels = folder / "phase_annotations/video02-phase.txt"
    labels.write_text(labels.read_text().replace("ClippingCutting", "Preparation"))
    search.prepare(folder, "data", workspace=searched)
    with pytest.raises(search.InputError, match=r'\+ +"video02"'):
        resume()
    assert search.score_on_test("first", workspace=searched)["accuracy"] > 0  # on the version that it pinned


def test_a_section_that_is_left_blank_is_the_same_as_none(prepared):
    def space(**blank):
        return TOOLS | {"phase_model": {"architecture": "trans_svnet", "reference": [{"lr": 0.1} | blank]}}

    planned(prepared, space(tecno={}))
    assert resumed_search(Workspace(prepared), "s", read_space(space()), "data", None).plan.name == "s"


def test_a_search_whose_weights_file_was_never_loaded_is_not_built_on(prepared, tmp_path):
    trunk = Encoder(Backbone(**TINY_BACKBONE).view).trunk.state_dict()
    wrapped = {f"module.backbone.{name}": tensor for name, tensor in trunk.items()}
    save_file(wrapped, tmp_path / "own.safetensors")
    space = TOOLS | {"backbone": TINY_BACKBONE | {"weights": str(tmp_path / "own.safetensors")}}
    (pinned,) = planned(prepared, space).plan.weights.values()
    resumed_search(Workspace(prepared), "s", read_space(space), "data", None)
    save_file(wrapped, prepared / "weights" / pinned)  # as release 0.1.0 pinned it
    for name, written in (("s", space), ("next", TOOLS | {"backbone": {"from": "s"}})):
        with pytest.raises(search.InputError, match="started from random weights"):
            search.run_search(written, "data", name, workspace=prepared)
