import shutil

import pytest
import torch

import search
from cholec.backbones.network import Encoder
from cholec.backbones.settings import Backbone
from search.trial.backbones import ready_backbone
from search.trial.features import features_of
from tests.commands import (
    in_process,
)
from tests.search.searches import planned
from tests.spaces import TINY_BACKBONE, TOOLS, write_space


def test_a_dataset_without_tools_or_pictures_gets_a_clear_message(generated, tmp_path):
    folder = shutil.copytree(generated, tmp_path / "own", ignore=shutil.ignore_patterns("tool_annotations"))
    search.prepare(folder, "pictures", workspace=tmp_path)
    for backbone in ("tool_signals", TINY_BACKBONE | {"task": "both"}):
        with pytest.raises(search.InputError, match="has no tool labels"):
            search.run_search(TOOLS | {"backbone": backbone}, "pictures", "s", workspace=tmp_path)
    shutil.rmtree(folder / "videos")
    search.prepare(folder, "labels", workspace=tmp_path, fps=5)
    with pytest.raises(search.InputError, match="has no pictures"):
        search.run_search(TOOLS | {"backbone": TINY_BACKBONE}, "labels", "s", workspace=tmp_path)


def test_weights_of_another_model_are_refused_before_any_trial(prepared, tmp_path, capsys):
    (weights := tmp_path / "weights.safetensors").write_text("not weights")
    space = write_space(tmp_path, TOOLS | {"backbone": TINY_BACKBONE | {"weights": str(weights)}})
    message = in_process(capsys, "search", space, "--data", "data", "--name", "s", workspace=prepared, code=2)
    assert "backbone.weights" in message


def test_a_wrapped_checkpoint_is_what_the_search_starts_from_and_its_tensors_are_counted(prepared, tmp_path):
    trunk = Encoder(Backbone(**TINY_BACKBONE).view).trunk.state_dict()
    torch.save({"teacher": {f"backbone.{name}": tensor for name, tensor in trunk.items()}}, tmp_path / "dino.pth")
    started = planned(prepared, TOOLS | {"backbone": TINY_BACKBONE | {"weights": str(tmp_path / "dino.pth")}})
    stages = started.stages()
    used = features_of(stages, ready_backbone(stages, started.plan.backbones[0])).encoder_weights()
    assert all(torch.equal(used[f"trunk.{name}"], tensor) for name, tensor in trunk.items())
    (notice,) = search.search_status("s", workspace=prepared)["notices"]
    assert f"Loaded {len(trunk)} tensors" in notice


def test_the_second_of_two_folds_trains_on_as_many_videos_as_the_first(prepared):
    plan = planned(prepared, TOOLS | {"split": "4/1/1", "folds": 2}).plan
    assert [len(split.train) for split in (plan.split, *plan.more_folds)] == [4, 4]
    assert len(plan.validation_videos) == 2
