"""Convolutions over a few pixels as matrix products, on a CPU.

oneDNN spends longer rearranging the weights than using them, and has only a slow fallback for the gradient of a
depthwise kernel that is larger than its map. Such maps end every trunk at a low resolution.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_MOST_PIXELS = 16


@cache
@torch.inference_mode(False)
def _reach(size: tuple[int, ...], kernel: tuple[int, int], *layout: Any) -> Tensor:
    """(taps, input pixels, output height, output width): 1 where that tap joins those two pixels."""
    pixels, taps = (torch.eye(height * width).view(-1, 1, height, width) for height, width in (size, kernel))
    return functional.conv2d(pixels, taps, None, *layout).float().transpose(0, 1).contiguous()


class Convolution(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        if not maps.is_cpu or maps.shape[2] * maps.shape[3] > _MOST_PIXELS:
            return super().forward(maps)
        if (self.kernel_size, self.stride, self.padding, self.groups) == ((1, 1), (1, 1), (0, 0), 1):
            return functional.linear(maps.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)
        if not self.groups == self.in_channels == self.out_channels or self.padding_mode != "zeros":
            return super().forward(maps)
        reach = _reach(maps.shape[2:], self.kernel_size, self.stride, self.padding, self.dilation)
        matrices = (self.weight.flatten(1) @ reach.flatten(1)).unflatten(1, (reach.shape[1], -1))
        channels = _Reordered.apply(maps.flatten(2).mT, (2, 0, 1))  # (channels, batch, pixels)
        pixels = _Reordered.apply(channels @ matrices, (1, 2, 0))
        pixels = pixels if self.bias is None else pixels + self.bias
        return pixels.unflatten(1, reach.shape[2:]).permute(0, 3, 1, 2)


class _Reordered(torch.autograd.Function):
    """A permutation that lays out its result, and also its gradient: the layers around it are slow on any other."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, order: tuple[int, ...]) -> Tensor:
        ctx.back = list(map(order.index, range(len(order))))
        return values.permute(order).clone(memory_format=torch.contiguous_format)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad.permute(ctx.back).contiguous(), None


def adopt_convolutions(trunk: nn.Module) -> None:
    for module in trunk.modules():
        if type(module) is nn.Conv2d:
            module.__class__ = Convolution
