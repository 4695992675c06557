"""Running a search: backbones, then phase models on the best of them."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import ray

from cholec.errors import InputError
from search.errors import SearchError
from search.plan import Search
from search.planning.levels import backbone_domain, kept_backbones, phase_domain
from search.planning.new_search import check_unchanged, new_search, untrained_sources
from search.running import worker
from search.running.cluster import Resources, ray_cluster
from search.running.progress import OnStatus, Progress
from search.running.scheduling import DISK_FULL, Observer, Schedule
from search.running.tuning import run_level
from search.space.definition import MAX_TRIALS, Budget, Space, read_space
from search.status.summary import search_status, sole_driver
from search.study.trials import Domain, Study, open_storage
from search.tracking.client import check_store
from search.trial.records import Source
from search.workspace.folder import Location, Workspace

_BACKBONE_TIME_SHARE = 0.7  # of a time limit, for backbone trials and their folds


def parse_duration(written: str | float) -> float:
    """Seconds, from a number of them or from text such as `90s`, `20m`, `1.5h` or `1h30m`."""
    if not isinstance(written, str):
        written = f"{written}s"
    part = r"(\d+(?:\.\d+)?)\s*(s|m|h|d)(?:ec|in)?\s*"
    if not re.fullmatch(f"(?:{part})+", written := written.strip().lower()):
        raise InputError(f"--time takes a duration with its unit, such as 20m, 2h or 1h30m; got '{written}'.")
    return sum(float(n) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[unit] for n, unit in re.findall(part, written))


class _Driver:
    def __init__(
        self, search: Search, progress: Progress, stack: ExitStack, gpus: int | None, cpus: int | None
    ) -> None:
        self.search, self._progress, self._stack, self._limits = search, progress, stack, (gpus, cpus)
        self._space, self._storage = Space.parse(search.plan.space), open_storage(search)
        self._helpers: list[ray.ObjectRef] = []

    @cached_property
    def _resources(self) -> Resources:
        """Ray starts only if there is work for it."""
        resources = self._stack.enter_context(ray_cluster(self.search, *self._limits))
        if resources.gpus:
            unused = ray.cluster_resources()["GPU"] - resources.gpus
            self._progress.idle_gpus = lambda: max(0.0, ray.available_resources().get("GPU", 0.0) - unused)
        if not self._space.trains_backbones:
            return resources
        return resources.for_training(self._space.backbone_extremes(), backbone_domain(self.search, self._space)[1])

    def _extract(self, source: Source, workers: int) -> list[ray.ObjectRef]:
        share = self._resources.share("backbone")
        task = worker.extract.options(num_cpus=share.cpus, num_gpus=share.gpus)
        return [task.remote(self.search, source) for _ in range(workers)]

    def _run(self, domain: Domain, trials: int, deadline: float, budget: Budget) -> Study:
        def lend_free_gpus(source: Source) -> None:
            if not schedule.has_work:
                self._helpers = ray.wait(self._helpers, num_returns=len(self._helpers) or 1, timeout=0)[1]
                free = self._resources.share("backbone").slots - schedule.running - len(self._helpers)
                self._helpers += self._extract(source, free)

        study = Study(self.search, self._storage, domain)
        observer = Observer(self._progress.clock, self._progress.changed, lend_free_gpus)
        schedule = Schedule(self.search, study, trials, deadline, budget.pruning or None, observer)
        if schedule.has_work:
            share = self._resources.share(domain.level)
            self._progress.stage = "backbones" if domain.level == "backbone" else "phase models"
            run_level(self.search, schedule, share)
        if not any(record.state == "complete" for record in study.records()):
            causes = "\n".join(dict.fromkeys(filter(None, (record.outcome.error for record in study.records()))))
            raise SearchError(f"No {domain.level} trial completed.\n{causes}")
        return study

    def _with_features(self, source: Source) -> Source:
        """Extracted on every device at once, before the small trials that need them take the devices' shares."""
        if source.settings.input != "pixels":
            return source
        self._progress.stage = "features"
        try:
            return ray.get(self._extract(source, self._resources.share("backbone").slots))[0]
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError):
                raise error.cause from None
            full = self.search.workspace.nearly_full
            raise SearchError(DISK_FULL if full else f"Extracting {source.label} failed: {error.cause!r}") from None

    def fix_backbones(self, seconds: float) -> None:
        space, plan = self._space, self.search.plan
        if plan.backbones:
            return
        if space.trains_backbones:
            domain, trials = backbone_domain(self.search, space)
            budget = space.backbone_budget
            share = _BACKBONE_TIME_SHARE * trials / (trials + budget.fold_training(trials))
            study = self._run(domain, trials, seconds * share, budget)
            sources = kept_backbones(list(study.records()), budget.keep)
            for helper in self._helpers:
                ray.cancel(helper, force=True)
            if (folds := budget.out_of_fold) > 1:
                folded = [s.model_copy(update={"folds": folds, "reference": False}) for s in sources if s.key]
                sources += tuple(map(self._with_features, folded))
        else:
            sources = tuple(map(self._with_features, plan.borrowed or untrained_sources(self.search, space)))
        self.search = Search(self.search.workspace, plan.model_copy(update={"backbones": sources}))
        self.search.save()

    def search_phase_models(self, trials: int, seconds: float) -> None:
        self._run(*phase_domain(self.search, self._space, trials), seconds, self._space.phase_budget)


def run_search(
    space: str | Path | Mapping[str, Any],
    data: str,
    name: str,
    *,
    workspace: Location = None,
    trials: int | None = None,
    time: str | float | None = None,
    seed: int | None = None,
    overrides: Iterable[str] = (),
    warm_start: str | None = None,
    gpus: int | None = None,
    cpus: int | None = None,
    on_status: OnStatus | None = None,
) -> dict[str, Any]:
    """Run, resume or extend a search, and return its status.

    `trials` is the total of phase-model trials, and `time` the total over all resumes; once it has passed no trial
    starts. With `time` alone, the space's own number of trials does not apply.
    """
    home, tree = Workspace.open(workspace), read_space(space, overrides)
    planned = Space.parse(tree).phase_budget.trials
    seconds = math.inf if time is None else parse_duration(time)
    if not 1 <= (1 if trials is None else trials) <= MAX_TRIALS or (gpus or 0) < 0 or (cpus is not None and cpus < 1):
        raise InputError(f"--trials must be from 1 to {MAX_TRIALS:,}, --gpus at least 0 and --cpus at least 1.")
    target = trials or (planned if time is None else None)
    home.require("dataset", data, home.datasets())
    check_store(home)
    with sole_driver(home, name):
        if home.nearly_full:
            raise SearchError(DISK_FULL)
        if name in home.searches():
            check_unchanged(search := Search.open(home, name), tree, data, seed)
        else:
            search = new_search(home, name, tree, data, seed, warm_start)
            open_storage(search)
            search.save()
        with Progress(search, target, on_status) as progress, ExitStack() as stack:
            driver = _Driver(search, progress, stack, gpus, cpus)
            try:
                driver.fix_backbones(seconds)
                driver.search_phase_models(target or MAX_TRIALS, seconds)
            finally:
                progress.idle_gpus = lambda: 0.0
    return search_status(name, workspace=home)
