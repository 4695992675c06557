"""Where networks run, and in which number format."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

import torch

Precision = Literal["fp32", "fp16", "bf16"]


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def cuda_precision(capability: tuple[int, int]) -> Precision:
    """By compute capability, since `torch.cuda.is_bf16_supported()` counts emulation and says yes on a T4."""
    return "bf16" if capability >= (8, 0) else "fp16" if capability >= (7, 0) else "fp32"


def native_precision(device: torch.device) -> Precision:
    """The fastest format that the hardware computes in. `CHOLEC_FP32=1` forces full precision."""
    if os.environ.get("CHOLEC_FP32") == "1":
        return "fp32"
    if device.type == "cuda":
        return cuda_precision(torch.cuda.get_device_capability(device))
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def usable_precision(wanted: Precision, device: torch.device) -> Precision:
    """`wanted` where the device computes in it, and else full precision, which is never further off."""
    native = native_precision(device)
    return wanted if wanted == native or (wanted, native, device.type) == ("fp16", "bf16", "cuda") else "fp32"


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[object]:
    dtype = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=precision != "fp32")


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Sums depend on how they are split over threads, so a fixed count gives one result on any number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
