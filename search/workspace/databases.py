"""Opening the workspace's SQLite databases, whatever release or state they are in."""

import atexit
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
from filelock import FileLock

from cholec.errors import InputError
from cholec.files.writing import scratch_folder
from search.workspace import sqlite
from search.workspace.folder import Workspace

_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb.*|lustre|gpfs|beegfs|ceph|afs|9p|fuse\.(ssh|gluster|s3|gcs|juice).*"
)
_READ_AND_WRITE = 0o666
_copies = ExitStack()  # the libraries keep their connections until the process ends
atexit.register(_copies.close)


def file_system(path: Path) -> str:
    """Return the type of the file system that holds `path`, such as `ext4`."""
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    if not mounts:
        return ""
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype


def require_local_disk(workspace: Workspace) -> None:
    """Refuse a `workspace` on a network file system, where SQLite's locks do not work."""
    kind = file_system(workspace.root)
    if _NETWORK_FILE_SYSTEMS.fullmatch(kind):
        raise InputError(
            f"{workspace.root} is on a network file system ({kind}), where SQLite can be corrupted. Use a local disk, "
            "or set CHOLEC_STORAGE_URL to a PostgreSQL database and MLFLOW_TRACKING_URI to an MLflow server."
        )


def database_url(workspace: Workspace, file: Path, schema: sqlite.Schema, reading: bool) -> str:
    """Return the address of one of a workspace's databases, after creating or migrating it if need be.

    Args:
        workspace: The workspace, which must exist.
        file: The database.
        schema: How its library creates and migrates it.
        reading: Whether the caller only reads. If so, a workspace that is read-only or full is read through a copy.
    """
    workspace.require_existing()
    if reading and not workspace.is_writable:
        folder = _copies.enter_context(scratch_folder(Path(tempfile.gettempdir())))
        return sqlite.sqlite_url(sqlite.copy_for_reading(file, schema, folder))
    workspace.require_writable()
    require_local_disk(workspace)
    if not file.exists() or sqlite.outdated_version(file, schema):
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                sqlite.create(file, schema, workspace.folder_mode & _READ_AND_WRITE)
            sqlite.migrate(file, schema)
    return sqlite.sqlite_url(file)
