"""Does a long search slow down or grow? Tiny trials on generated data, sampled by TPE.

Usage: python -m benchmarks.many_trials NEW_FOLDER [TRIALS]
"""

import subprocess
import sys
import time
from pathlib import Path

import psutil

import search
from cholec.data.synthetic import generate
from search.plan import Search
from search.study.storage import read_records
from search.workspace.folder import Workspace

MODELS = {
    "epochs": 1,
    "stages": 1,
    "lr": {"log": [1e-4, 1e-1]},
    "layers": {"int": [1, 2]},
    "channels": {"choice": [4, 8]},
}
SPACE = {
    "split": "1/1/0",
    "backbone": "tool_signals",
    "phase_model": MODELS,
    "cascade": {"buffer_size": 1, "threshold": 0.5},
}


def main(folder: str, trials: str = "2000") -> None:
    generate(Path(folder, "generated"), videos=2, seconds=30)
    search.prepare(Path(folder, "generated"), "data", workspace=folder)
    memory: dict[int, float] = {}

    def watch(status: dict) -> None:
        finished = sum(status["trials"][state] for state in ("complete", "pruned", "failed"))
        memory[finished] = psutil.Process().memory_info().rss / 1e6

    start = time.perf_counter()
    search.run_search(SPACE, "data", "many", workspace=folder, trials=int(trials), on_status=watch)
    print(f"{trials} trials in {time.perf_counter() - start:.0f} s")
    records = read_records(Search.open(Workspace.open(folder), "many"), "phase_model")
    ends = sorted(record.search_seconds for record in records)
    first, last = ends[110] - ends[10], ends[-1] - ends[-101]  # the first ten wait for workers to start
    print(f"first hundred {first:.1f} s, last hundred {last:.1f} s, ratio {last / first:.2f}")
    for share in (0.1, 0.5, 1):
        done = min(memory, key=lambda count, share=share: abs(count - share * int(trials)))
        print(f"driver memory after {done} trials: {memory[done]:.0f} MB")
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "search", "status", "many", "--workspace", folder], check=True, capture_output=True
    )
    print(f"status: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
