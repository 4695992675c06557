"""Which code ran."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import cholec


@cache
def code_version() -> str:
    """Return the release, with a hash of the source that also tells edited checkouts apart."""
    source = hashlib.sha256()
    for package in (Path(cholec.__file__).parent, Path(__file__).parents[1]):
        for file in sorted(package.rglob("*.py")):
            source.update(file.read_bytes())
    return f"{version('cholec-search')}+{source.hexdigest()[:10]}"
