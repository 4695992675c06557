"""What all measurements share: their data, their clock and the form of their results."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import search
from cholec.data.dataset import Dataset
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

T = TypeVar("T")
CHOLEC = [sys.executable, "-m", "search"]


@dataclass(frozen=True)
class Row:
    """One line of the table."""

    work: str
    baseline: str
    ours: str
    ratio: float | None = None
    note: str = ""  # on the results, and how the two sides' compare


@dataclass(frozen=True)
class Bench:
    """Where a run reads and writes, and at what size."""

    data: Path  # holds cholec80-labels/, cholec80-six/, clips/ and predictions/
    folder: Path
    quick: bool  # tiny sizes, whose times mean nothing

    def size(self, full: T, quick: T) -> T:
        """Return `quick` in a quick run, and else `full`."""
        return quick if self.quick else full

    def kept(self, name: str, measure: Callable[[], Any]) -> Any:
        """Return the JSON that `measure` gives. It is stored under `name`, so that a run can be resumed."""
        file = self.folder / f"{name}.json"
        if not file.exists():
            file.write_text(json.dumps(measure()))
        return json.loads(file.read_text())

    def empty(self, name: str) -> Path:
        """Return the folder `name`, made anew."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir(parents=True)
        return self.folder / name


def prepared(folder: Path, workspace: Path) -> Dataset:
    """Prepare `folder` as the dataset `data` of `workspace`, and return it."""
    search.prepare(folder, "data", workspace=workspace)
    return load_dataset(Workspace.open(workspace), "data")


class MismatchError(Exception):
    """The work that was measured gave a wrong result, so its time means nothing."""


def require(holds: object, fault: str) -> None:
    """Raise a MismatchError that says `fault`, unless the condition `holds`."""
    if not holds:
        raise MismatchError(fault)


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """Run `work` so many `repeats`, and return the fastest run's seconds and the last one's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def output_of(*command: object) -> str:
    """Return what `command` prints. It is a new process, so its start-up is paid for."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[:4]} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def compared(work: str, baseline: float, ours: float, note: str) -> Row:
    """Return the row for `work` that took the `baseline` and `ours` so many seconds, with a `note` on the results."""
    return Row(work, duration(baseline), duration(ours), baseline / ours, note)


def duration(seconds: float) -> str:
    """Return `seconds` to three digits, with a unit."""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
