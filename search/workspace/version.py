"""Which code ran."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import cholec
import search


@cache
def code_version() -> str:
    """The release, and a hash of the source that also tells edited checkouts apart."""
    sources = [file for package in (cholec, search) for file in sorted(Path(package.__path__[0]).rglob("*.py"))]
    return f"{version('cholec-search')}+{hashlib.sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()[:10]}"
