"""The paper's recipe, random search and the default search on the tool-signal track, in four folds of videos 1-48.

Each search has 20 minutes, and its winner is retrained on fresh seeds. Running it again resumes it.

Usage: python -m benchmarks.winners LABELS WORKSPACE
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np
from joblib import Parallel, delayed

import search
from cholec.cascade.evaluation import Evaluation
from cholec.metrics.intervals import paired_difference
from cholec.settings import derive_seed
from search.plan import Search
from search.report.tables import STRATEGIES, Table, percent, points
from search.results.finalists import pick
from search.space.definition import phase_models_from
from search.space.reading import read_space
from search.trial.chain import run_trial
from search.trial.records import Recipe
from search.workspace.folder import Workspace

TIME, SEEDS, PAPER_SEEDS = "20m", 3, 1
_BY_NUMBER_MOD_4 = {"train": [n for n in range(1, 49) if n % 4], "val": list(range(4, 49, 4)), "test": "49-80"}
CROSS_VALIDATION = [f"split={_BY_NUMBER_MOD_4}", "folds=4"]
_SHOWN = ("transition", "confidence", "control_raw_confidence", "control_own_logits", "control_majority")


def on_fresh_seeds(done: Search, recipe: Recipe, seeds: int) -> list[Evaluation]:
    """Cross-validate `recipe` in the folds of the search `done`, on so many of the `seeds` of `cholec confirm`."""
    stages, folds = done.stages(), done.plan.split.folds(done.plan.folds)
    seeded = [replace(stages, seed=derive_seed(done.plan.seed, "confirm", i)) for i in range(seeds)]

    def fill_cache(stages, fold) -> None:
        run_trial(replace(stages, split=fold), recipe)

    Parallel(-1)(delayed(fill_cache)(*job) for job in product(seeded, folds))
    return [run_trial(each, recipe, folds[1:]).result.evaluation for each in seeded]


def column(runs: list[Evaluation], default: list[Evaluation]) -> dict[str, str]:
    def scores(name: str, among: list[Evaluation] = runs) -> np.ndarray:
        return np.mean([run.strategies[name].per_video for run in among], axis=0)

    def less(name: str, other: np.ndarray) -> str:
        return points(paired_difference(scores(name), other))

    return {
        "Baseline %": percent(scores("baseline").mean()),
        "Cascade %": percent(scores("cascade").mean()),
        "Cascade % for each seed": ", ".join(percent(run.strategies["cascade"].accuracy) for run in runs),
        "Cascade - the default search's": "" if runs is default else less("cascade", scores("cascade", default)),
        "Decided by transitions %": percent(np.mean([run.strategies["cascade"].transition_share for run in runs]), 1),
        "Cascade - baseline": less("cascade", scores("baseline")),
    } | {f"{STRATEGIES[name]} - baseline": less(name, scores("baseline")) for name in _SHOWN}


def main(folder: str, workspace: str) -> None:
    search.prepare(folder, "labels", workspace=workspace)
    runs = {}
    for name, sampler in (("default", []), ("random", ["sampler=random"])):
        status = search.run_search(
            "tool-signals", "labels", name, workspace=workspace, time=TIME, overrides=CROSS_VALIDATION + sampler
        )
        print(f"{name}: {status['trials']}, winner {status['best']}", file=sys.stderr)
        done = Search.open(Workspace.open(workspace), name)
        winner = pick(done).recipe
        runs[name] = on_fresh_seeds(done, winner, SEEDS)
    # Trans-SVNet's head usually peaks within two epochs, and its 25 would take several times the budget.
    paper = read_space("cascade-paper", ["phase_model.epochs=2"])
    models, sweep = phase_models_from(paper.phase_references[0])
    runs["paper"] = on_fresh_seeds(done, Recipe(source=winner.source, models=models, sweep=sweep), PAPER_SEEDS)
    columns = [column(runs[name], runs["default"]) for name in ("paper", "random", "default")]
    rows = [[title, *(each[title] for each in columns)] for title in columns[0]]
    print(Table("", ["", "The paper's recipe", "Random search", "Default search"], rows).markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
