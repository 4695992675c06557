"""Starting or joining Ray without any call to the outside, and sharing out what it offers."""

import logging
import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import ray
from joblib import cpu_count
from ray._private import parameter, ray_constants
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cholec.backbones.settings import Backbone
from cholec.errors import InputError
from search.errors import SearchError
from search.node import OBJECT_STORE_BYTES, make_private_home
from search.plan import Search
from search.trial.records import Level

_PHASE_TRIALS_PER_GPU = 4
_MAX_BACKBONE_CPUS = 8
_PIXELS_FOR_A_CORE = 400_000  # of a batch; with fewer, a second core adds little, and is better given a trial
_TOKEN = secrets.token_hex(32)  # Ray reads it once for each process, so later searches keep it
_UNUSED_SERVICES = {  # of a private Ray
    "RAY_enable_worker_prestart": "0",  # such workers would lack our environment, and never get a trial
    "RAY_prestart_worker_first_driver": "0",
    "RAY_task_events_report_interval_ms": "0",  # there is no dashboard to show them
}
_WORKER_SETTINGS = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_FUNCTION_THREAD_TIMEOUT_S": "120",  # a pruned trial must unwind before its actor takes the next
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # a worker without a GPU sees none
    "HF_HUB_OFFLINE": "1",  # the driver has pinned all weights
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each step's arrays back to the kernel, and fault their pages in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    "CHOLEC_WORKER": "1",  # see search/__init__.py
}


@dataclass(frozen=True)
class Share:
    """What each trial of a level takes, and how many run at once."""

    cpus: int
    gpus: float
    slots: int


@dataclass(frozen=True)
class Resources:
    nodes: list[tuple[int, int]]  # CPUs and GPUs of each
    gpu_limit: int | None = None
    cpu_limit: int | None = None
    backbone_trials: int = 1
    batch_pixels: int = 0  # of the largest batch that those train on

    @property
    def gpus(self) -> int:
        found = sum(min(gpus, cpus) for cpus, gpus in self.nodes)
        return min(found, *(limit for limit in (found, self.gpu_limit, self.cpu_limit) if limit is not None))

    def for_training(self, backbones: Sequence[Backbone], trials: int) -> "Resources":
        pixels = max(each.batch_size for each in backbones) * max(each.image_size for each in backbones) ** 2
        return replace(self, backbone_trials=trials, batch_pixels=pixels)

    def share(self, level: Level) -> Share:
        """A backbone takes a whole GPU and its share of the cores. Phase models take one core, several to a GPU."""
        total = min(sum(cpus for cpus, _ in self.nodes), self.cpu_limit or 10**9)
        if self.gpus:
            cores = max(1, min(total // self.gpus, *(cpus // gpus for cpus, gpus in self.nodes if cpus and gpus)))
            if level == "backbone":
                return Share(min(cores, _MAX_BACKBONE_CPUS), 1, self.gpus)
            packed = 4 if cores >= _PHASE_TRIALS_PER_GPU else min(cores, 2)  # shares that add up to exactly 1
            return Share(1, 1 / packed, packed * self.gpus)
        useful = max(1, self.batch_pixels // _PIXELS_FOR_A_CORE, total // self.backbone_trials)
        most = min(_MAX_BACKBONE_CPUS, total, *(cpus for cpus, _ in self.nodes if cpus))
        cores = min(useful, most) if level == "backbone" else 1
        return Share(cores, 0, min(total // cores, sum(cpus // cores for cpus, _ in self.nodes)))


def _start_local(stack: ExitStack, gpus: int | None, cpus: int | None) -> None:
    private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cholec", ignore_cleanup_errors=True)))
    stack.enter_context(patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=_TOKEN, **_WORKER_SETTINGS))
    stack.enter_context(patch.dict(os.environ, _UNUSED_SERVICES))
    home = str(Path.home())
    stack.callback(ray.shutdown)
    # One machine needs no autoscaler, which takes a second to stop, and nobody reads the workers' logs as they come.
    lean = partial(parameter.RayParams, no_monitor=True, include_log_monitor=False)  # type: ignore[arg-type]
    with patch.dict(os.environ, HOME=make_private_home(private)), patch.object(parameter, "RayParams", lean):
        ray.init(
            address="local",
            num_cpus=cpus or cpu_count(),  # within this process's affinity and its container's quota
            num_gpus=0 if gpus == 0 else None,
            include_dashboard=False,
            runtime_env={"env_vars": {"HOME": home}},
            object_store_memory=OBJECT_STORE_BYTES,
            logging_level=logging.CRITICAL,
            log_to_driver=False,
            # Sockets go under it, and their paths may be at most 107 bytes long.
            _temp_dir=str(private) if len(str(private)) <= 40 else None,
        )


def _join(stack: ExitStack, address: str) -> None:
    stack.callback(ray.shutdown)
    try:
        ray.init(
            address, runtime_env={"env_vars": _WORKER_SETTINGS}, logging_level=logging.CRITICAL, log_to_driver=False
        )
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise SearchError(f"Could not join the Ray cluster at RAY_ADDRESS={address}: {error}") from None


def _check_nodes(search: Search) -> None:
    """Every node that can take a trial must see this very search at the same path."""
    file, mark = str(search.folder / "search.json"), search.plan.id.encode()

    @ray.remote(num_cpus=0)
    def sees() -> bool:
        return Path(file).is_file() and mark in Path(file).read_bytes() and os.access(Path(file).parent, os.W_OK)

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    asked = [
        sees.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n["NodeID"], soft=False)).remote()
        for n in nodes
    ]
    if blind := [node for node, seen in zip(nodes, ray.get(asked), strict=True) if not seen]:
        names = ", ".join(f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})" for node in blind)
        raise InputError(
            f"These nodes cannot see or write the workspace {search.workspace.root}: {names}. Mount it there."
        )


@contextmanager
def connected(gpus: int | None, cpus: int | None) -> Iterator[Resources]:
    """The caller's Ray if it runs, else the one at RAY_ADDRESS, else a private one that ends with this block."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # if Ray was imported before us
        on_terminate = signal.getsignal(signal.SIGTERM)
        if not ray.is_initialized() and not os.environ.get("RAY_ADDRESS"):
            _start_local(stack, gpus, cpus)
        elif not ray.is_initialized():
            _join(stack, os.environ["RAY_ADDRESS"])
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray installs a handler of its own
        offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        resources = Resources([(int(offer.get("CPU", 0)), int(offer.get("GPU", 0))) for offer in offers], gpus, cpus)
        if not any(count for count, _ in resources.nodes):
            raise SearchError("The Ray cluster has no node with a CPU to offer. Start its workers first.")
        if gpus and gpus > resources.gpus:
            raise InputError(f"--gpus {gpus}: only {resources.gpus} can be used. See CUDA_VISIBLE_DEVICES and --cpus.")
        yield resources


@contextmanager
def ray_cluster(search: Search, gpus: int | None, cpus: int | None) -> Iterator[Resources]:
    shared = ray.is_initialized() or os.environ.get("RAY_ADDRESS")
    with connected(gpus, cpus) as resources:
        if shared:
            _check_nodes(search)
        yield resources
