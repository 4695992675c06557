"""Giving another implementation's tensors the names and shapes that timm's model has."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from cholec.backbones.network import build_trunk
from cholec.backbones.settings import View

_CONVNEXT_BLOCK = {"block.0": "conv_dw", "block.2": "norm", "block.3": "mlp.fc1", "block.5": "mlp.fc2"}


def in_timms_names(tensors: dict[str, Tensor], view: View) -> dict[str, Tensor]:
    """Return `tensors` as timm would load them into the model of `view`, or nothing if it cannot convert them.

    timm knows the names in most models' original repositories, and resizes position embeddings to the image size.
    """
    if "features.1.0.layer_scale" in tensors:
        tensors = dict(_from_torchvision_convnext(tensors))
    # Some of timm's conversions fail on a classifier, since the trunk has none.
    headless = {name: tensor for name, tensor in tensors.items() if not name.startswith("head.")}
    return _converted(tensors, view) or _converted(headless, view)


def _from_torchvision_convnext(tensors: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    """torchvision lists the stem, then stages and downsampling layers in turn. timm has no conversion for that."""
    for name, tensor in tensors.items():
        if name.startswith("classifier.0."):
            yield name.replace("classifier.0", "head.norm"), tensor
        parts = re.fullmatch(r"features\.(\d+)\.(\d+)\.(.+)", name)
        if not parts:
            continue
        position, index, rest = int(parts[1]), parts[2], parts[3]
        stage = f"stages.{position // 2}"
        if position == 0:
            yield f"stem.{index}.{rest}", tensor
        elif position % 2 == 0:
            yield f"{stage}.downsample.{index}.{rest}", tensor
        elif rest == "layer_scale":
            yield f"{stage}.blocks.{index}.gamma", tensor.flatten()
        else:
            layer, _, parameter = rest.rpartition(".")
            yield f"{stage}.blocks.{index}.{_CONVNEXT_BLOCK.get(layer, layer)}.{parameter}", tensor


def _converted(tensors: dict[str, Tensor], view: View) -> dict[str, Tensor]:
    """timm converts only on the way into a new model, and does not say what it loaded. So this watches it load."""
    if not tensors:  # timm would look for other weights, on the internet
        return {}
    # A conversion may raise anything on names that it does not expect, and the caller reports a failed load better.
    with torch.random.fork_rng(devices=[]), _recording_loads() as loaded, suppress(Exception):
        build_trunk(view, {"state_dict": dict(tensors)})
    return loaded


@contextmanager
def _recording_loads() -> Iterator[dict[str, Tensor]]:
    """Yield a dictionary that receives whatever `load_state_dict` is given, for any model built meanwhile."""
    loaded: dict[str, Tensor] = {}

    def record(_module: nn.Module, tensors: dict[str, Tensor], prefix: str, *_others: object) -> None:
        if not prefix:  # the whole model, and not a part
            loaded.update(tensors)

    def watch(parent: nn.Module, _name: str, _child: nn.Module | None) -> None:
        parent.register_load_state_dict_pre_hook(record)

    with register_module_module_registration_hook(watch):
        yield loaded
