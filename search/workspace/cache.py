"""Each stage's output, stored once under a hash of everything that it depends on."""

import fcntl
import hashlib
import json
import os
import shutil
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from filelock import FileLock

from cholec.settings import Document

FORMAT = 1
EntryKind = Literal["backbone", "features", "network"]
ENTRY_KINDS: tuple[EntryKind, ...] = ("backbone", "features", "network")
DRAFT_SUFFIX = ".partial"
_INDEX = "entry.json"
_BLOCK_BYTES = 1 << 20


@lru_cache(maxsize=4096)
def _read_checksum(file: Path, size: int, *changes: int) -> str:
    value = 0
    with file.open("rb") as content:
        while block := content.read(_BLOCK_BYTES):
            value = zlib.crc32(block, value)
    return f"{size}:{value:08x}"


def _file_checksum(file: Path) -> str:
    """Each process reads a file once, and again only if the file changes."""
    stat = file.stat()
    return _read_checksum(file, stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns)


def _entry_checksum(folder: Path, names: list[str], notes: Document) -> str:
    files = {name: _file_checksum(folder / name) for name in names}
    return hashlib.sha256(json.dumps([notes, files], sort_keys=True).encode()).hexdigest()[:24]


@contextmanager
def guarded(root: Path, pruning: bool = False) -> Iterator[None]:
    """Hold the lock that keeps pruning apart from commands that read finished trials.

    Args:
        root: The cache's folder.
        pruning: Whether to take the lock alone, which raises `BlockingIOError` while a reader has it.
    """
    root.mkdir(exist_ok=True)
    with (root / "readers.lock").open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB if pruning else fcntl.LOCK_SH)
        yield


@dataclass(frozen=True)
class Entry:
    path: Path
    notes: Document
    checksum: str  # of the content: a backbone that is trained again may come out differently under the same key

    @property
    def key(self) -> str:
        return self.path.name


@dataclass(frozen=True)
class Cache:
    root: Path
    computed: Counter[str] = field(default_factory=Counter)  # by this object, of each kind

    def lock(self, kind: EntryKind, key: str) -> FileLock:
        """Return the lock of the entry `key` of a `kind`. The kernel releases it when its holder dies."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / f"{kind}-{key}")

    def get(self, kind: EntryKind, key: str) -> Entry | None:
        """Return the entry `key` of a `kind`, or None if it is missing or damaged."""
        path = self.root / kind / key
        try:
            index = json.loads((path / _INDEX).read_bytes())
            checksum = _entry_checksum(path, index["files"], index["notes"])
            if (index["format"], index["seal"]) != (FORMAT, checksum):
                return None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        with suppress(OSError):
            os.utime(path)  # pruning spares whatever a running search may have used
        return Entry(path, index["notes"], checksum)

    def produce(self, kind: EntryKind, key: str, compute: Callable[[Path], Document], wait: bool = True) -> Entry:
        """Return an entry, after computing it if it is not there.

        Args:
            kind: What it holds.
            key: The hash of all that it depends on.
            compute: Writes the entry's files into the folder that it is given, and returns its notes. The folder
                takes the key only once this returns, and outlives an interruption for the sake of checkpoints.
            wait: Whether to wait for another process that is computing it. If not, that raises `filelock.Timeout`.
        """
        if entry := self.get(kind, key):
            return entry
        with self.lock(kind, key).acquire(blocking=wait):
            return self.get(kind, key) or self._compute(kind, key, compute)

    def _compute(self, kind: EntryKind, key: str, compute: Callable[[Path], Document]) -> Entry:
        path = self.root / kind / key
        draft = path.with_suffix(DRAFT_SUFFIX)
        draft.mkdir(parents=True, exist_ok=True)
        for leftover in [*draft.glob(".*"), draft / _INDEX]:
            leftover.unlink(missing_ok=True)
        try:
            notes = compute(draft)
        except BaseException:
            if not any(draft.iterdir()):
                draft.rmdir()
            raise
        names = [file.name for file in draft.iterdir()]
        checksum = _entry_checksum(draft, names, notes)
        (draft / _INDEX).write_text(json.dumps({"format": FORMAT, "seal": checksum, "files": names, "notes": notes}))
        shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)
        self.computed[kind] += 1
        return Entry(path, notes, checksum)
