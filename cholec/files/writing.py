"""Writing our own files whole or not at all, and clearing away what a killed process left unfinished."""

import fcntl
import io
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

_SCRATCH_PREFIX = ".cholec-"
SCRATCH_NAME = re.compile(rf"{re.escape(_SCRATCH_PREFIX)}\w{{8}}")
DRAFT_NAME = re.compile(rf"\.[0-9a-f]{{32}}(\.[\w.]+)?|{SCRATCH_NAME.pattern}")


@contextmanager
def _locked(path: Path, flags: int) -> Iterator[None]:
    """Hold the lock that says that `path` is in use. The kernel releases it if this process dies."""
    descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | flags, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    with _locked(draft, os.O_CREAT):
        try:
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new folder in `parent` that only this user can enter, and remove it afterwards."""
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=parent, ignore_cleanup_errors=True) as folder,
        _locked(Path(folder, "lock"), os.O_CREAT),
    ):
        yield Path(folder)


def remove_abandoned(folder: Path, names: re.Pattern[str] = DRAFT_NAME) -> None:
    """Remove the drafts and scratch folders in `folder`, with such `names`, whose process has died."""
    for path in folder.glob(".*"):
        if not names.fullmatch(path.name) or path.is_symlink():
            continue
        with suppress(OSError):  # it is in use, or another user's, or has just been finished
            if path.is_dir():
                with _locked(path / "lock", 0):
                    shutil.rmtree(path)
            else:
                with _locked(path, 0):
                    path.unlink()


def write_text(path: Path, text: str) -> None:
    """Replace the file at `path` with `text` in UTF-8, whole or not at all."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def npy_bytes(array: np.ndarray) -> bytes:
    """Return `array` in the .npy format, for `Path.write_bytes`, which unlike `np.save` reports a full disk."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
