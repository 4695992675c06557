"""Starting or joining Ray without any call to the outside."""

import gc
import logging
import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray
from joblib import cpu_count
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cholec.errors import InputError
from search.errors import SearchError
from search.node import OBJECT_STORE_BYTES, private_folder
from search.plan import PLAN_FILE, Search
from search.ray_internals import environment, make_private_home, on_loopback
from search.running.resources import Node, Resources

_PRIVATE_RAY_SETTINGS = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray reads it once for each process, so later searches keep it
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
    "GOMP_SPINCOUNT": "5000",  # torch's threads would spin for each other at length, on cores that others use too
    # glibc would hand each step's arrays back to the kernel, and fault their pages in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}


def _shut_down() -> None:
    """Ray ends the whole process if a reference to one of its objects is freed while it shuts down.

    Tune leaves such references in cycles, which any of our threads might collect at that moment.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if was_enabled:
            gc.enable()


def _start_private(stack: ExitStack, gpus: int | None, cpus: int | None) -> None:
    folder = stack.enter_context(private_folder())
    stack.enter_context(environment(_PRIVATE_RAY_SETTINGS | _WORKER_SETTINGS | {"RAY_TMPDIR": str(folder)}))
    stack.callback(_shut_down)
    users_home = str(Path.home())
    with environment({"HOME": make_private_home(folder)}):
        ray.init(
            address="local",
            num_cpus=cpus or cpu_count(),  # within this process's affinity and its container's quota
            num_gpus=0 if gpus == 0 else None,
            include_dashboard=False,
            runtime_env={"env_vars": {"HOME": users_home}},
            object_store_memory=OBJECT_STORE_BYTES,
            logging_level=logging.CRITICAL,
            log_to_driver=False,
        )


def _join(stack: ExitStack, address: str) -> None:
    stack.callback(_shut_down)
    runtime_env = {"env_vars": _WORKER_SETTINGS}
    try:
        ray.init(address, runtime_env=runtime_env, logging_level=logging.CRITICAL, log_to_driver=False)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise SearchError(f"Could not join the Ray cluster at RAY_ADDRESS={address}: {error}") from None


def _offered(gpus: int | None, cpus: int | None) -> Resources:
    offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [Node(int(offer.get("CPU", 0)), int(offer.get("GPU", 0))) for offer in offers]
    resources = Resources(nodes, gpus, cpus)
    if not resources.cpus:
        raise SearchError("The Ray cluster has no node with a CPU to offer. Start its workers first.")
    if gpus and gpus > resources.gpus:
        raise InputError(f"--gpus {gpus}: only {resources.gpus} can be used. See CUDA_VISIBLE_DEVICES and --cpus.")
    return resources


def _check_nodes(search: Search) -> None:
    """Every node that can take a trial must see this very search at the same path."""
    file = search.folder / PLAN_FILE
    search_id = search.plan.id.encode()

    @ray.remote(num_cpus=0)
    def sees_the_search() -> bool:
        return file.is_file() and search_id in file.read_bytes() and os.access(file.parent, os.W_OK)

    answers = {}
    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get("CPU"):
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            answer = sees_the_search.options(scheduling_strategy=there).remote()
            answers[answer] = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
    blind = [name for answer, name in answers.items() if not ray.get(answer)]
    if blind:
        raise InputError(
            f"These nodes cannot see or write the workspace {search.workspace.root}: {', '.join(blind)}. "
            "Mount it there."
        )


@contextmanager
def connected(gpus: int | None, cpus: int | None) -> Iterator[Resources]:
    """Use the caller's Ray if it runs, else the one at RAY_ADDRESS, else a private one that ends with this block.

    It yields what Ray offers, of which at most so many `gpus` and `cpus` are used if those are given.
    """
    with on_loopback(), ExitStack() as stack:
        on_terminate = signal.getsignal(signal.SIGTERM)
        address = os.environ.get("RAY_ADDRESS")
        if not ray.is_initialized():
            if address:
                _join(stack, address)
            else:
                _start_private(stack, gpus, cpus)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray installs a handler of its own
        yield _offered(gpus, cpus)


@contextmanager
def ray_cluster(search: Search, gpus: int | None, cpus: int | None) -> Iterator[Resources]:
    """Do as `connected` does with `gpus` and `cpus`, and refuse a cluster with nodes that cannot see `search`."""
    may_have_other_nodes = ray.is_initialized() or os.environ.get("RAY_ADDRESS")
    with connected(gpus, cpus) as resources:
        if may_have_other_nodes:
            _check_nodes(search)
        yield resources
