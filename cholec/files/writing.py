"""Writing our own files whole or not at all."""

import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def npy_bytes(array: np.ndarray) -> bytes:
    """For `Path.write_bytes`, which unlike `np.save` says so when the disk is full."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
