"""Whole searches from the command line, from an empty cache: a fixed list on six videos, and empty trials."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import search
from benchmarks.speed.bench import Bench, Row, compared, output_of, require, run_baseline, search_command, timed
from cholec.data.synthetic import generate
from search.plan import Search
from search.study.storage import read_records
from search.tracking.client import client_for
from search.tracking.run_contents import TRIAL_FILE
from search.trial.records import Record
from search.workspace.folder import Workspace

_BUFFER_SIZES = [1, 3, 10, 25, 50]
_WARM_UP = 20  # trials, during which workers start


def _last_line(printed: str) -> Any:
    return json.loads(printed.splitlines()[-1])


def _records(workspace: Path) -> list[Record]:
    return read_records(Search.open(Workspace.open(workspace), "bench"), "phase_model")


def _fixed_list(bench: Bench) -> dict[str, Any]:
    model = bench.size(("mobilenetv3_small_100.lamb_in1k", "pretrained"), ("test_resnet", "random"))
    backbone = {"model": model[0], "weights": model[1], "image_size": bench.size(64, 32), "epochs": bench.size(2, 1)}
    shapes = [{"architecture": "tecno", "layers": layers} for layers in (4, 6, 8)]
    shapes += [{"architecture": "lstm", "hidden": hidden} for hidden in (32, 64, 128)]
    return {
        "backbone": backbone | {"batch_size": 32},
        "rates": bench.size([3e-4, 1e-3], [1e-3]),
        "models": [shape | {"lr": 2e-3, "epochs": bench.size(15, 2)} for shape in bench.size(shapes, shapes[:1])],
        "videos": bench.size(["video01", "video02", "video03", "video04", "video05"], ["video01", "video05"]),
        "buffer_sizes": _BUFFER_SIZES,
    }


def _list_by_hand(bench: Bench, seed: int, careful: bool) -> tuple[float, list[float]]:
    where = {"workspace": bench.workspace("cholec80-six", "list"), "folder": bench.empty("list-by-hand")}
    seconds, printed = timed(
        lambda: run_baseline("video_search", **_fixed_list(bench), **where, seed=seed, careful=careful)
    )
    return seconds, _last_line(printed)


def _list_by_us(bench: Bench, seed: int) -> tuple[float, list[float]]:
    job, workspace = _fixed_list(bench), bench.workspace("cholec80-six", "list")
    first, fixed, sizes = job["models"][0], {"schedule": "cosine", "pruning": False}, {}
    for model in job["models"]:
        key = "layers" if "layers" in model else "hidden"
        sizes.setdefault(model["architecture"], {key: {"choice": []}})[key]["choice"].append(model[key])
    judged = {"task": "phase", "lr": {"choice": job["rates"]}, "scored_by": first | {"schedule": "cosine"}}
    space = {
        "split": {"train": job["videos"][:-1], "val": job["videos"][-1]},
        "sampler": "grid",
        "backbone": job["backbone"] | fixed | judged,
        "phase_model": fixed | {"lr": first["lr"], "epochs": first["epochs"], "architecture": {"choice": sizes}},
        "cascade": {"buffer_size": {"sweep": _BUFFER_SIZES}},
    }
    seconds, _ = timed(lambda: output_of(*search_command(workspace, space, seed=seed)))
    results = [record.outcome.result for record in _records(workspace)]
    return seconds, [result.evaluation.strategies["baseline"].accuracy for result in results if result]


def list_rows(bench: Bench) -> Iterator[Row]:
    job, seeds = _fixed_list(bench), range(bench.size(3, 1))
    sides = {  # the tutorial's trials compute what the careful ones do, so one seed gives their time
        "tutorial": [bench.kept("list-tutorial", lambda: _list_by_hand(bench, 0, careful=False))],
        "careful": [bench.kept(f"list-careful-{s}", lambda s=s: _list_by_hand(bench, s, careful=True)) for s in seeds],
        "ours": [bench.kept(f"list-ours-{s}", lambda s=s: _list_by_us(bench, s)) for s in seeds],
    }
    for name, runs in sides.items():
        require(
            all(len(scores) == len(job["rates"]) * len(job["models"]) for _, scores in runs), f"{name}: trials failed"
        )
    means = [mean(mean(run[1]) for run in runs) for runs in sides.values()]
    require(max(means) - min(means) < bench.size(0.15, 0.5), f"the sides' accuracies are {means}")
    seconds = {name: mean(run[0] for run in runs) for name, runs in sides.items()}
    scores = {name: ", ".join(f"{100 * mean(run[1]):.1f}" for run in runs) for name, runs in sides.items()}
    for name, title, target in (("tutorial", "the tutorial stack", "10x"), ("careful", "a careful researcher", "3x")):
        check = f"Mean accuracy for each seed: {scores[name]}% and {scores['ours']}%"
        yield compared(f"Six videos, against {title}", seconds[name], seconds["ours"], target, check)


def _empty_by_us(bench: Bench, trials: int, warm_up: int) -> float:
    """Only t is sampled, so all networks come from the cache. The clock runs until MLflow has every trial."""
    generate(videos := bench.empty("tiny"), videos=2, seconds=30)
    search.prepare(videos, "data", workspace=(workspace := bench.empty("empty")))
    space = {
        "split": "1/1/0",
        "backbone": "tool_signals",
        "phase_model": {"epochs": 1, "stages": 1, "layers": 1},
        "cascade": {"buffer_size": 1, "threshold": {"uniform": [0, 1]}},
    }
    status = json.loads(output_of(*search_command(workspace, space, trials=trials), "--json"))
    client = client_for(Workspace.open(workspace))
    runs = client.search_runs([client.get_run(status["run_id"]).info.experiment_id], "tags.state = 'complete'")
    require(len(runs) == status["trials"]["complete"] == trials, "trials are missing from MLflow")
    last = max(file.stat().st_mtime for file in workspace.rglob(TRIAL_FILE))
    return (last - sorted(record.finished for record in _records(workspace))[warm_up - 1]) / (trials - warm_up)


def empty_rows(bench: Bench) -> Iterator[Row]:
    warm_up, count = bench.size((_WARM_UP, 300), (2, 4))
    trials = warm_up + count
    ends = bench.kept(
        "empty-tutorial", lambda: _last_line(run_baseline("empty_search", folder=bench.empty("empty"), trials=trials))
    )
    require(len(ends) == trials, "the tutorial stack lost trials")
    ours = _empty_by_us(bench, trials, warm_up)
    yield compared(
        "An empty trial", (ends[-1] - ends[warm_up - 1]) / count, ours, "5x", f"{trials} trials on each side"
    )
