"""The benchmarks at tiny sizes. Each raises if its two sides' results differ; no time is looked at."""

import pytest

from benchmarks.speed.__main__ import PARTS, measured
from benchmarks.speed.bench import Bench


@pytest.fixture(scope="module")
def bench(real_data, tmp_path_factory):
    return Bench(real_data, tmp_path_factory.mktemp("benchmarks"), quick=True)


@pytest.mark.parametrize("part", PARTS)
def test_both_sides_of_a_speed_benchmark_agree(bench, part):
    rows = measured(bench, part)
    assert rows
    assert all(row.ours for row in rows)
