"""Prepared frames to features, the same way for training and for prediction."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from cholec.backbones.images import in_batches, loaded, plain_image, stacked, worked_ahead
from cholec.backbones.network import Encoder
from cholec.backbones.settings import View
from cholec.device import Precision, autocast

VERSION = 2  # raise it when the same frames and weights would give other features
_BATCH = 64
_CPU_BATCH_PIXELS = 8 * 224 * 224  # more would not stay in cache


def _fold_batch_norms(trunk: nn.Module) -> None:
    """In timm's ResNets each batch norm is declared straight after the convolution that feeds it."""
    from timm.models import ResNet

    if not isinstance(trunk, ResNet):
        return
    for parent in list(trunk.modules()):
        children = list(parent.named_children())
        for (convolution_name, convolution), (norm_name, norm) in pairwise(children):
            if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, convolution_name, fuse_conv_bn_eval(convolution, norm))
                setattr(parent, norm_name, nn.Identity())


class Extractor:
    """An encoder made ready for inference.

    Args:
        view: The model and how it sees a frame.
        weights: The state of an `Encoder` of that view.
        device: Where it runs.
        precision: The number format that it computes in.
    """

    def __init__(
        self, view: View, weights: dict[str, torch.Tensor], device: torch.device, precision: Precision
    ) -> None:
        encoder = Encoder(view).eval()
        encoder.load_state_dict(weights)
        _fold_batch_norms(encoder.trunk)
        self._encoder = encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._image = partial(plain_image, view=view)
        self._device = device
        self._precision = precision
        self._cpu_batch = min(_BATCH, math.ceil(_CPU_BATCH_PIXELS / view.image_size**2))

    def _encode(self, images: torch.Tensor) -> np.ndarray:
        with torch.inference_mode(), autocast(self._device, self._precision):
            features = self._encoder(images).half().cpu().numpy()
        if not np.isfinite(features).all():
            raise FloatingPointError("the backbone's features are not finite in 16 bits")
        return features

    def batch(self, jpegs: list[bytes]) -> np.ndarray:
        """Return the (B, width) features of the prepared frames `jpegs`, in float16, which is how they are stored."""
        return self._encode(stacked(map(self._image, jpegs)))

    def batches(self, jpegs: Iterable[bytes]) -> Iterator[np.ndarray]:
        """Yield the features of the prepared frames `jpegs` in order, a batch at a time.

        On a CPU each core takes whole batches, so the features do not depend on the number of cores.
        """
        if self._device.type == "cpu":
            return worked_ahead(self.batch, in_batches(jpegs, self._cpu_batch))
        return map(self._encode, loaded(in_batches(jpegs, _BATCH), self._image))
