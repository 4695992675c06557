"""The benchmarks at tiny sizes. Each raises if its two sides' results differ; no time is looked at.

The parts that start processes, and the accuracy benchmarks, are only imported. Run them with `--quick` after a change.
"""

import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import benchmarks
from benchmarks.speed import phase_models, pictures
from benchmarks.speed.__main__ import PARTS, measured
from benchmarks.speed.bench import Bench, MismatchError
from cholec.temporal import tecno
from search.space.reading import read_space

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


@pytest.fixture
def bench(real_data, tmp_path):
    return Bench(real_data, tmp_path, quick=True)


@pytest.mark.parametrize(
    "name", [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.ispkg]
)
def test_an_accuracy_benchmark_imports_and_its_space_is_valid(name):
    module = importlib.import_module(f"benchmarks.{name}")
    assert f"python -m benchmarks.{name}" in module.__doc__
    if hasattr(module, "SPACE"):
        read_space(module.SPACE)


@pytest.mark.slow
@pytest.mark.parametrize("part", ["trial", "sweep", "prepare", "backbone", "stream"])
def test_both_sides_of_a_speed_benchmark_agree_and_its_rows_are_documented(bench, part):
    documented = re.findall(r"^\| (.+?) \|", PAGE.read_text().replace("`", ""), re.MULTILINE)
    rows = [re.sub(r"(fp|bf)16", "fp32", row.work) for row in measured(bench, part)]
    assert rows
    assert set(rows) <= set(documented)


def forgetful(rows, length, state, owner):
    return torch.nn.functional.pad(rows, (0, 0, length, 0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "module", "name", "fault"),
    [
        ("sweep", phase_models, "count_right", lambda *arguments: np.zeros(2000, int)),
        ("stream", tecno, "with_padded_history", forgetful),
        ("prepare", pictures, "decode_prepared", lambda jpeg: np.full((250, 250, 3), 60)),
    ],
    ids=["sweep", "stream", "prepare"],
)
def test_a_wrong_result_stops_a_benchmark(bench, monkeypatch, part, module, name, fault):
    monkeypatch.setattr(module, name, fault)
    with pytest.raises(MismatchError):
        list(PARTS[part](bench))
