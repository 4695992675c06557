"""Where networks run, and in which number format."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

import torch

Precision = Literal["fp32", "fp16", "bf16"]


def driver_advice() -> str:
    """Return what to do about a GPU that is there, and that this torch cannot use."""
    if torch.version.cuda is None:
        return "This torch was built without CUDA. Install a CUDA build, as docs/scale.md shows."
    return (
        f"This torch was built for CUDA {torch.version.cuda}, and the usual cause is an NVIDIA driver that is too old "
        "for it: CUDA 13 needs driver 580 or newer, and `nvidia-smi` shows yours. Update the driver, or install "
        "torch for CUDA 12, as docs/scale.md shows."
    )


def unusable_gpus() -> str | None:
    """Return the cause and the remedy if the driver lists GPUs on which torch cannot compute, and else None."""
    count = torch.cuda.device_count()  # asks the driver's own library, which answers whatever its version
    if not count or torch.cuda.is_available():
        return None
    return (
        f"The machine has {count} GPU(s), but torch cannot use them. {driver_advice()} "
        "To compute on the CPU instead, set CUDA_VISIBLE_DEVICES to nothing."
    )


def default_device() -> torch.device:
    """Return the GPU if torch can use one, and else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def cuda_precision(capability: tuple[int, int]) -> Precision:
    """Return the fastest format for a card of this compute `capability`.

    `torch.cuda.is_bf16_supported()` cannot serve, since it counts emulation and says yes on a T4.
    """
    if capability >= (8, 0):
        return "bf16"
    return "fp16" if capability >= (7, 0) else "fp32"


def native_precision(device: torch.device) -> Precision:
    """Return the fastest format that `device` computes in. `CHOLEC_FP32=1` forces full precision."""
    if os.environ.get("CHOLEC_FP32") == "1":
        return "fp32"
    if device.type == "cuda":
        return cuda_precision(torch.cuda.get_device_capability(device))
    return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


def usable_precision(wanted: Precision, device: torch.device) -> Precision:
    """Return `wanted` if `device` computes in it, and else full precision, which is never further off."""
    native = native_precision(device)
    newer_card = device.type == "cuda" and native == "bf16"  # which has fp16 too
    return wanted if wanted == native or (wanted == "fp16" and newer_card) else "fp32"


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[object]:
    """Return a context in which networks on `device` compute in `precision`."""
    dtype = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=precision != "fp32")


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Compute with `count` threads within the block.

    Sums depend on how they are split over threads, so a fixed count gives one result on any number of cores.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
