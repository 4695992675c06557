"""Does cross-validation pick better winners than one split, in the same time? Uses videos 1-48 alone.

Each quarter of those videos (by number mod 4) is held out in turn. A pool of random settings is trained on the rest
under both objectives, and timed. Random searches of equal time are then replayed from the pool, with the product's own
pruning of folds, and their winners are scored on the held-out videos.

Usage: python -m benchmarks.objective FOLDER WORKSPACE
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import search
from cholec.backbones.settings import Backbone
from cholec.cascade.strategies import Evidence, pair_picks
from cholec.cascade.sweep import Sweep
from cholec.data.splits import Split
from cholec.metrics.intervals import paired_difference
from cholec.metrics.protocols import accuracy
from cholec.temporal.network import PhaseModels
from cholec.temporal.training import infer
from search.report.tables import Table, percent, points
from search.space.definition import Pruning
from search.study.pruning import Rungs
from search.trial.chain import run_trial
from search.trial.records import Recipe, Record
from search.trial.sources import FeatureRequest
from search.trial.stages import Stages
from search.workspace.cache import Cache
from search.workspace.datasets import load_dataset
from search.workspace.folder import Workspace

POOL, FOLDS, BUDGETS, REPLAYS = 14, 3, (6, 12), 300


@dataclass(frozen=True)
class Candidate:
    """Each list has one entry for each number of folds run."""

    objectives: list[float]
    seconds: list[float]
    held_out: list[list[float]]  # the kept model's accuracy on each unseen video


def random_recipe(index: int) -> Recipe:
    rng = np.random.default_rng(index)
    section = {"stages": 1, "channels": 16, "epochs": 10, "schedule": "cosine", "transition": {"epochs": 4}}
    section |= {"layers": int(rng.integers(8, 12)), "lr": 10 ** rng.uniform(-2.7, -1.8)}
    section |= {"dropout": rng.uniform(0.1, 0.5), "time_masking": rng.uniform(0, 0.3)}
    source = FeatureRequest(settings=Backbone(model="tool_signals"))
    return Recipe(source=source, models=PhaseModels.from_section(section, "pool"), sweep=Sweep())


def measure(workspace: str, quarter: int, index: int) -> Candidate:
    home, recipe = Workspace.open(workspace), random_recipe(index)
    dataset = load_dataset(home, "labels")
    videos, classes = list(dataset.manifest.videos)[:48], len(dataset.manifest.procedure.phases)
    unseen, val = videos[quarter::4], videos[(quarter + 1) % 4 :: 4]
    split = Split(train=[video for video in videos if video not in unseen + val], val=val)
    candidate, start = Candidate([], [], []), time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        stages, runs = Stages(Cache(Path(scratch)), home.weights, dataset, split, seed=index), []
        for folds in range(1, FOLDS + 1):
            runs.append(run_trial(stages, recipe, split.folds(FOLDS)[1:folds]))
            candidate.seconds.append(time.process_time() - start)
        features, cascade = runs[0].features, runs[0].cascade
        width = features[unseen[0]].shape[1]
        baseline = recipe.models.baseline.restore(cascade.members[0].weights(), width, classes, stages.device)
        transition = recipe.models.transition
        pairs = [transition.restore(each.weights(), width, 2, stages.device) for each in cascade.transitions]
    evidence = []
    for video in unseen:
        logits = infer(baseline, features[video])
        picks = pair_picks(logits, [infer(model, features[video]) for model in pairs])
        evidence.append(Evidence(dataset.phases(video), logits, picks, cascade.temperature))
    for run in runs:
        candidate.objectives.append(run.result.objective)
        strategy = run.result.strategies["cascade"]
        candidate.held_out.append([accuracy(strategy.apply(video)[0], video.truth) for video in evidence])
    return candidate


def _record(number: int, fold_scores: list[float]) -> Record:
    unused = {"reference": False, "params": {}, "recipe": None, "code_version": "", "started": 0}
    return Record(level="phase_model", number=number, fold_scores=fold_scores, **unused)


def replay(pool: list[Candidate], folds: int, seconds: float) -> list[float]:
    """Return the winner's held-out accuracies, for a search that takes `pool` in order, for so many `seconds`."""
    rungs, complete = Rungs(Pruning()), []
    for number, candidate in enumerate(pool):
        done = 1
        while done < folds and rungs.goes_on(_record(number, candidate.objectives[:done])):
            done += 1
        seconds -= candidate.seconds[done - 1]
        if seconds < 0 and complete:
            break
        if done == folds:
            complete.append(candidate)
    return max(complete, key=lambda candidate: candidate.objectives[folds - 1]).held_out[folds - 1]


def main(folder: str, workspace: str) -> None:
    search.prepare(folder, "labels", workspace=workspace)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        jobs = [[workers.submit(measure, workspace, quarter, index) for index in range(POOL)] for quarter in range(4)]
        pools = [[job.result() for job in quarter] for quarter in jobs]
    one_trial = np.median([candidate.seconds[0] for pool in pools for candidate in pool])
    orders = [np.random.default_rng(seed).permutation(POOL) for seed in range(REPLAYS)]

    def per_video(folds: int, budget: int) -> np.ndarray:
        replays = [[replay([pool[i] for i in order], folds, budget * one_trial) for order in orders] for pool in pools]
        return np.mean(replays, axis=1).ravel()

    rows = []
    for budget in BUDGETS:
        single, crossed = per_video(1, budget), per_video(FOLDS, budget)
        gain = points(paired_difference(crossed, single))
        rows.append([str(budget), percent(single.mean()), percent(crossed.mean()), gain])
    header = ["Time, in one-split trials", "One split %", f"{FOLDS} folds %", "Difference [95%]"]
    print(Table("", header, rows).markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
