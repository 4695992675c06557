"""Sharing a cluster's cores and GPUs among the trials of a level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cholec.backbones.settings import Backbone
from search.trial.kinds import Level

_PHASE_TRIALS_PER_GPU = (4, 2, 1)  # their shares add up to exactly 1
_MAX_BACKBONE_CPUS = 8
_PIXELS_FOR_A_CORE = 400_000  # of a batch; with fewer, a second core adds little, and is better given a trial


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int


@dataclass(frozen=True)
class Share:
    """What each trial of a level takes, and how many run at once."""

    cpus: int
    gpus: float
    slots: int


@dataclass(frozen=True)
class Resources:
    nodes: list[Node]
    gpu_limit: int | None = None
    cpu_limit: int | None = None
    backbone_trials: int = 1
    batch_pixels: int = 0  # of the largest batch that those train on

    @property
    def cpus(self) -> int:
        found = sum(node.cpus for node in self.nodes)
        return found if self.cpu_limit is None else min(found, self.cpu_limit)

    @property
    def gpus(self) -> int:
        """The GPUs that can be used. Each needs a core on its own node."""
        usable = min(sum(min(node.gpus, node.cpus) for node in self.nodes), self.cpus)
        return usable if self.gpu_limit is None else min(usable, self.gpu_limit)

    def for_training(self, backbones: Sequence[Backbone], trials: int) -> "Resources":
        """Return the same resources, to be shared among so many `trials` of backbones like these `backbones`."""
        batch_size = max(backbone.batch_size for backbone in backbones)
        image_size = max(backbone.image_size for backbone in backbones)
        return replace(self, backbone_trials=trials, batch_pixels=batch_size * image_size**2)

    def share(self, level: Level) -> Share:
        """Return what each trial of `level` takes."""
        return self._gpu_share(level) if self.gpus else self._cpu_share(level)

    def _gpu_share(self, level: Level) -> Share:
        """A backbone takes a whole GPU and its share of the cores. Phase models take one core, several to a GPU."""
        by_node = [node.cpus // node.gpus for node in self.nodes if node.cpus and node.gpus]
        cores_per_gpu = max(1, min(self.cpus // self.gpus, *by_node))
        if level == "backbone":
            return Share(min(cores_per_gpu, _MAX_BACKBONE_CPUS), 1, self.gpus)
        trials_per_gpu = next(count for count in _PHASE_TRIALS_PER_GPU if count <= cores_per_gpu)
        return Share(1, 1 / trials_per_gpu, trials_per_gpu * self.gpus)

    def _cpu_share(self, level: Level) -> Share:
        cores = 1
        if level == "backbone":
            useful = max(1, self.batch_pixels // _PIXELS_FOR_A_CORE, self.cpus // self.backbone_trials)
            smallest_node = min(node.cpus for node in self.nodes if node.cpus)
            cores = min(useful, _MAX_BACKBONE_CPUS, self.cpus, smallest_node)
        fitting = sum(node.cpus // cores for node in self.nodes)
        return Share(cores, 0, min(self.cpus // cores, fitting))
