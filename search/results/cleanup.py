"""How much the cache holds, and removing what nothing needs."""

import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import Timeout

from cholec.settings import Frozen
from search.errors import SearchError
from search.plan import Search
from search.status.locks import is_running
from search.status.notes import read_confirmation
from search.study.storage import ranked, read_records
from search.trial.backbones import ReadyBackbone, out_of_fold_jobs
from search.trial.features import Extraction
from search.trial.sources import MadeFeatures, Source
from search.trial.stages import CachedNetwork, Stages
from search.workspace.cache import DRAFT_SUFFIX, ENTRY_KINDS, Cache, EntryKind, guarded
from search.workspace.datasets import prune_data
from search.workspace.folder import HASHED_NAME, Location, Workspace

_FINALISTS = 5
_CLOCK_SLACK = 0.05  # seconds by which files' times lag the clock
_Needs = set[tuple[EntryKind, str]]  # the kinds and keys of cache entries


class KindUsage(Frozen):
    entries: int
    bytes: int


class CacheUsage(Frozen):
    cache: dict[str, KindUsage]
    other_bytes: dict[str, int]  # of the workspace's other folders
    freed_bytes: int
    free_bytes: int


def _size(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a running search renames its drafts
            total += path.stat().st_size if path.is_file() else 0
    return total


def _cached_backbone(stages: Stages, key: str) -> CachedNetwork | None:
    entry = stages.cache.get("backbone", key)
    return CachedNetwork(entry) if entry else None


def _needs_of_source(stages: Stages, source: Source) -> _Needs:
    if not isinstance(source, MadeFeatures) or source.settings.input != "pixels":
        return set()
    network = _cached_backbone(stages, source.backbone.key) if source.backbone else None
    backbone = ReadyBackbone(source, network)
    main = Extraction.of(stages, backbone)
    needs: _Needs = {("features", main.key(video)) for video in stages.split.seen}
    if source.backbone:
        needs.add(("backbone", source.backbone.key))
    for left_out, job in out_of_fold_jobs(stages, backbone).items():
        extraction = replace(main, network=_cached_backbone(stages, job.key))
        needs.add(("backbone", job.key))
        needs |= {("features", extraction.key(video)) for video in left_out}
    return needs


def _possible_sources(search: Search) -> list[Source]:
    """Return the kept backbones or, while the first level is unfinished, all that may yet be kept."""
    plan = search.plan
    sources = [*plan.borrowed, *plan.backbones]
    if plan.backbones:
        return sources
    section = plan.space.get("backbone")  # as it is written, since parsing it needs the user's architectures
    out_of_fold = section.get("out_of_fold", 1) if isinstance(section, dict) else 1
    for record in read_records(search, "backbone", with_recipes=False):
        if record.outcome.result:
            sources.append(record.outcome.result.source.made_out_of_fold(int(out_of_fold)))
    return sources


def _needs_of_search(search: Search) -> _Needs:
    """Return the kept backbones with their features, and the networks of the best, reference and confirmed trials.

    A registered model holds its own copy of everything, and needs nothing.
    """
    confirmation = read_confirmation(search.folder)
    confirmed = {row.trial for row in confirmation.finalists} if confirmation else set()
    needs: _Needs = set()
    for rank, record in enumerate(ranked(read_records(search, "phase_model", with_recipes=False))):
        if record.outcome.result and (rank < _FINALISTS or record.reference or record.number in confirmed):
            needs |= {("network", key) for key in record.outcome.result.cache_keys}
    for source in _possible_sources(search):
        needs |= _needs_of_source(search.stages(), source)
    return needs


def _remove_entry(cache: Cache, kind: EntryKind, path: Path, spare_since: float) -> int:
    """Return the bytes freed. An entry that is being computed, or was used lately, stays."""
    with suppress(Timeout, FileNotFoundError), cache.lock(kind, path.stem).acquire(blocking=False):
        if path.stat().st_mtime < spare_since:
            size = _size(path)
            shutil.rmtree(path)
            return size
    return 0


def _prune(home: Workspace) -> int:
    spare_since = time.time() - _CLOCK_SLACK
    searches = [Search.open(home, name) for name in home.searches()]
    needs: _Needs = set()
    for search in searches:
        if is_running(home, search.plan.name):
            spare_since = min(spare_since, search.plan.created)
        needs |= _needs_of_search(search)
    backbones_may_resume = any(not search.plan.backbones for search in searches)
    freed = 0
    for kind in ENTRY_KINDS:
        for path in (home.cache / kind).glob("*"):
            holds_a_checkpoint = kind == "backbone" and path.suffix == DRAFT_SUFFIX and backbones_may_resume
            if HASHED_NAME.fullmatch(path.name) and (kind, path.name) not in needs and not holds_a_checkpoint:
                freed += _remove_entry(Cache(home.cache), kind, path, spare_since)
    freed += prune_data(home, [search.plan.data for search in searches])
    home.remove_abandoned_drafts()
    return freed


def cache_usage(*, workspace: Location = None, prune: bool = False) -> CacheUsage:
    """Return the cache's entries and bytes of each kind.

    Args:
        workspace: The workspace's folder, if it is not the default one.
        prune: Whether to first remove what no finalist or running search needs.
    """
    home = Workspace.open(workspace)
    home.require_existing()
    freed = 0
    if prune:
        try:
            with guarded(home.cache, pruning=True):
                freed = _prune(home)
        except BlockingIOError:
            message = "Another command, such as `cholec test`, is reading the cache. Try again after it."
            raise SearchError(message) from None
    kinds = {}
    for kind in ENTRY_KINDS:
        folder = home.cache / kind
        kinds[kind] = KindUsage(entries=len(list(folder.glob("*"))), bytes=_size(folder))
    return CacheUsage(
        cache=kinds,
        other_bytes={name: _size(home.root / name) for name in ("data", "weights", "artifacts")},
        freed_bytes=freed,
        free_bytes=shutil.disk_usage(home.root).free,
    )
