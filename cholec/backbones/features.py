"""Prepared frames to features, the same way for training and for prediction."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from cholec.backbones.images import in_batches, loaded, plain_image
from cholec.backbones.network import Encoder
from cholec.backbones.settings import View
from cholec.device import Precision, autocast

VERSION = 1  # raise it when the same frames and weights would give other features
_BATCH = {"cpu": 8, "cuda": 64}  # on a CPU, a small batch stays in cache


def _fold_batch_norms(trunk: nn.Module) -> None:
    """In timm's ResNets each batch norm is declared straight after the convolution that feeds it."""
    from timm.models import ResNet

    if isinstance(trunk, ResNet):
        for parent in list(trunk.modules()):
            for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
                if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, first, fuse_conv_bn_eval(convolution, norm))
                    setattr(parent, second, nn.Identity())


class Extractor:
    def __init__(
        self, view: View, weights: dict[str, torch.Tensor], device: torch.device, precision: Precision
    ) -> None:
        encoder = Encoder(view).eval()
        encoder.load_state_dict(weights)
        _fold_batch_norms(encoder.trunk)
        self._encoder = encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._view, self._device, self._precision = view, device, precision

    def batches(self, jpegs: Iterable[bytes]) -> Iterator[np.ndarray]:
        """(B, width) float16, which is how features are stored."""
        for images in loaded(in_batches(jpegs, _BATCH[self._device.type]), partial(plain_image, view=self._view)):
            with torch.inference_mode(), autocast(self._device, self._precision):
                features = self._encoder(images).half().cpu().numpy()
            if not np.isfinite(features).all():
                raise FloatingPointError("the backbone's features are not finite in 16 bits")
            yield features
