"""Trials that report once and do nothing else. It prints the time at which each was reported, as JSON.

Usage: python -m benchmarks.plain.empty_search JOB_JSON
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.plain import stack

# isort: split
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch


def trial(config: dict[str, float]) -> None:
    tune.report({"score": config["threshold"], "ended": time.time()})


def main(job: dict[str, Any]) -> None:
    tuning = {"search_alg": OptunaSearch(seed=0), "scheduler": ASHAScheduler(), "num_samples": job["trials"]}
    results = stack.run(trial, {}, Path(job["folder"]), {"threshold": tune.uniform(0, 1)}, **tuning)
    print(json.dumps(sorted(result.metrics["ended"] for result in results)))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
