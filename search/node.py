"""One node of a Ray cluster, with a token and without calls to the outside.

Usage: python -m search.node head|worker [more options of `ray start`]

NODE_IP is this machine's address as the other nodes reach it, by default that of its host name. A head listens on
RAY_PORT, by default 6379, and a worker joins RAY_ADDRESS. All share RAY_AUTH_TOKEN.
"""

import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cholec.files.writing import SCRATCH_NAME, remove_abandoned, scratch_folder
from search.ray_internals import make_private_home, start_node

OBJECT_STORE_BYTES = 200_000_000  # features travel through the workspace
# A socket's path may have 107 bytes. Our folder's name takes 17 of them, and Ray's own names up to 68.
_LONGEST_TEMPORARY_FOLDER = 22


@contextmanager
def private_folder() -> Iterator[Path]:
    """Yield a folder for Ray's files that other users cannot enter. Ray opens the one that it makes to everybody."""
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_TEMPORARY_FOLDER:
        parent = "/tmp"
    remove_abandoned(Path(parent), SCRATCH_NAME)
    with scratch_folder(Path(parent)) as folder:
        yield folder


def main(role: str = "", *options: str) -> None:
    """Run a node until it is stopped. `role` is `head` or `worker`, and `options` go to `ray start`."""
    role_options = {
        "head": ["--head", "--port", os.environ.get("RAY_PORT", "6379"), "--include-dashboard", "false"],
        "worker": ["--address", os.environ.get("RAY_ADDRESS", "")],
    }
    if role not in role_options or not all(role_options[role]) or not os.environ.get("RAY_AUTH_TOKEN"):
        sys.exit(__doc__)
    address = os.environ.get("NODE_IP") or socket.gethostbyname(socket.gethostname())
    with private_folder() as folder:
        os.environ.update(
            HOME=make_private_home(folder),
            RAY_AUTH_MODE="token",
            RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",  # `ray start` sends one report even with statistics off
        )
        shared = ["--block", "--disable-usage-stats", "--object-store-memory", str(OBJECT_STORE_BYTES)]
        shared += ["--temp-dir", str(folder / "ray")]  # a worker would otherwise make one like its head's, open to all
        start_node(address, [*shared, *role_options[role], *options])


if __name__ == "__main__":
    main(*sys.argv[1:])
