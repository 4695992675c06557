"""Everything that touches Ray's private names. pyproject.toml holds Ray to one minor version for it.

Ray has no public way to stay off the network, nor to keep Tune from killing workers that are still starting.
Ray is imported where it is used, since it reads its settings from the environment as it is imported.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Set these environment variables within the block. Ray and Tune take most of their `settings` that way."""
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def make_private_home(folder: Path) -> str:
    """Make `folder` a home for Ray's head, which asks the cloud metadata addresses unless it finds this file there."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return str(folder)


def on_loopback() -> AbstractContextManager[None]:
    """Keep Ray on loopback within the block, even if it was imported before we could set its variable for that."""
    from ray._private import ray_constants

    return _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False)


def start_node(address: str, options: list[str]) -> None:
    """Run `ray start` with `options` in this process, on a node that the others reach at `address`.

    Only Ray's cluster mode lets a worker join, but in it every process looks up its own address with a socket aimed at
    a public DNS server, whatever address it was given. So this process alone enters that mode, with the answer.
    """
    from ray._private import ray_constants, services
    from ray.scripts.scripts import start

    with (
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", True),
        _replaced(services, "node_ip_address_from_perspective", lambda *_: address),
    ):
        start(["--node-ip-address", address, *options])


def sparing_starting_workers() -> AbstractContextManager[None]:
    """Keep Tune, within the block, from killing a worker that is starting to give its trial one that has come free.

    Otherwise short trials would never get a second worker.
    """
    from ray.tune.execution.tune_controller import TuneController

    reuse = TuneController._maybe_reuse_cached_actor

    def reuse_unless_starting(controller: TuneController, trial: Any) -> bool:
        actor = controller._trial_to_actor.get(trial)
        is_starting = actor in controller._actor_manager._live_actors_to_ray_actors_resources
        return not is_starting and reuse(controller, trial)

    return _replaced(TuneController, "_maybe_reuse_cached_actor", reuse_unless_starting)
