"""From stored JPEGs to batches of images. Threads do the work, since OpenCV releases the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import cv2
import numpy as np
import torch

from cholec.backbones.settings import Backbone, View
from cholec.data.frames import SIZE, decode_prepared
from cholec.device import cpu_threads

T = TypeVar("T")
R = TypeVar("R")
_MAX_THREADS = 16
_CROP_SHARE = 224 / SIZE
_LUMA = np.array([0.299, 0.587, 0.114])
_TO_YIQ = np.array([_LUMA, [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)


def _resized(jpeg: bytes, view: View) -> np.ndarray:
    side = round(view.image_size / _CROP_SHARE) if view.centre_crop else view.image_size
    picture = decode_prepared(jpeg, halved=2 * side <= SIZE)
    if side != len(picture):
        interpolation = cv2.INTER_AREA if side < SIZE else cv2.INTER_LINEAR
        picture = cv2.resize(picture, (side, side), interpolation=interpolation)
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)


def plain_image(jpeg: bytes, view: View) -> np.ndarray:
    """Return the prepared frame `jpeg` as (size, size, 3) RGB, the way that `view` sees it in evaluation."""
    picture = _resized(jpeg, view)
    margin = (len(picture) - view.image_size) // 2
    return picture[margin : margin + view.image_size, margin : margin + view.image_size]


def _warp(side: int, settings: Backbone, rng: np.random.Generator) -> np.ndarray:
    """Return a random crop, rotation and flip as one 2x3 map from output pixels to input pixels."""
    size = settings.image_size
    box = np.array([size, size], float)
    if settings.crop == "resized":  # torchvision's ranges of area and aspect ratio
        aspect = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3)))
        area = rng.uniform(0.08, 1)
        box = (side * np.sqrt(area * np.array([aspect, 1 / aspect]))).clip(max=side)
    centre = (side - 1) / 2 + rng.uniform(-0.5, 0.5, 2) * (side - box)
    angle = np.radians(rng.uniform(-settings.rotation, settings.rotation))
    mirror = -1 if settings.flip and rng.random() < 0.5 else 1
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = rotation * (box / size * [mirror, 1])
    output_centre = np.full(2, (size - 1) / 2)
    return np.c_[linear, centre - linear @ output_centre]


def _recolour(picture: np.ndarray, jitter: float, rng: np.random.Generator) -> np.ndarray:
    """Change brightness, contrast, saturation and hue at random, with one colour matrix."""
    brightness, contrast, saturation = rng.uniform(1 - jitter, 1 + jitter, 3)
    hue = rng.uniform(-jitter / 2, jitter / 2) * 2 * np.pi
    cos, sin = saturation * np.cos(hue), saturation * np.sin(hue)
    in_yiq = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    matrix = brightness * contrast * _FROM_YIQ @ in_yiq @ _TO_YIQ
    grey = brightness * (1 - contrast) * (_LUMA @ cv2.mean(picture)[:3])
    return cv2.transform(picture, np.c_[matrix, np.full(3, grey)])


def augmented_image(jpeg: bytes, settings: Backbone, rng: np.random.Generator) -> np.ndarray:
    """Return a (size, size, 3) RGB image for training.

    Args:
        jpeg: A prepared frame.
        settings: Give the size and the kinds of augmentation.
        rng: Draws this image's changes.
    """
    picture = _resized(jpeg, settings.view)
    size = (settings.image_size, settings.image_size)
    warp = _warp(len(picture), settings, rng)
    picture = cv2.warpAffine(picture, warp, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return _recolour(picture, settings.color_jitter, rng) if settings.color_jitter else picture


def in_batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield `items` in lists of `size`, of which the last may be shorter."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def worked_ahead(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield the result of `work` for each of `items`, in order, computed a few items ahead.

    There are as many threads as torch may use cores, and each runs torch on one core.
    """
    threads = min(torch.get_num_threads(), _MAX_THREADS)
    ahead: deque[Future[R]] = deque()
    with cpu_threads(torch.get_num_threads()), ThreadPoolExecutor(threads, initializer=_one_core) as pool:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _one_core() -> None:
    torch.get_num_threads()  # a thread's first call would otherwise reset what follows
    torch.set_num_threads(1)


def stacked(images: Iterable[np.ndarray]) -> torch.Tensor:
    """Return `images` as one batch."""
    return torch.from_numpy(np.stack(list(images)))


def loaded(batches: Iterable[list[T]], load: Callable[[T], np.ndarray]) -> Iterator[torch.Tensor]:
    """Yield each of `batches` as (B, H, W, 3) uint8, through `load`. A batch is made while earlier ones are in use."""
    return worked_ahead(lambda batch: stacked(map(load, batch)), batches)
