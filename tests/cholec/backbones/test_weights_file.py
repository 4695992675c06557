import argparse
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from timm.layers import resample_abs_pos_embed
from torchvision.models.convnext import CNBlockConfig

from cholec.backbones.network import Encoder
from cholec.backbones.settings import Backbone
from cholec.backbones.weights_file import read_trunk_weights
from cholec.errors import InputError


@cache
def state(model="test_resnet", seed=0):
    """A classifier's tensors, none of which has its starting value."""
    torch.manual_seed(seed)
    tensors = timm.create_model(model).state_dict()
    return {name: torch.rand_like(each) if each.is_floating_point() else each + 7 for name, each in tensors.items()}


def prefixed(prefix, seed=0):
    return {prefix + name: tensor for name, tensor in state(seed=seed).items()}


def without(ending):
    return {name: tensor for name, tensor in state().items() if not name.endswith(ending)}


@pytest.fixture
def read(tmp_path):
    """Give what was found in a checkpoint, and the trunk that training would start from."""

    def read(stored, model="test_resnet", name="weights.pth", **settings):
        (save_file if name.endswith(".safetensors") else torch.save)(stored, tmp_path / name)
        backbone = Backbone(model=model, **settings)
        found = read_trunk_weights(backbone, tmp_path / name)
        save_file(found.tensors, tmp_path / "pinned.safetensors")
        trunk = Encoder(backbone.view, tmp_path / "pinned.safetensors").trunk
        torch.testing.assert_close(dict(trunk.state_dict()), found.tensors, rtol=0, atol=0)
        return found, trunk

    return read


EXTRAS = {"args": argparse.Namespace(out=Path("runs")), "best": np.float64(0.9), "optimizer": {0: torch.ones(3)}}
LAYOUTS = {
    "": state,
    "module": lambda: prefixed("module."),
    "model": lambda: {"model": state(), **EXTRAS},
    "model_ema": lambda: {"model": state(seed=1), "model_ema": state()},
    "backbone_img.model": lambda: prefixed("backbone_img.model.") | {"backbone_text.weight": torch.ones(2, 2)},
    "state_dict.model": lambda: {"state_dict": prefixed("model."), "epoch": 3},
    "teacher.backbone": lambda: {"student": prefixed("module.backbone.", 1), "teacher": prefixed("backbone.")},
    "state_dict.module.encoder_q": lambda: {
        "state_dict": prefixed("module.encoder_k.", 1) | prefixed("module.encoder_q.")
    },
    "classy_state_dict.base_model.model.trunk._feature_blocks": lambda: {
        "classy_state_dict": {"base_model": {"model": {"trunk": prefixed("_feature_blocks."), "heads": {}}}}
    },
    "one": lambda: prefixed("one.") | prefixed("the_same."),
}


@pytest.mark.parametrize("place", LAYOUTS)
def test_the_trunk_is_found_in_any_wrapping(read, place):
    found, _ = read(LAYOUTS[place](), name="weights.torch")
    expected = without(("fc.weight", "fc.bias"))
    torch.testing.assert_close(found.tensors, expected, rtol=0, atol=0)
    assert (found.place, found.loaded) == (place, len(expected))


def test_half_precision_without_batch_counters_is_enough(read):
    stored = {f"module.{name}": tensor.half() for name, tensor in without("num_batches_tracked").items()}
    found, trunk = read(stored, name="weights.safetensors")
    assert found.loaded == len(stored) - 2 < len(found.tensors)
    assert torch.equal(trunk.bn1.running_var, state()["bn1.running_var"].half().float())


def test_position_embeddings_are_resized_and_a_decoder_is_ignored(read):
    stored = state("test_vit") | {"mask_token": torch.ones(1, 1, 8), "decoder_embed.weight": torch.ones(8, 64)}
    _, trunk = read({"model": stored}, "test_vit", image_size=64)
    torch.testing.assert_close(trunk.pos_embed.data, resample_abs_pos_embed(stored["pos_embed"], [4, 4]))
    assert torch.equal(trunk.norm.weight, stored["norm.weight"])


def test_torchvisions_convnext_gives_its_own_features(read):
    stages = [CNBlockConfig(24, 32, 1), CNBlockConfig(32, 48, 2), CNBlockConfig(48, 64, 4), CNBlockConfig(64, None, 2)]
    original = torchvision.models.ConvNeXt(stages, layer_scale=0.5).eval()
    for parameter in original.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    stored = {f"backbone.{name}": tensor for name, tensor in original.state_dict().items()}
    _, trunk = read({"teacher": stored}, "test_convnext")
    images = torch.randn(2, 3, 64, 64)
    expected = original.classifier[:2](original.avgpool(original.features(images)))
    torch.testing.assert_close(trunk.eval()(images), expected, rtol=0, atol=2e-3)  # timm's model approximates the GELU


def test_an_original_repositorys_names_are_converted_despite_its_classifier(read):
    def original(name):
        name = name.replace("stem.", "downsample_layers.0.").replace("head.norm", "norm").replace("head.fc", "head")
        for stage in range(1, 4):
            name = name.replace(f"stages.{stage}.downsample.", f"downsample_layers.{stage}.")
        return name.replace("blocks.", "")

    found, _ = read({original(name): each for name, each in state("poolformerv2_s12").items()}, "poolformerv2_s12")
    assert all(torch.equal(tensor, state("poolformerv2_s12")[name]) for name, tensor in found.tensors.items())


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (dict, "holds no named tensors"),
        (lambda: [torch.ones(3)], "holds no named tensors"),
        (lambda: state("test_vit"), r"none of the trunk's tensors \(conv1.*it holds .*cls_token"),
        (lambda: {"net": without("layer4.0.bn2.bias")}, r"under 'net', .* 1 missing \(layer4.0.bn2.bias\)"),
        (lambda: state() | {"bn1.bias": torch.ones(5)}, r"1 of another shape \(bn1.bias \[5\] for \[32\]\)"),
        (lambda: state() | {"layer1.1.bn1.bias": torch.ones(32)}, r"1 for layers that this model lacks \(layer1.1"),
        (lambda: state() | {"bn1.bias": torch.full((32,), torch.nan)}, "NaN or infinite values, in bn1.bias"),
        (lambda: prefixed("online.") | prefixed("target.", 1), "different copies .* 'online' and 'target'"),
    ],
)
def test_anything_but_one_whole_trunk_is_refused(read, stored, message):
    with pytest.raises(InputError, match=message):
        read(stored())


def test_a_pickled_object_is_refused_and_not_run(read, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match=r"holds a Python object \(posix.mkdir\)"):
        read({"model": state(), "extra": MakesAFolder()})
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["weights.safetensors", "weights.ckpt"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_a_damaged_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="not a readable safetensors or PyTorch checkpoint"):
        read_trunk_weights(Backbone(model="test_resnet"), tmp_path / name)
