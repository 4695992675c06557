from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import save

from cholec.backbones import memory
from cholec.backbones.network import Learner
from cholec.backbones.settings import Backbone
from cholec.backbones.training import Trainer, train
from cholec.data.splits import Split
from cholec.device import cuda_precision
from cholec.errors import InputError
from cholec.learning import snapshot
from tests.spaces import TINY_BACKBONE

CPU = torch.device("cpu")
SPLIT = Split(train=("video01", "video02", "video03"), val=("video04",))


def fit(dataset, checkpoint, on_epoch=None, **settings):
    options = {"seed": 0, "device": CPU, "precision": "fp32", "checkpoint": checkpoint, "on_epoch": on_epoch}
    return train(Backbone(**TINY_BACKBONE | settings), None, dataset, SPLIT, **options)


def test_a_t4_gets_fp16():
    assert [cuda_precision(card) for card in ((6, 1), (7, 5), (8, 0), (9, 0))] == ["fp32", "fp16", "bf16", "bf16"]


def test_training_learns_tools_and_phases(dataset, tmp_path):
    curve = fit(dataset, tmp_path / "checkpoint", task="both", epochs=10, schedule="cosine").curve
    assert curve[-1].loss < 0.7 * curve[0].loss
    assert curve[-1].metrics["tool_map"] > curve[0].metrics["tool_map"] + 0.15
    assert curve[-1].score == curve[-1].metrics["phase_accuracy"] > 0.4


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_an_interrupted_run_resumes_to_the_same_weights(dataset, tmp_path, optimizer):
    def interrupt(epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt

    settings = {"task": "both", "epochs": 3, "optimizer": optimizer, "frozen_stages": 1}
    whole, heard = fit(dataset, tmp_path / "whole", **settings), []
    with pytest.raises(KeyboardInterrupt):
        fit(dataset, tmp_path / "broken", interrupt, **settings)
    with patch.object(Trainer, "run_epoch", autospec=True, side_effect=Trainer.run_epoch) as run_epoch:
        resumed = fit(dataset, tmp_path / "broken", heard.append, **settings)
    assert [call.args[1] for call in run_epoch.call_args_list] == [3]
    assert heard == whole.curve
    assert save(resumed.weights) == save(whole.weights)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("clip_length", [1, 4])
def test_mixed_precision_takes_a_step_like_full_precision(dataset, precision, clip_length):
    settings = Backbone(**TINY_BACKBONE, task="both", clip_length=clip_length)
    full, mixed = (Trainer(settings, None, dataset, ["video01"], 0, CPU, each) for each in ("fp32", precision))
    assert mixed.scaler.is_enabled() == (precision == "fp16")
    assert mixed.run_epoch(1, steps=1) == pytest.approx(full.run_epoch(1, steps=1), rel=0.03)


def test_clips_tile_each_video_in_order_and_train_their_head(dataset):
    settings = Backbone(**TINY_BACKBONE, task="phase", clip_length=4)
    trainer = Trainer(settings, None, dataset, SPLIT.train, 0, CPU, "fp32")
    clips = trainer.frames.clips(4, np.random.default_rng(0))
    assert set(clips.flat) == set(range(len(trainer.frames)))
    assert set(np.diff(clips).flat) == {0, 1}  # a video's first and last clips repeat a frame
    assert not np.diff(np.searchsorted(trainer.frames.starts, clips, side="right")).any()
    before = snapshot(trainer.learner)
    trainer.run_epoch(1)
    changed = {name for name, value in snapshot(trainer.learner).items() if not torch.equal(value, before[name])}
    assert {"clip_head.cell.weight_hh_l0", "encoder.trunk.conv1.0.weight"} <= changed
    with pytest.raises(InputError, match="clip_length needs the task"):
        Backbone.parse({"task": "tools", "clip_length": 4}, "backbone")


@pytest.mark.parametrize("change", [{}, {"clip_length": 4}], ids=str)
def test_accumulated_pieces_give_the_whole_batchs_step(dataset, change):
    settings = Backbone(
        **TINY_BACKBONE | change | {"model": "test_convnext"}, task="both", optimizer="sgd"
    )  # no batch norm
    whole, pieces = (Trainer(settings, None, dataset, ["video01"], 0, CPU, "fp32") for _ in range(2))
    pieces.piece = 5
    before = snapshot(whole.learner)
    assert pieces.run_epoch(1, steps=1) == pytest.approx(whole.run_epoch(1, steps=1))
    torch.testing.assert_close(snapshot(pieces.learner), snapshot(whole.learner))
    assert save(before) != save(snapshot(whole.learner))


@pytest.mark.slow
def test_resnet152_takes_a_training_step_and_a_large_batch_is_split_to_fit(dataset):
    settings = Backbone(model="resnet152.tv_in1k", weights="random", task="tools", optimizer="sgd", batch_size=2)
    trainer = Trainer(settings, None, dataset, ["video01"], 0, CPU, "fp32")
    before = trainer.learner.encoder.trunk.conv1.weight.clone()
    assert 0 < trainer.run_epoch(1, steps=1) < 5
    assert not torch.equal(before, trainer.learner.encoder.trunk.conv1.weight)
    fixed, per_image = trainer.bytes
    assert 150e6 < per_image < 250e6
    assert fixed + per_image * memory.piece_size(256, fixed, per_image) <= memory.BUDGET < fixed + per_image * 256


def test_frozen_stages_keep_their_weights_and_statistics(dataset):
    trainer = Trainer(
        Backbone(**TINY_BACKBONE, task="phase", frozen_stages=2), None, dataset, ["video01"], 0, CPU, "fp32"
    )
    before = snapshot(trunk := trainer.learner.encoder.trunk)
    trainer.run_epoch(1)
    changed = {name.split(".")[0] for name, value in trunk.state_dict().items() if not torch.equal(value, before[name])}
    assert changed == {"layer2", "layer3", "layer4"}
    with pytest.raises(InputError, match="has 5 stages"):
        Learner(Backbone(**TINY_BACKBONE, frozen_stages=6), None, 2, 2)
