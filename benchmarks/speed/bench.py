"""What all measurements share: their data, their clock and the form of their results."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import search

T = TypeVar("T")
ROOT = Path(__file__).parents[2]
CHOLEC = [sys.executable, "-m", "search"]


@dataclass(frozen=True)
class Row:
    work: str
    baseline: str
    ours: str
    ratio: float | None
    target: str
    check: str  # how the two sides' results compare


@dataclass(frozen=True)
class Bench:
    data: Path  # holds cholec80-labels/, cholec80-six/, clips/ and predictions/
    folder: Path
    quick: bool  # tiny sizes, whose times mean nothing

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def kept(self, name: str, measure: Callable[[], Any]) -> Any:
        """JSON that is measured once for each folder, so that a run can be resumed."""
        if not (file := self.folder / f"{name}.json").exists():
            file.write_text(json.dumps(measure()))
        return json.loads(file.read_text())

    def empty(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    def workspace(self, dataset: str, name: str) -> Path:
        """A new one, whose cache is empty, with that folder prepared as `data`."""
        self.kept(
            f"prepared-{dataset}", lambda: search.prepare(self.data / dataset, "data", workspace=self.empty(dataset))
        )
        return Path(shutil.copytree(self.folder / dataset, self.empty(name), dirs_exist_ok=True))


class MismatchError(Exception):
    """The two sides did not do the same work, so their times cannot be compared."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise MismatchError(what)


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The fastest run's seconds, and the last one's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def output_of(*command: object) -> str:
    """From a new process, so that its start-up is paid for."""
    done = subprocess.run(
        list(map(str, command)), env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command[:4]} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def run_baseline(module: str, **job: Any) -> str:
    return output_of(sys.executable, "-m", f"benchmarks.plain.{module}", json.dumps(job, default=str))


def search_command(workspace: Path, space: dict[str, Any], **options: object) -> list[str]:
    """For a search named `bench` on the dataset `data`."""
    (file := workspace / "space.yaml").write_text(json.dumps(space))
    options = {"data": "data", "name": "bench", "workspace": workspace} | options
    return [*CHOLEC, "search", str(file), *(f"--{key}={value}" for key, value in options.items())]


def compared(work: str, baseline: float, ours: float, target: str, check: str) -> Row:
    """From the two sides' seconds."""
    return Row(work, duration(baseline), duration(ours), baseline / ours, target, check)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
