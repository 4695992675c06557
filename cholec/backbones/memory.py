"""How much of a batch fits a 16 GB card at once."""

import copy
import math

import torch

from cholec.backbones.network import Learner
from cholec.device import Precision

# The same on every device, since the size of a piece changes batch statistics and so the result.
BUDGET = 11 * 2**30


def training_bytes(learner: Learner, image_size: int, precision: Precision) -> tuple[int, int]:
    """Bytes for weights, gradients and Adam's moments; and bytes that each image keeps for the backward pass."""
    probe = copy.deepcopy(learner).cpu()
    probe.start_training()
    own = {tensor.untyped_storage().data_ptr() for tensor in probe.state_dict().values()}
    kept: dict[int, torch.Tensor] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.detach()
        return tensor.detach()

    with torch.random.fork_rng(devices=[]), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        probe(torch.zeros(2, image_size, image_size, 3, dtype=torch.uint8))
    activations = sum(tensor.untyped_storage().nbytes() for address, tensor in kept.items() if address not in own) // 2
    share = 1.0 if precision == "fp32" else 0.6  # norms, softmax and pooling indices stay wide under autocast
    return 16 * sum(parameter.numel() for parameter in probe.parameters()), int(activations * share)


def piece_size(batch_size: int, fixed: int, per_image: int) -> int:
    """The size of the fewest equal pieces that fit the budget; their gradients are accumulated."""
    fitting = max(2, (BUDGET - fixed) // max(per_image, 1))
    return math.ceil(batch_size / math.ceil(batch_size / fitting))
