"""One node of a Ray cluster, with a token and without calls to the outside.

Usage: python -m search.node head|worker [more options of `ray start`]

NODE_IP is this machine's address as the other nodes reach it, by default that of its host name. A head listens on
RAY_PORT, by default 6379, and a worker joins RAY_ADDRESS. All share RAY_AUTH_TOKEN.
"""

import os
import socket
import sys
import tempfile
from pathlib import Path

OBJECT_STORE_BYTES = 200_000_000  # features travel through the workspace


def make_private_home(folder: Path) -> str:
    """Without this file in its home, Ray's head asks the cloud metadata addresses where it runs."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return str(folder)


def main(role: str = "", *options: str) -> None:
    roles = {
        "head": ["--head", "--port", os.environ.get("RAY_PORT", "6379"), "--include-dashboard", "false"],
        "worker": ["--address", os.environ.get("RAY_ADDRESS", "")],
    }
    if role not in roles or not all(roles[role]) or not os.environ.get("RAY_AUTH_TOKEN"):
        sys.exit(__doc__)
    address = os.environ.get("NODE_IP") or socket.gethostbyname(socket.gethostname())
    with tempfile.TemporaryDirectory() as home:
        # `ray start` sends one report even with usage statistics off.
        os.environ.update(RAY_AUTH_MODE="token", RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/")
        os.environ["HOME"] = make_private_home(Path(home))
        from ray._private import ray_constants, services
        from ray.scripts.scripts import start

        # Only Ray's cluster mode lets a worker join, but in it every process looks up its address with a socket aimed
        # at a public DNS server, whatever address it was given. So this process alone enters it, with the answer.
        ray_constants.ENABLE_RAY_CLUSTER = True
        services.node_ip_address_from_perspective = lambda *_: address
        shared = ["--block", "--disable-usage-stats", "--object-store-memory", str(OBJECT_STORE_BYTES)]
        start([*shared, "--node-ip-address", address, *roles[role], *options])


if __name__ == "__main__":
    main(*sys.argv[1:])
