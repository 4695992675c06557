"""How much the cache holds, and removing what nothing needs."""

import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import Timeout

from cholec.errors import InputError
from search.errors import SearchError
from search.plan import Search
from search.space.definition import Space
from search.status.summary import is_running, search_status
from search.study.trials import ranked, read_records
from search.trial.records import Source
from search.trial.stages import Features, Stages, Stored
from search.workspace.cache import KINDS, Cache, guarded
from search.workspace.folder import Location, Workspace

_FINALISTS = 5
_CLOCK_SLACK = 0.05  # seconds by which files' times lag the clock


def _size(path: Path) -> int:
    total = 0
    for file in path.rglob("*"):
        with suppress(FileNotFoundError):  # a running search renames its drafts
            total += file.stat().st_size if file.is_file() else 0
    return total


def _source_needs(stages: Stages, source: Source, videos: tuple[str, ...]) -> set[str]:
    entry = stages.cache.get("backbone", source.key) if source.key else None
    features = Features(stages, source, Stored(entry) if entry else None, source.precision or "fp32")
    own = replace(features, source=source.model_copy(update={"folds": 1}))  # asking it for keys trains no fold
    needed = {f"backbone/{source.key}", *(f"features/{own.key(video)}" for video in videos)}
    return needed.union(*(_source_needs(*fold, videos) for fold in features.folds()))


def _needs(search: Search) -> set[str]:
    """The kept backbones with their features, and the networks of the best, reference and confirmed trials.

    A registered model holds its own copy of everything, and needs nothing.
    """
    confirmation = search_status(search.plan.name, workspace=search.workspace)["confirmation"]
    confirmed = {row["trial"] for row in confirmation["finalists"]} if confirmation else set()
    sources = [*search.plan.borrowed, *search.plan.backbones]
    needed: set[str] = set()
    if not search.plan.backbones:  # its first level is unfinished, and any of these may yet be kept
        folds = {"folds": Space.parse(search.plan.space).backbone_budget.out_of_fold}
        results = filter(None, (record.outcome.result for record in read_records(search, "backbone")))
        sources += [result.source.model_copy(update=folds) for result in results]
    for rank, record in enumerate(ranked(read_records(search, "phase_model"))):
        if record.outcome.result and (rank < _FINALISTS or record.reference or record.number in confirmed):
            needed |= {f"network/{key}" for key in record.outcome.result.cache_keys}
    return needed.union(*(_source_needs(search.stages(), source, search.plan.split.seen) for source in sources))


def _prune(home: Workspace) -> int:
    cache, needed, spare_since, freed = Cache(home.cache), set(), time.time() - _CLOCK_SLACK, 0
    searches = [Search.open(home, name) for name in home.searches()]
    for search in searches:
        if is_running(home, search.plan.name):
            spare_since = min(spare_since, search.plan.created)
        needed |= _needs(search)
    resumable = any(not search.plan.backbones for search in searches)  # a backbone's checkpoint is in its draft
    for kind in KINDS:
        for path in (home.cache / kind).glob("*"):
            key = path.name.removesuffix(".partial")
            if f"{kind}/{path.name}" in needed or (resumable and key != path.name):
                continue
            with suppress(Timeout, FileNotFoundError), cache.lock(kind, key).acquire(blocking=False):
                if path.stat().st_mtime < spare_since:
                    freed += _size(path)
                    shutil.rmtree(path)
    return freed


def cache_usage(*, workspace: Location = None, prune: bool = False) -> dict[str, Any]:
    """Entries and bytes of each kind. `prune` first removes what no finalist or running search needs."""
    home = Workspace.open(workspace)
    if not home.root.is_dir():
        raise InputError(f"{home.root}: no such workspace.")
    freed = 0
    if prune:
        try:
            with guarded(home.cache, pruning=True):
                freed = _prune(home)
        except BlockingIOError:
            raise SearchError(
                "Another command, such as `cholec test`, is reading the cache. Try again after it."
            ) from None
    kinds = {k: {"entries": len(list((home.cache / k).glob("*"))), "bytes": _size(home.cache / k)} for k in KINDS}
    others = {name: _size(home.root / name) for name in ("data", "weights", "artifacts")}
    return {
        "cache": kinds,
        "other_bytes": others,
        "freed_bytes": freed,
        "free_bytes": shutil.disk_usage(home.root).free,
    }
