"""What runs inside Ray's workers. They read and write the cache, and never a database."""

import errno
import os
import socket
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import ray
import torch
from ray import tune

from cholec.data.splits import Split
from cholec.learning import Epoch
from cholec.settings import Settings
from search.plan import Search
from search.space.definition import Pruning
from search.study.pruning import is_rung
from search.trial.chain import Watcher, run_trial
from search.trial.records import Level, Outcome, Recipe, Result, Source
from search.trial.stages import Features, Stages
from search.workspace.folder import Workspace

_REPORT_SECONDS = 2  # a report waits for the driver, so short epochs between rungs are sent together


class Job(Settings):
    workspace: str
    search: str
    search_id: str
    level: Level
    recipe: Recipe
    pruning: Pruning | None


class Report(Settings):
    epochs: tuple[Epoch, ...] = ()  # since the last report
    fold_score: float | None = None
    backbone: Source | None = None  # trained, and in need of features
    outcome: Outcome | None = None


def _use_own_cores() -> None:
    """Torch and OpenCV would each take every core of the machine."""
    torch.set_num_threads(max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1))))
    cv2.setNumThreads(0)


@lru_cache(maxsize=1)
def _search(workspace: str, name: str, search_id: str) -> Search:
    return Search.open(Workspace(Path(workspace)), name)


class _Reporter(Watcher):
    def __init__(self, job: Job) -> None:
        self._job, self._sent = job, time.monotonic()
        self._epochs: list[Epoch] = []

    def send(self, **news: Any) -> None:
        """Returns only if the trial is to go on."""
        report, self._epochs = Report(epochs=tuple(self._epochs), **news), []
        tune.report({"report": report.model_dump_json(), "done": report.outcome is not None})
        self._sent = time.monotonic()

    def _epoch(self, level: Level, epoch: Epoch) -> None:
        if level == self._job.level:
            self._epochs.append(epoch)
            judged = self._job.pruning and is_rung(epoch.number, self._job.pruning)
            if judged or time.monotonic() - self._sent > _REPORT_SECONDS:
                self.send()

    def backbone_epoch(self, epoch: Epoch) -> None:
        self._epoch("backbone", epoch)

    def backbone_ready(self, features: Features) -> None:
        if self._job.level == "backbone":
            self.send(backbone=features.source)

    def baseline_epoch(self, epoch: Epoch) -> None:
        self._epoch("phase_model", epoch)

    def fold_done(self, objective: float) -> None:
        self.send(fold_score=objective)


def _outcome(search: Search, work: Callable[[Stages], Result]) -> Outcome:
    """Whatever goes wrong fails this trial alone."""
    _use_own_cores()
    began, stages = time.time(), search.stages()
    ending: dict[str, Any]
    try:
        ending = {"result": work(stages)}
    except Exception as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
        ending = {"error": cause, "traceback": traceback.format_exc()[-4000:], "disk_full": full}
    torch.cuda.empty_cache()  # other trials share the card
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES") if ray.get_gpu_ids() else None
    node = f"{socket.gethostname()} (node {ray.get_runtime_context().get_node_id()[:6]})"
    device = f"{node} {f'gpu {gpus}' if gpus else 'cpu'}"
    return Outcome(**ending, computed=dict(stages.cache.computed), device=device, began=began, ended=time.time())


def trial(config: dict[str, str]) -> None:
    """Tune's trainable."""
    job = Job.model_validate_json(config["job"])
    search, reporter = _search(job.workspace, job.search, job.search_id), _Reporter(job)
    outcome = _outcome(search, lambda stages: run_trial(stages, job.recipe, search.plan.more_folds, reporter).result)
    reporter.send(outcome=outcome)


@ray.remote(max_calls=1)  # a process that lived on would keep its memory on the GPU
def extract(search: Search, source: Source) -> Source:
    """Extract what no other worker has taken of a source's features."""
    _use_own_cores()
    features = search.stages().features(source)
    features.share_work(search.plan.split.seen[::-1])
    return features.source


@ray.remote(max_calls=0)  # with a GPU, Ray would otherwise start a process for each call
def retrain(search: Search, recipe: Recipe, seed: int, folds: list[Split]) -> Outcome:
    """A trial under another seed, or on other folds."""

    def work(stages: Stages) -> Result:
        if recipe.source.key:
            stages.features(recipe.source)  # a lost backbone comes back only under the search's own seed and split
        return run_trial(replace(stages, seed=seed, split=folds[0]), recipe, folds[1:]).result

    return _outcome(search, work)
