"""Kills a search's driver or a worker at random moments, then checks that nothing was lost or done twice.

Usage: python -m tests.soak NEW_FOLDER [TRIALS [KILLS [SEED]]]
"""

import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

import search
from cholec.data.synthetic import generate
from tests import stores
from tests.commands import background, descendants, finished, here, kill, last_status, wait_until, words
from tests.spaces import TOOLS, write_space


def _named(processes, prefix):
    found = []
    for process in processes:
        with suppress(psutil.Error, IndexError):
            found += [process] if process.cmdline()[0].startswith(prefix) else []
    return found


def soak(workspace, trials, victims, seed):
    rng, seen, pending = random.Random(seed), {}, list(victims)
    command = ["search", write_space(workspace, TOOLS), "--data", "data", "--name", "soak", "--trials", trials]
    command += ["--set", "phase_model.epochs=16", "--set", "phase_model.transition.epochs=8", "--cpus", 2]
    marks = sorted(rng.sample(range(int(trials * 0.7)), len(victims)))

    def note_the_cache():
        for entry, written in stores.cache_entries(workspace).items():
            assert seen.setdefault(entry, written) == written, f"{entry} was computed again"

    while pending:
        with background(words(command, workspace), workspace / "soak.log") as driver:
            while pending and driver.poll() is None:
                victim, mark = pending.pop(0), marks.pop(0)
                if victim == "starting driver":
                    time.sleep(rng.uniform(2, 12))
                else:
                    wait_until(lambda mark=mark: finished(workspace, "soak") >= mark)
                    wait_until(
                        lambda: _named(descendants(driver), "ray::ImplicitFunc.train") or driver.poll() is not None
                    )
                    time.sleep(rng.uniform(0, 0.5))
                assert driver.poll() is None, (
                    f"the search ended before its kill:\n{(workspace / 'soak.log').read_text()[-2000:]}"
                )
                family = descendants(driver)
                print(f"{victim}, after {finished(workspace, 'soak')} trials", flush=True)
                if victim == "worker":
                    kill([rng.choice(wait_until(lambda: _named(descendants(driver), "ray::ImplicitFunc")))])
                else:
                    driver.send_signal({"Ctrl-C": signal.SIGINT, "SIGTERM": signal.SIGTERM}.get(victim, signal.SIGKILL))
                    assert driver.wait(90) == (1 if victim in ("Ctrl-C", "SIGTERM") else -signal.SIGKILL)
                    wait_until(
                        lambda family=family: not _named(family, "ray::ImplicitFunc"), 60
                    )  # they end by themselves
                    kill(family)  # Ray's agents would wait a minute longer
                    assert (
                        not last_status(workspace, "soak")
                        or search.search_status("soak", workspace=workspace)["state"] == "interrupted"
                    )
                note_the_cache()
            if driver.poll() is None:
                assert driver.wait(900) == 0
    status = here(*command, workspace=workspace)
    note_the_cache()
    assert status["trials"]["complete"] + status["trials"]["pruned"] == trials, status
    runs = stores.child_runs(stores.mlflow_client(workspace), status["run_id"])
    stores.assert_mirrored(stores.optuna_trials(workspace, "soak"), runs, trials)
    print(f"{len(victims)} kills: {status['trials']}, {len(runs)} child runs, {len(seen)} stages each computed once")


def main(folder, trials=100, kills=20, seed=0):
    generate(Path(folder, "generated"), videos=6, seconds=50)
    search.prepare(Path(folder, "generated"), "data", workspace=folder)
    victims = random.Random(int(seed)).choices(["driver", "starting driver", "worker"], [4, 1, 5], k=int(kills))
    soak(Path(folder), int(trials), victims, int(seed))


if __name__ == "__main__":
    main(*sys.argv[1:])
