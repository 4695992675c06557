"""How much the cache holds, and removing what nothing needs."""

import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import Timeout

from cholec.errors import InputError
from search.cache import KINDS, Cache
from search.plan import Search
from search.records import Source
from search.stages import Features, Stored
from search.status import search_status, sole_driver
from search.study import ranked, read_records
from search.workspace import Location, Workspace

_FINALISTS = 5


def _size(path: Path) -> int:
    total = 0
    for file in path.rglob("*"):
        with suppress(FileNotFoundError):  # a running search renames its drafts
            total += file.stat().st_size if file.is_file() else 0
    return total


def _source_needs(search: Search, source: Source) -> set[str]:
    stages = search.stages()
    entry = stages.cache.get("backbone", source.key) if source.key else None
    features = Features(stages, source, Stored(entry) if entry else None, source.precision or "fp32")
    return {f"backbone/{source.key}", *(f"features/{features.key(video)}" for video in search.plan.split.seen)}


def _needs(search: Search) -> set[str]:
    """The kept backbones with their features, and the networks of the best, reference and confirmed trials.

    A registered model holds its own copy of everything, and needs nothing.
    """
    confirmation = search_status(search.plan.name, workspace=search.workspace)["confirmation"]
    confirmed = {row["trial"] for row in confirmation["finalists"]} if confirmation else set()
    sources = [*search.plan.borrowed, *search.plan.backbones]
    needed: set[str] = set()
    if not search.plan.backbones:  # its first level is unfinished, and any of these may yet be kept
        sources += [
            record.outcome.result.source for record in read_records(search, "backbone") if record.outcome.result
        ]
    for rank, record in enumerate(ranked(read_records(search, "phase_model"))):
        if record.outcome.result and (rank < _FINALISTS or record.reference or record.number in confirmed):
            needed |= {f"network/{key}" for key in record.outcome.result.cache_keys}
    return needed.union(*(_source_needs(search, source) for source in sources))


def _prune(home: Workspace) -> int:
    cache, needed, oldest_running, freed = Cache(home.cache), set(), None, 0
    with ExitStack() as idle_searches:
        searches = [Search.open(home, name) for name in home.searches()]
        for search in searches:
            needed |= _needs(search)
        resumable = any(not search.plan.backbones for search in searches)
        for search in searches:
            try:
                idle_searches.enter_context(sole_driver(home, search.plan.name))
            except InputError:
                oldest_running = min(search.plan.created, oldest_running or search.plan.created)
        for kind in KINDS:
            for path in (home.cache / kind).glob("*"):
                key = path.name.removesuffix(".partial")
                if f"{kind}/{path.name}" in needed or (resumable and key != path.name):
                    continue
                with suppress(Timeout, FileNotFoundError), cache.lock(kind, key).acquire(blocking=False):
                    if oldest_running is None or path.stat().st_mtime < oldest_running:
                        freed += _size(path)
                        shutil.rmtree(path)
    return freed


def cache_usage(*, workspace: Location = None, prune: bool = False) -> dict[str, Any]:
    """Entries and bytes of each kind. `prune` first removes what no finalist or running search needs."""
    home = Workspace.open(workspace)
    if not home.root.is_dir():
        raise InputError(f"{home.root}: no such workspace.")
    freed = _prune(home) if prune else 0
    kinds = {k: {"entries": len(list((home.cache / k).glob("*"))), "bytes": _size(home.cache / k)} for k in KINDS}
    others = {name: _size(home.root / name) for name in ("data", "weights", "artifacts")}
    return {
        "cache": kinds,
        "other_bytes": others,
        "freed_bytes": freed,
        "free_bytes": shutil.disk_usage(home.root).free,
    }
