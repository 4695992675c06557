"""One level's trials in Optuna, whose storage is the record."""

import json
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler, GPSampler, PartialFixedSampler, QMCSampler, RandomSampler, TPESampler
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from cholec.errors import InputError
from cholec.settings import derive_seed
from search import distributions
from search.errors import SearchError
from search.plan import Search
from search.records import Level, Outcome, Recipe, Record
from search.space import Sampler
from search.sqlite import database_url
from search.version import code_version

_FOLD_STEP = 100_000  # folds are reported as steps after any epoch, so samplers rank them as having come further
_TRIALS_FOR_IMPORTANCE = 4
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
optuna.logging.set_verbosity(optuna.logging.ERROR)


def open_storage(search: Search) -> RDBStorage:
    url = os.environ.get("CHOLEC_STORAGE_URL")
    if not search.plan.shared_storage:
        file = search.workspace.root / "optuna.db"
        url = database_url(search.workspace, file, lambda draft: RDBStorage(draft).engine.dispose())
        return RDBStorage(url, engine_kwargs={"connect_args": {"timeout": 60}})
    if not url:
        raise InputError(f"The trials of '{search.plan.name}' are in a database server. Set CHOLEC_STORAGE_URL to it.")
    try:
        return RDBStorage(url, engine_kwargs={"pool_pre_ping": True})
    except Exception as error:  # SQLAlchemy's, the driver's, or a missing driver's
        raise SearchError(f"Could not open CHOLEC_STORAGE_URL: {str(error).splitlines()[0]}") from None


def _study_name(search: Search, level: Level) -> str:
    return f"{search.plan.name}/{level}/{search.plan.id}"


def _record(trial: FrozenTrial) -> Record | None:
    """A trial whose state was not told before its driver died is still running, whatever was noted on it."""
    if "record" not in trial.user_attrs:
        return None
    record = Record.parse_stored(json.loads(trial.user_attrs["record"]), "A trial")
    return record if trial.state.is_finished() else record.model_copy(update={"state": "running", "outcome": Outcome()})


def _load(search: Search, level: Level) -> optuna.Study | None:
    try:
        return optuna.load_study(study_name=_study_name(search, level), storage=open_storage(search))
    except KeyError:
        return None


def read_records(search: Search, level: Level) -> list[Record]:
    study = _load(search, level)
    return list(filter(None, map(_record, study.get_trials(deepcopy=False) if study else [])))


def importances(search: Search) -> dict[str, float]:
    """Each phase-model parameter's share, by PED-ANOVA; none where too few trials completed to say."""
    study = _load(search, "phase_model")
    sampled = [t for t in study.get_trials(False, [TrialState.COMPLETE]) if t.params] if study else []
    if len(sampled) < _TRIALS_FOR_IMPORTANCE or len({trial.value for trial in sampled}) < 2:
        return {}
    (view := optuna.create_study(direction="maximize")).add_trials(sampled)  # without the references, which have none
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        return optuna.importance.get_param_importances(view, evaluator=evaluator)


def ranked(records: Iterable[Record]) -> list[Record]:
    """The complete trials, best first; the earlier wins a tie."""
    return sorted((r for r in records if r.state == "complete"), key=lambda r: (-(r.objective or 0), r.number))


@dataclass(frozen=True)
class Domain:
    """What a level's trials are drawn from, in this order: references, starting points, then the sampler."""

    level: Level
    tree: Any
    references: list[dict[str, Any]]
    starting_points: list[distributions.Params]
    sampler: Sampler
    recipe: Callable[[dict[str, Any], bool], Recipe]  # from drawn settings, and whether they are a reference


def suggest(trial: optuna.Trial, name: str, kind: Any) -> Any:
    if isinstance(kind, CategoricalDistribution):
        return trial.suggest_categorical(name, kind.choices)
    if isinstance(kind, IntDistribution):
        return trial.suggest_int(name, kind.low, kind.high, log=kind.log)
    return trial.suggest_float(name, kind.low, kind.high, log=kind.log)


def _allows(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    whole = isinstance(value, int) or not isinstance(distribution, IntDistribution)
    return isinstance(value, int | float) and whole and distribution.low <= value <= distribution.high


class Study:
    def __init__(self, search: Search, storage: RDBStorage, domain: Domain) -> None:
        self._domain, self._seed, self._storage = domain, search.plan.seed, storage
        name = _study_name(search, domain.level)
        self._study = optuna.create_study(study_name=name, storage=storage, direction="maximize", load_if_exists=True)
        self._id = storage.get_study_id_from_name(name)
        trials = self._study.get_trials(deepcopy=False)
        self.count = len(trials)
        self.unfinished = [trial.number for trial in trials if not trial.state.is_finished()]  # to be run again
        self._own_accuracy: dict[int, float] = {}
        self._open: dict[int, optuna.Trial] = {}

    def records(self) -> Iterator[Record]:
        return filter(None, map(_record, self._study.get_trials(deepcopy=False)))

    def _best_recipes(self) -> Iterator[Recipe]:
        """By their own baselines, since a poor one may have been carried by its companions."""
        complete = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        for trial in complete:
            if trial.number not in self._own_accuracy and (record := _record(trial)) and record.outcome.result:
                self._own_accuracy[trial.number] = record.outcome.result.own_accuracy
        for record in map(_record, sorted(complete, key=lambda trial: -self._own_accuracy[trial.number])):
            if record and record.recipe:
                yield record.recipe

    def _sampler(self, number: int) -> BaseSampler:
        """Seeded for each trial, since one seed for all would repeat its points after a resume."""
        seed = derive_seed(self._seed, self._domain.level, number)
        match self._domain.sampler:
            case "tpe":
                return TPESampler(seed=seed, constant_liar=True, warn_independent_sampling=False)
            case "gp":
                return GPSampler(seed=seed, warn_independent_sampling=False)
            case "qmc":  # one sequence for all trials; the storage keeps its position
                rest, seed = RandomSampler(seed), derive_seed(self._seed)
                return QMCSampler(scramble=True, seed=seed, independent_sampler=rest, warn_independent_sampling=False)
        return RandomSampler(seed)

    def ask(self) -> Record:
        """An unfinished trial under its old number, or else a new one."""
        domain, number = self._domain, self.unfinished[0] if self.unfinished else self.count
        index = number - len(domain.references)
        start = domain.starting_points[index] if 0 <= index < len(domain.starting_points) else {}
        fixed: distributions.Params = {}

        def pick(name: str, distribution: BaseDistribution) -> Any:
            if name in start and _allows(distribution, start[name]):
                fixed[name] = start[name]
            return suggest(trial, name, distribution)

        with warnings.catch_warnings(action="ignore"):  # Optuna calls several samplers experimental
            sampler = self._sampler(number)
            self._study.sampler = (
                PartialFixedSampler(fixed, RandomSampler(derive_seed(self._seed, number))) if start else sampler
            )
            if self.unfinished:
                trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._id, self.unfinished.pop(0))
                trial = optuna.Trial(self._study, trial_id)
            else:
                trial, self.count = self._study.ask(), self.count + 1
            drawn = domain.references[number] if index < 0 else distributions.draw(domain.tree, pick)
        try:
            recipe, outcome = domain.recipe(drawn, index < 0).with_companions(self._best_recipes()), Outcome()
        except InputError as error:  # values that are valid apart, and not together
            recipe, outcome = None, Outcome(error=str(error))
        record = Record(
            level=domain.level,
            number=number,
            reference=index < 0,
            params=trial.params,
            recipe=recipe,
            outcome=outcome,
            code_version=code_version(),
            started=time.time(),
        )
        trial.set_user_attr("record", record.model_dump_json())
        self._open[number] = trial
        return record

    def tell(self, record: Record) -> None:
        trial = self._open.pop(record.number)
        if record.state == "pruned":
            with warnings.catch_warnings(action="ignore"):  # reported already, if a driver died just after
                if record.fold_scores:
                    trial.report(record.fold_scores[-1], _FOLD_STEP + len(record.fold_scores))
                else:
                    trial.report(max(epoch.score or 0 for epoch in record.curve), record.curve[-1].number)
        trial.set_user_attr("record", record.model_dump_json())
        self._study.tell(trial, record.objective, _STATES[record.state])
