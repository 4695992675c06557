"""Running a search: backbones, then phase models on the best of them."""

import math
import re
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property

import ray

from cholec.errors import InputError
from search.errors import DISK_FULL, SearchError, one_line
from search.plan import Search
from search.planning.levels import backbone_domain, kept_backbones, phase_domain, possible_trials, untrained_requests
from search.planning.new_search import new_search
from search.planning.resuming import resumed_search
from search.running import worker
from search.running.cluster import ray_cluster
from search.running.messages import SearchAddress
from search.running.progress import OnStatus, Progress
from search.running.resources import Resources
from search.running.scheduling import Observer, Schedule
from search.running.tuning import run_level
from search.space.definition import MAX_TRIALS, Budget
from search.space.reading import SpaceSource, read_space
from search.status import logs
from search.status.documents import Status
from search.status.locks import sole_driver
from search.status.summary import search_status
from search.study.storage import needs_storage, open_storage, study_name
from search.study.trials import Domain, Study
from search.tracking.client import check_store
from search.trial.records import Record
from search.trial.sources import MadeFeatures, Source
from search.workspace.folder import Location, Workspace
from search.workspace.version import code_version

_BACKBONE_TIME_SHARE = 0.7  # of a time limit, for backbone trials and their out-of-fold backbones
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(s|m|h|d)(?:ec|in)?\s*"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(written: str | float) -> float:
    """Return the seconds in a duration that is `written` as a number of them, or as `90s`, `20m`, `1.5h` or `1h30m`."""
    text = written.strip().lower() if isinstance(written, str) else f"{written}s"
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise InputError(f"--time takes a duration with its unit, such as 20m, 2h or 1h30m; got '{text}'.")
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))


class _Driver:
    def __init__(
        self, search: Search, progress: Progress, stack: ExitStack, gpus: int | None, cpus: int | None
    ) -> None:
        self._search, self._progress, self._stack = search, progress, stack
        self._gpus, self._cpus = gpus, cpus
        self._storage = open_storage(search)
        self._helpers: list[ray.ObjectRef] = []  # extracting features for running backbone trials

    @cached_property
    def _resources(self) -> Resources:
        """Ray starts here, and so only if there is work for it."""
        resources = self._stack.enter_context(ray_cluster(self._search, self._gpus, self._cpus))
        logs.note(self._search.folder, f"Using {resources.cpus} cores and {resources.gpus} GPUs.")
        if resources.gpus:
            self._watch_idle_gpus(left_out=ray.cluster_resources()["GPU"] - resources.gpus)
        space = self._search.space
        if not space.trains_backbones:
            return resources
        return resources.for_training(space.backbone_extremes, backbone_domain(self._search).trials)

    def _watch_idle_gpus(self, left_out: float) -> None:
        self._progress.idle_gpus = lambda: max(0.0, ray.available_resources().get("GPU", 0.0) - left_out)
        self._stack.callback(setattr, self._progress, "idle_gpus", lambda: 0.0)  # asking a stopped Ray starts another

    def _start_extracting(self, source: Source, workers: int) -> list[ray.ObjectRef]:
        share = self._resources.share("backbone")
        task = worker.extract.options(num_cpus=share.cpus, num_gpus=share.gpus)
        return [task.remote(SearchAddress.of(self._search), source) for _ in range(workers)]

    def _run(self, domain: Domain, deadline: float, budget: Budget) -> list[Record]:
        def lend_free_gpus(source: MadeFeatures) -> None:
            if not schedule.has_work:
                _, self._helpers = ray.wait(self._helpers, num_returns=len(self._helpers) or 1, timeout=0)
                free = self._resources.share("backbone").slots - schedule.running - len(self._helpers)
                self._helpers += self._start_extracting(source, free)

        search, progress = self._search, self._progress
        study = Study(self._storage, study_name(search, domain.level), domain, search.plan.seed)
        observer = Observer(progress.clock, progress.board.update, progress.mirror.send, lend_free_gpus)
        schedule = Schedule(search, study, deadline, budget.pruning or None, observer)
        if schedule.has_work:
            share = self._resources.share(domain.level)
            progress.enter_stage("backbones" if domain.level == "backbone" else "phase models")
            run_level(search, schedule, share)
        records = study.records()
        if not any(record.state == "complete" for record in records):
            causes = dict.fromkeys(record.outcome.error for record in records if record.outcome.error)
            raise SearchError("\n".join([f"No {domain.level} trial completed.", *causes]))
        return records

    def _with_features(self, source: Source) -> Source:
        """Extract on every device at once, before the small trials that need the features take the devices' shares."""
        if source.settings.input != "pixels":
            return source
        extractions = self._start_extracting(source, self._resources.share("backbone").slots)
        self._progress.enter_stage("features")
        try:
            return ray.get(extractions)[0]
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, InputError | SearchError):
                raise cause from None
            if self._search.workspace.nearly_full:
                raise SearchError(DISK_FULL) from None
            logs.note(self._search.folder, str(error))
            raise SearchError(
                f"Extracting {source.label} failed: {type(cause).__name__}: {one_line(cause)}\n"
                f"See `cholec logs {self._search.plan.name}`."
            ) from None

    def _search_backbones(self, seconds: float) -> list[Source]:
        domain = backbone_domain(self._search)
        budget = self._search.space.backbone_budget
        time_share = _BACKBONE_TIME_SHARE * domain.trials / (domain.trials + budget.out_of_fold_cost(domain.trials))
        kept = kept_backbones(self._run(domain, seconds * time_share, budget), budget.keep)
        for helper in self._helpers:
            ray.cancel(helper, force=True)
        sources: list[Source] = list(kept)
        if budget.out_of_fold > 1:
            trained = [source for source in kept if source.backbone]
            sources += [self._with_features(source.made_out_of_fold(budget.out_of_fold)) for source in trained]
        return sources

    def fix_backbones(self, seconds: float) -> None:
        """Finish the first level if it is not finished, within its share of the search's `seconds`."""
        search = self._search
        if search.plan.backbones:
            return
        if search.space.trains_backbones:
            sources = self._search_backbones(seconds)
        else:
            sources = [self._with_features(source) for source in search.plan.borrowed or untrained_requests(search)]
        search.fix_backbones(tuple(sources))

    def search_phase_models(self, trials: int, seconds: float) -> None:
        """Run the second level until it has so many `trials`, or the search has run for so many `seconds`."""
        domain = phase_domain(self._search, trials)
        possible = possible_trials(trials, domain.tree, domain.references)
        if possible < trials:
            logs.note(self._search.folder, f"The space allows only {possible} different trials.")
            self._progress.target = possible
        self._run(domain, seconds, self._search.space.phase_budget)


def _check_limits(trials: int | None, gpus: int | None, cpus: int | None) -> None:
    if trials is not None and not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"--trials must be from 1 to {MAX_TRIALS:,}.")
    if (gpus is not None and gpus < 0) or (cpus is not None and cpus < 1):
        raise InputError("--gpus must be at least 0, and --cpus at least 1.")


def run_search(
    space: SpaceSource,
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
) -> Status:
    """Run, resume or extend a search, and return its status.

    Args:
        space: A YAML file, the name of a shipped space, or a mapping.
        data: The name of a prepared dataset.
        name: The search's name. If it is in use, that search is resumed.
        workspace: The workspace's folder, if it is not the default one.
        trials: The total of phase-model trials, in place of the space's own number.
        time: The total over all resumes, in seconds or as text such as `2h`, after which no trial starts. With `time`
            alone, the space's own number of trials does not apply.
        seed: Decides all draws and starting weights. The default is 0.
        overrides: Changes to the space, each in the form `key=value`.
        warm_start: An earlier search, whose best settings are tried first.
        gpus: The most GPUs to use.
        cpus: The most cores to use.
        on_status: Is given the status as a dictionary twice a second, on another thread.
    """
    home = Workspace.open(workspace)
    parsed = read_space(space, overrides)
    seconds = math.inf if time is None else parse_duration(time)
    _check_limits(trials, gpus, cpus)
    target = trials or (parsed.phase_budget.trials if time is None else None)
    home.require("dataset", data, home.datasets())
    check_store(home)
    with sole_driver(home, name):
        home.remove_abandoned_drafts()
        if home.nearly_full:
            raise SearchError(DISK_FULL)
        if name in home.searches():
            search = resumed_search(home, name, parsed, data, seed)
        else:
            search = new_search(home, name, parsed, data, seed, warm_start)
            open_storage(search)  # a search whose database cannot be reached is not stored
            search.save()
        logs.note(search.folder, "\n".join([f"Running with code {code_version()}.", *search.plan.notices]))
        with Progress(search, target, on_status) as progress, needs_storage(search), ExitStack() as stack:
            driver = _Driver(search, progress, stack, gpus, cpus)
            driver.fix_backbones(seconds)
            driver.search_phase_models(target or MAX_TRIALS, seconds)
    return search_status(name, workspace=home)
