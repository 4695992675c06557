"""Writing the files that a user asks for, without losing any that are there already.

A prediction has the same form as a truth file, so a file's form cannot tell who wrote it. Each output therefore
carries an extended attribute with a checksum of the command, the path and the content. A file that was edited, moved
or copied no longer matches it, and counts as the user's.
"""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from cholec.errors import InputError
from cholec.files.writing import atomic

_ATTRIBUTE = "user.cholec.output.v1"
_MAX_LINKS = 40  # Linux follows no more
_WORKSPACE_MARKER = "workspace.json"
_WORKSPACE_FOLDERS = ("artifacts", "cache", "data", "searches", "weights")
_WORKSPACE_FILES = (_WORKSPACE_MARKER, "optuna.db*", "mlflow.db*", "*.lock")


@dataclass(frozen=True)
class Outputs:
    """The files that one command writes for its user.

    Attributes:
        command: The command's name. It may replace the files that it wrote itself, if they have not changed since.
        force: Whether it may replace other files too. Inputs and a workspace's own files are never replaced.
        inputs: The files that the command reads.
    """

    command: str
    force: bool = False
    inputs: Collection[Path] = ()

    def check(self, paths: Iterable[Path]) -> None:
        """Raise `InputError` unless all of `paths` may be written. Call it before the work, so that none is wasted."""
        files: set[Path] = set()
        for path in paths:
            if is_stream(path):
                continue
            file = _real_path(path)
            if file in files:
                raise InputError(f"{path}: is named for two outputs. Write one of them to another file.")
            files.add(file)
            self._check_file(path, file)
        folders = {folder for file in files for folder in file.parents}
        if files & folders:
            raise InputError(f"{min(files & folders)}: is named both as an output and as the folder of another.")

    def write(self, path: Path, content: bytes) -> None:
        """Write `content` to `path`, through any link, pipe or device. A file that is replaced keeps its mode."""
        self.check([path])  # again, since a file may have appeared during the work
        if is_stream(path):
            _write_stream(path, content)
            return
        file = _real_path(path)
        if file.exists() and not _can_be_swapped(file):
            file.write_bytes(content)
            self._sign(file, file, content)
            return
        with atomic(file) as draft:
            draft.touch()
            if file.exists():
                _copy_permissions(file, draft)
            draft.write_bytes(content)
            self._sign(draft, file, content)

    def _check_file(self, path: Path, file: Path) -> None:
        if _belongs_to_workspace(path):
            raise InputError(f"{path}: is one of a workspace's own files or folders. Write to another place.")
        if file.is_dir():
            raise InputError(f"{path}: is a folder. Name a file.")
        if not os.path.lexists(file):
            _check_folder(path, file)
            return
        if not file.is_file():
            raise InputError(f"{path}: cannot be written to. Name a file.")
        if any(source.exists() and source.samefile(file) for source in self.inputs):
            raise InputError(f"{path}: is an input of this command. Write to another file.")
        if not os.access(file, os.W_OK):
            raise InputError(f"{path}: is read-only. Write to another file.")
        if not self.force and not self._wrote(file):
            raise InputError(
                f"{path}: is there already, and is not an unchanged output of `cholec {self.command}`. "
                "Write to another file, or replace it with --force (force=True in Python)."
            )

    def _checksum(self, file: Path, content: bytes) -> bytes:
        return hashlib.sha256(b"\0".join([self.command.encode(), os.fsencode(file), content])).hexdigest().encode()

    def _sign(self, written: Path, file: Path, content: bytes) -> None:
        with suppress(OSError):  # on a file system without extended attributes, the next run needs `force`
            os.setxattr(written, _ATTRIBUTE, self._checksum(file, content))

    def _wrote(self, file: Path) -> bool:
        try:
            return os.getxattr(file, _ATTRIBUTE) == self._checksum(file, file.read_bytes())
        except OSError:
            return False


def is_stream(path: Path) -> bool:
    """Say whether `path` is a pipe, a device or an open descriptor such as /dev/stdout, which hold nothing to lose."""
    return descriptor_of(path) is not None or path.is_fifo() or path.is_char_device()


def descriptor_of(path: Path) -> int | None:
    """Return the number of this process's open file that `path` names, such as 1 for /dev/stdout, or else None."""
    descriptors = _real_path(Path("/dev/fd"))
    for _ in range(_MAX_LINKS):
        if not path.is_symlink():
            break
        if _real_path(path.parent) == descriptors:
            return int(path.name)
        path = path.parent / path.readlink()
    return None


def _real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` would raise on a loop of links


def _write_stream(path: Path, content: bytes) -> None:
    descriptor = descriptor_of(path)
    # Opening /dev/stdout anew would empty the file that the shell has redirected it to.
    with path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
        stream.write(content)


def _can_be_swapped(file: Path) -> bool:
    """A new file in its place must not part it from its hard links or from its owner."""
    status = file.stat()
    return status.st_nlink == 1 and status.st_uid == os.geteuid() and os.access(file.parent, os.W_OK)


def _copy_permissions(file: Path, draft: Path) -> None:
    with suppress(PermissionError):  # its owner may have left its group
        os.chown(draft, -1, file.stat().st_gid)
    shutil.copystat(file, draft)


def _check_folder(path: Path, file: Path) -> None:
    nearest = next(folder for folder in file.parents if os.path.lexists(folder))
    if not nearest.is_dir():
        raise InputError(f"{path}: cannot be written, because {nearest} is not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{path}: cannot be written, because {nearest} is read-only.")


def _is_workspace(folder: Path) -> bool:
    try:
        return b'"format"' in (folder / _WORKSPACE_MARKER).read_bytes()  # other programs use that name too
    except OSError:
        return False


def _belongs_to_workspace(path: Path) -> bool:
    """The path counts both as typed and as resolved, since a workspace's folder may be a link to another disk."""
    file = _real_path(path)
    for workspace in filter(_is_workspace, {*path.absolute().parents, *file.parents}):
        if any(file.is_relative_to(_real_path(workspace / name)) for name in _WORKSPACE_FOLDERS):
            return True
        beside_marker = _real_path(workspace) in (file.parent, _real_path(path.parent))
        if beside_marker and (_is_workspace_file(file.name) or _is_workspace_file(path.name)):
            return True
    return False


def _is_workspace_file(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _WORKSPACE_FILES)
