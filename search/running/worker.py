"""What runs inside Ray's workers. They read and write the cache, and never a database."""

import os
import socket
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import ray
import torch
from ray import tune

from cholec.data.splits import Split
from cholec.device import default_device, driver_advice
from cholec.learning import Epoch
from cholec.settings import Document
from search.errors import DISK_FULL, SearchError, is_disk_full, one_line
from search.plan import Search
from search.running.messages import Job, Report, SearchAddress
from search.status.logs import capturing_output, trial_log_name
from search.study.pruning import is_rung
from search.trial.backbones import ready_backbone
from search.trial.chain import Watcher, run_trial
from search.trial.features import share_the_work
from search.trial.kinds import Level
from search.trial.records import Outcome, Recipe, Result
from search.trial.sources import MadeFeatures, Source
from search.trial.stages import Stages

_REPORT_SECONDS = 2  # a report waits for the driver, so short epochs between rungs are sent together
_TRACEBACK_CHARACTERS = 4000


@lru_cache(maxsize=1)
def _search_at(address: SearchAddress) -> Search:
    return address.open()


def require_assigned_gpu() -> None:
    """Stop if Ray gave this worker a GPU that torch cannot use. Ray counts cards whatever the driver's version."""
    if ray.get_gpu_ids() and not torch.cuda.is_available():
        raise SearchError(
            f"Ray found GPUs on {socket.gethostname()}, but torch cannot use them. {driver_advice()} "
            "To search on the CPU instead, add --gpus 0."
        )


def _use_own_devices() -> None:
    """Torch and OpenCV would each take every core of the machine."""
    cores = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
    torch.set_num_threads(max(1, int(cores)))
    cv2.setNumThreads(0)
    require_assigned_gpu()


def _describe_device() -> str:
    """Name the device that this worker really computes on."""
    device = default_device()
    node = f"{socket.gethostname()} (node {ray.get_runtime_context().get_node_id()[:6]})"
    if device.type != "cuda":
        return f"{node} cpu"
    return f"{node} gpu {os.environ.get('CUDA_VISIBLE_DEVICES', 0)} ({torch.cuda.get_device_name(device)})"


class _Reporter(Watcher):
    def __init__(self, job: Job) -> None:
        self._job = job
        self._sent = time.monotonic()
        self._epochs: list[Epoch] = []

    def send(self, **news: Any) -> None:
        """Report the epochs so far and any other fields of a `Report`. This returns only if the trial is to go on."""
        report = Report(device=_describe_device(), epochs=tuple(self._epochs), **news)
        self._epochs = []
        tune.report({"report": report.model_dump_json(), "done": bool(report.outcome or report.halt)})
        self._sent = time.monotonic()

    def _epoch(self, level: Level, epoch: Epoch) -> None:
        if level != self._job.level:
            return
        self._epochs.append(epoch)
        is_judged = self._job.pruning and is_rung(epoch.number, self._job.pruning)
        if is_judged or time.monotonic() - self._sent > _REPORT_SECONDS:
            self.send()

    def backbone_epoch(self, epoch: Epoch) -> None:
        self._epoch("backbone", epoch)

    def backbone_ready(self, source: MadeFeatures) -> None:
        if self._job.level == "backbone":
            self.send(backbone=source)

    def baseline_epoch(self, epoch: Epoch) -> None:
        self._epoch("phase_model", epoch)

    def fold_done(self, objective: float) -> None:
        self.send(fold_score=objective)


def _attempt(search: Search, log_name: str, work: Callable[[Stages], Result]) -> Outcome:
    """Whatever goes wrong fails this trial alone, except for what would fail any trial: that raises a SearchError."""
    _use_own_devices()
    stages = search.stages()
    device = _describe_device()
    began = time.time()
    try:
        with capturing_output(search.folder, log_name):
            outcome = Outcome(result=work(stages))
    except Exception as error:
        if is_disk_full(error):
            raise SearchError(DISK_FULL) from None
        cause = f"{type(error).__name__}: {one_line(error)}"
        outcome = Outcome(error=cause, traceback=traceback.format_exc()[-_TRACEBACK_CHARACTERS:])
    torch.cuda.empty_cache()  # other trials share the card
    about = {"computed": dict(stages.cache.computed), "device": device, "began": began, "ended": time.time()}
    return outcome.model_copy(update=about)


def trial(config: dict[str, str]) -> None:
    """Run the `Job` in Tune's `config`. This is Tune's trainable."""
    job = Job.model_validate_json(config["job"])
    search = _search_at(job.search)
    reporter = _Reporter(job)

    def work(stages: Stages) -> Result:
        return run_trial(stages, Recipe.model_validate(job.recipe), search.plan.more_folds, reporter).result

    try:
        outcome = _attempt(search, trial_log_name(job.level, job.number), work)
    except SearchError as error:
        reporter.send(halt=str(error))
    else:
        reporter.send(outcome=outcome)


@ray.remote(max_calls=1)  # a process that lived on would keep its memory on the GPU
def extract(address: SearchAddress, source: Source) -> MadeFeatures:
    """Extract what no other worker has taken of the features of `source`, for the search at `address`."""
    _use_own_devices()
    search = _search_at(address)
    stages = search.stages()
    with capturing_output(search.folder, f"features-{os.getpid()}"):
        backbone = ready_backbone(stages, source)
        share_the_work(stages, backbone, reversed(stages.split.seen))  # the backbone's own trial starts at the front
    return backbone.source


@ray.remote(max_calls=0)  # with a GPU, Ray would otherwise start a process for each call
def retrain(address: SearchAddress, stored_recipe: Document, seed: int, folds: list[Split]) -> Outcome:
    """Run a `stored_recipe` of the search at `address` again, with another `seed` or on other `folds`."""

    def work(stages: Stages) -> Result:
        recipe = Recipe.model_validate(stored_recipe)
        if isinstance(recipe.source, MadeFeatures):
            ready_backbone(stages, recipe.source)  # a lost one comes back only under the search's own seed and split
        return run_trial(replace(stages, seed=seed, split=folds[0]), recipe, folds[1:]).result

    return _attempt(_search_at(address), f"confirm-{os.getpid()}", work)
