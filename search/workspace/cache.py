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
from typing import Any, Literal

from filelock import FileLock

FORMAT = 1
Kind = Literal["backbone", "features", "network"]
KINDS: tuple[Kind, ...] = ("backbone", "features", "network")
_INDEX = "entry.json"


@lru_cache(maxsize=4096)
def _checksum(file: Path, version: tuple[int, ...]) -> str:
    with file.open("rb") as content:
        value = 0
        while block := content.read(1 << 20):
            value = zlib.crc32(block, value)
    return f"{version[0]}:{value:08x}"


def checksum(file: Path) -> str:
    """A file is read once by each process, and again if it changes."""
    stat = file.stat()
    return _checksum(file, (stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns))


def _seal(notes: dict[str, Any], files: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps([notes, files], sort_keys=True).encode()).hexdigest()[:24]


@contextmanager
def guarded(root: Path, pruning: bool = False) -> Iterator[None]:
    """Commands that read finished trials share this lock. Pruning needs it alone, or raises `BlockingIOError`."""
    root.mkdir(exist_ok=True)
    with (root / "readers.lock").open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB if pruning else fcntl.LOCK_SH)
        yield


@dataclass(frozen=True)
class Entry:
    path: Path
    notes: dict[str, Any]
    seal: str  # hash of the content: a backbone that is trained again may come out differently under the same key


@dataclass(frozen=True)
class Cache:
    root: Path
    computed: Counter[str] = field(default_factory=Counter)  # by this object, of each kind

    def lock(self, kind: str, key: str) -> FileLock:
        """The kernel lets go of it when its holder dies."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "locks" / f"{kind}-{key}")

    def get(self, kind: Kind, key: str) -> Entry | None:
        """None if it is missing or damaged."""
        path = self.root / kind / key
        try:
            index = json.loads((path / _INDEX).read_bytes())
            seal = _seal(index["notes"], {name: checksum(path / name) for name in index["files"]})
            if (index["format"], index["seal"]) != (FORMAT, seal):
                return None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        with suppress(OSError):
            os.utime(path)  # pruning spares whatever a running search may have used
        return Entry(path, index["notes"], seal)

    def produce(self, kind: Kind, key: str, compute: Callable[[Path], dict[str, Any]], wait: bool = True) -> Entry:
        """The entry, from `compute(folder)` if need be, which writes files and returns notes.

        The folder takes the key only when `compute` returns, and outlives an interruption for the sake of
        checkpoints. Without `wait`, raises `filelock.Timeout` if another process is at work on it.
        """
        if entry := self.get(kind, key):
            return entry
        with self.lock(kind, key).acquire(blocking=wait):
            if entry := self.get(kind, key):
                return entry
            path, draft = self.root / kind / key, self.root / kind / f"{key}.partial"
            draft.mkdir(parents=True, exist_ok=True)
            for leftover in [*draft.glob(".*"), draft / _INDEX]:
                leftover.unlink(missing_ok=True)
            try:
                notes = compute(draft)
            except BaseException:
                if not any(draft.iterdir()):
                    draft.rmdir()
                raise
            files = {file.name: checksum(file) for file in draft.iterdir()}
            seal = _seal(notes, files)
            (draft / _INDEX).write_text(
                json.dumps({"format": FORMAT, "seal": seal, "files": list(files), "notes": notes})
            )
            shutil.rmtree(path, ignore_errors=True)
            draft.rename(path)
            self.computed[kind] += 1
            return Entry(path, notes, seal)
