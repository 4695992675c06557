"""Finding a trunk's tensors in a user's checkpoint, however its training code wrapped and named them."""

import argparse
import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PosixPath, PurePosixPath
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from cholec.backbones.network import build_trunk
from cholec.backbones.renaming import in_timms_names
from cholec.backbones.settings import Backbone, View
from cholec.errors import InputError
from cholec.learning import snapshot, under

_MAX_NESTING = 8
_MAX_PLACES = 16
# Of a file's several copies of the trunk, the one that its authors evaluate: DINO's, MoCo's, and a moving average.
_PREFERRED = {"teacher", "encoder_q", "base_encoder", "state_dict_ema", "model_ema"}
_NOT_A_WEIGHT = "num_batches_tracked"  # older checkpoints lack this counter, and nothing reads it


@dataclass(frozen=True)
class TrunkWeights:
    """A whole trunk. Saved as a safetensors file, its tensors are starting weights for `Encoder`."""

    tensors: dict[str, Tensor]  # under timm's names, shaped for the backbone's image size
    loaded: int  # how many came from the file: all, but for batch counters that it lacks
    place: str  # the file's containers and prefix, joined by dots, as in `teacher.backbone`; empty for its top level


@dataclass(frozen=True)
class _Match:
    """How well the tensors at one place in the file fit the trunk."""

    place: str
    fitting: dict[str, Tensor]
    missing: list[str]
    misshapen: list[str]
    surplus: list[str]

    @property
    def is_whole(self) -> bool:
        return not (self.missing or self.misshapen or self.surplus)


def read_trunk_weights(settings: Backbone, file: Path) -> TrunkWeights:
    """Return the trunk of the model that `settings` name, from a safetensors or PyTorch `file`.

    The trunk is found by its own tensors' names, under any containers and prefix. Heads are ignored. Of several
    different copies, a teacher, a query encoder or a moving average is taken. No code in the file is run.

    Raises:
        InputError: The file is unreadable, holds no whole trunk of this model, or holds several with no clear choice.
    """
    where = f"backbone.weights: '{file}'"
    tensors = dict(_named_tensors(_read(file, where)))
    if not tensors:
        raise InputError(f"{where} holds no named tensors.")
    with torch.random.fork_rng(devices=[]):
        trunk = build_trunk(settings.view)
    matches = [_match(place, tensors, trunk, settings.view) for place in _likely_places(tensors, trunk)]
    whole = [match for match in matches if match.is_whole]
    if not whole:
        nearest = max(matches, key=lambda match: len(match.fitting) + len(match.misshapen))
        raise InputError(f"{where} does not fit {settings.model}. {_faults(nearest, tensors)}")
    chosen = _choose(whole, where)
    not_finite = [name for name, tensor in chosen.fitting.items() if not tensor.isfinite().all()]
    if not_finite:
        raise InputError(f"{where} holds NaN or infinite values, in {_examples(not_finite)}.")
    trunk.load_state_dict(trunk.state_dict() | chosen.fitting)
    result = snapshot(trunk)
    if not _survives_loading(result, settings.view):
        raise InputError(f"{where}: timm cannot load {settings.model} from a file without changing its tensors.")
    return TrunkWeights(result, len(chosen.fitting), chosen.place)


def _survives_loading(tensors: dict[str, Tensor], view: View) -> bool:
    """`Encoder` loads through timm's conversions, which must leave timm's own names alone."""
    loaded = in_timms_names(tensors, view)
    return all(name in loaded and torch.equal(loaded[name], tensor) for name, tensor in tensors.items())


def _harmless_classes() -> list[Any]:
    """What training scripts save beside their weights: arguments, paths and scores."""
    numpy_scalar = np.float64(0).__reduce__()[0]
    numpy_types = [type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64", "bool")]
    under_older_names = [(numpy_scalar, "numpy.core.multiarray.scalar"), (PosixPath, "pathlib.PosixPath")]
    return [argparse.Namespace, PosixPath, PurePosixPath, np.dtype, numpy_scalar, *numpy_types, *under_older_names]


def _read(file: Path, where: str) -> object:
    try:
        if file.suffix.lower() == ".safetensors":
            return load_file(file)
        with torch.serialization.safe_globals(_harmless_classes()):
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        foreign = re.search(r"GLOBAL ([\w.]+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        if foreign:
            raise InputError(
                f"{where} holds a Python object ({foreign[1]}), and loading that could run code. "
                "Save the network's state_dict() alone, where the file was made."
            ) from None
        raise InputError(f"{where} is not a readable safetensors or PyTorch checkpoint.") from None


def _named_tensors(stored: object) -> Iterator[tuple[str, Tensor]]:
    """Yield every tensor in nested dictionaries, named by the keys that lead to it."""
    pending = [(stored, "", 0)]
    visited = set()  # a pickle may hold one dictionary many times, or inside itself
    while pending:
        node, prefix, depth = pending.pop()
        if not isinstance(node, Mapping) or depth > _MAX_NESTING or id(node) in visited:
            continue
        visited.add(id(node))
        for key, value in node.items():
            if not isinstance(key, str):  # as in an optimiser's state
                continue
            if isinstance(value, Tensor):
                yield prefix + key, value.detach()
            else:
                pending.append((value, f"{prefix}{key}.", depth + 1))


def _required(trunk: nn.Module) -> list[str]:
    return [name for name in trunk.state_dict() if not name.endswith(_NOT_A_WEIGHT)]


def _likely_places(tensors: dict[str, Tensor], trunk: nn.Module) -> list[str]:
    """Return the prefixes under which timm's names all stand, or else those that hold enough to be a renamed trunk."""
    required = _required(trunk)
    counts: Counter[str] = Counter()
    for name in tensors:
        parts = name.split(".")
        counts.update(".".join(parts[:length]) for length in range(len(parts)))
    large = [place for place, count in counts.items() if count >= len(required) / 2 or not place]
    named_alike = [place for place in large if _at(place, tensors).keys() >= set(required)]
    return named_alike or large[:_MAX_PLACES]


def _at(place: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return under(f"{place}." if place else "", tensors)


def _match(place: str, tensors: dict[str, Tensor], trunk: nn.Module, view: View) -> _Match:
    as_stored = _compare(place, _at(place, tensors), trunk)
    if as_stored.is_whole:
        return as_stored
    renamed = _compare(place, in_timms_names(_at(place, tensors), view), trunk)
    return max(renamed, as_stored, key=lambda match: len(match.fitting))


def _compare(place: str, found: dict[str, Tensor], trunk: nn.Module) -> _Match:
    wanted = trunk.state_dict()
    fitting, misshapen = {}, []
    for name, tensor in wanted.items():
        if name in found and found[name].shape == tensor.shape:
            fitting[name] = found[name]
        elif name in found and not name.endswith(_NOT_A_WEIGHT):
            misshapen.append(f"{name} {list(found[name].shape)} for {list(tensor.shape)}")
    missing = [name for name in _required(trunk) if name not in found]

    # A deeper model of the same family, as ResNet-101 is to ResNet-50, has all of the trunk's tensors and more.
    trunk_parts = {name.partition(".")[0] for name in wanted} - {"head"}
    known = wanted.keys() | dict(trunk.named_buffers()).keys()
    surplus = [
        name
        for name, tensor in found.items()
        if name not in known and name.partition(".")[0] in trunk_parts and tensor.numel() > 1
    ]
    return _Match(place, fitting, missing, misshapen, surplus)


def _choose(whole: list[_Match], where: str) -> _Match:
    preferred = [match for match in whole if _PREFERRED.intersection(match.place.split("."))]
    first, *others = preferred or whole
    for other in others:
        shared = first.fitting.keys() & other.fitting.keys()
        if not all(torch.equal(first.fitting[name], other.fitting[name]) for name in shared):
            raise InputError(
                f"{where} holds different copies of the trunk, under '{first.place}' and '{other.place}'. "
                "Save the one that you want in a file of its own."
            )
    return first


def _examples(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:3]) + (", ..." if len(listed) > 3 else "")


def _faults(nearest: _Match, tensors: dict[str, Tensor]) -> str:
    if not nearest.fitting and not nearest.misshapen:
        return f"It has none of the trunk's tensors ({_examples(nearest.missing)}); it holds {_examples(tensors)}."
    faults = {
        "missing": nearest.missing,
        "of another shape": nearest.misshapen,
        "for layers that this model lacks": nearest.surplus,
    }
    listed = [f"{len(names)} {fault} ({_examples(names)})" for fault, names in faults.items() if names]
    place = f"under '{nearest.place}'" if nearest.place else "at its top level"
    return f"Of the tensors {place}, {len(nearest.fitting)} fit, with {' and '.join(listed)}."
