import os

import pytest

import search
from search.errors import SearchError
from search.plan import Search
from tests import stores
from tests.search.searches import records


def test_pruning_keeps_the_finalists_and_damage_is_recomputed(searched):
    before = stores.cache_entries(searched)
    with Search.reading(searched, "first"), pytest.raises(SearchError, match="reading the cache"):
        search.cache_usage(workspace=searched, prune=True)
    assert search.cache_usage(workspace=searched, prune=True)["freed_bytes"] > 0
    pruned = stores.cache_entries(searched)
    first = search.promote("first", "m", workspace=searched)
    assert stores.cache_entries(searched) == pruned != before
    result = records(searched, "first")[first["trial"]].outcome.result
    for file in [
        searched / "cache/network" / result.cache_keys[0] / "weights.safetensors",
        *searched.glob("cache/features/*/*.npy"),
    ]:
        file.write_bytes(file.read_bytes()[:-2] + b"\x01\x02")
    assert not search.promote("first", "m", workspace=searched)["created"]  # the very same model again
    assert (
        stores.cache_entries(searched)[f"network/{result.cache_keys[0]}"] != pruned[f"network/{result.cache_keys[0]}"]
    )


def test_pruning_removes_only_what_the_workspace_wrote(prepared):
    own = [prepared / name for name in ("data/features/video01.npy", "data/labels/mine.csv", "cache/features/a/b")]
    for file in own:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("the user's")
        os.utime(file.parent, (0, 0))
    search.cache_usage(workspace=prepared, prune=True)
    assert all(file.exists() for file in own)
