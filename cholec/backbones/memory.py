"""How much of a batch fits a 16 GB card at once."""

import copy
import math

import torch

from cholec.backbones.network import Learner
from cholec.device import Precision

# The same on every device, since the size of a piece changes batch statistics and so the result.
BUDGET = 11 * 2**30
_BYTES_PER_WEIGHT = 16  # itself, its gradient and two moments, in 32 bits
_PROBE_IMAGES = 2  # a batch norm refuses one


def training_bytes(learner: Learner, image_size: int, precision: Precision) -> tuple[int, int]:
    """Return the bytes for weights, gradients and Adam's moments, and the bytes that each image of a batch adds.

    Args:
        learner: The network, of which a copy is run on the CPU to see what it keeps for the backward pass.
        image_size: The side of its images, in pixels.
        precision: The number format that it will train in.
    """
    probe = copy.deepcopy(learner).cpu()
    probe.start_training()
    weight_addresses = {tensor.untyped_storage().data_ptr() for tensor in probe.state_dict().values()}
    kept: dict[int, torch.Tensor] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.detach()
        return tensor.detach()

    with torch.random.fork_rng(devices=[]), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        probe(torch.zeros(_PROBE_IMAGES, image_size, image_size, 3, dtype=torch.uint8))
    activations = [tensor for address, tensor in kept.items() if address not in weight_addresses]
    per_image = sum(tensor.untyped_storage().nbytes() for tensor in activations) // _PROBE_IMAGES
    share = 1.0 if precision == "fp32" else 0.6  # norms, softmax and pooling indices stay wide under autocast
    weights = sum(parameter.numel() for parameter in probe.parameters())
    return _BYTES_PER_WEIGHT * weights, int(per_image * share)


def piece_size(batch_size: int, fixed: int, per_image: int) -> int:
    """Return the size of the fewest equal pieces of a batch that fit the budget. Their gradients are accumulated.

    Args:
        batch_size: The images of one optimiser step.
        fixed: The bytes needed whatever the size of a piece.
        per_image: The bytes that each image adds.
    """
    fitting = max(2, (BUDGET - fixed) // max(per_image, 1))
    pieces = math.ceil(batch_size / fitting)
    return math.ceil(batch_size / pieces)
