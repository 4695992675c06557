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
from optuna.storages import InMemoryStorage, RDBStorage
from optuna.trial import FrozenTrial, TrialState

from cholec.errors import InputError
from cholec.settings import derive_seed
from search.errors import SearchError
from search.plan import Search
from search.space import distributions
from search.space.definition import Sampler
from search.study.trial_rows import store_end, store_start
from search.trial.records import Level, Outcome, Recipe, Record
from search.workspace.sqlite import database_url
from search.workspace.version import code_version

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
    written = trial.user_attrs.get("record")
    return Record.parse_stored(json.loads(written), "A trial") if written else None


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
    """Samples on a copy in memory, without the records: in the database each parameter would cost several queries."""

    def __init__(self, search: Search, storage: RDBStorage, domain: Domain) -> None:
        self._domain, self._seed, self._storage = domain, search.plan.seed, storage
        name = _study_name(search, domain.level)
        optuna.create_study(study_name=name, storage=storage, direction="maximize", load_if_exists=True)
        self._id, self._memory = storage.get_study_id_from_name(name), InMemoryStorage()
        self._study = optuna.create_study(study_name=name, storage=self._memory, direction="maximize")
        self._copy_id = self._memory.get_study_id_from_name(name)
        self._sampler_notes = storage.get_study_system_attrs(self._id)
        for key, value in self._sampler_notes.items():
            self._memory.set_study_system_attr(self._copy_id, key, value)
        self._stored_ids: list[int] = []  # by trial number
        self._own_accuracy: dict[int, float] = {}  # of the complete trials
        self.unfinished: list[int] = []  # to be run again
        for trial in storage.get_all_trials(self._id, deepcopy=False):
            self._stored_ids.append(storage.get_trial_id_from_study_id_trial_number(self._id, trial.number))
            if not trial.state.is_finished():
                self.unfinished.append(trial.number)
            elif (record := _record(trial)) and record.outcome.result:
                self._own_accuracy[trial.number] = record.outcome.result.own_accuracy
            trial.user_attrs = {}
            self._memory.create_new_trial(self._copy_id, trial)
        self._open: dict[int, optuna.Trial] = {}

    @property
    def count(self) -> int:
        return len(self._stored_ids)

    def records(self) -> Iterator[Record]:
        return filter(None, map(_record, self._storage.get_all_trials(self._id, deepcopy=False)))

    def _best_recipes(self) -> Iterator[Recipe]:
        """By their own baselines, since a poor one may have been carried by its companions."""
        for number in sorted(self._own_accuracy, key=lambda number: (-self._own_accuracy[number], number)):
            if (record := _record(self._storage.get_trial(self._stored_ids[number]))) and record.recipe:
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
                trial = optuna.Trial(self._study, self._copy_trial_id(self.unfinished.pop(0)))
            else:
                trial = self._study.ask()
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
        self._store_start(record)
        self._open[number] = trial
        return record

    def _copy_trial_id(self, number: int) -> int:
        return self._memory.get_trial_id_from_study_id_trial_number(self._copy_id, number)

    def _store_start(self, record: Record) -> None:
        for key, value in self._memory.get_study_system_attrs(self._copy_id).items():
            if self._sampler_notes.get(key) != value:
                self._storage.set_study_system_attr(self._id, key, value)
                self._sampler_notes[key] = value
        if record.number < self.count:
            self._storage.set_trial_user_attr(self._stored_ids[record.number], "record", record.model_dump_json())
            return
        trial = self._memory.get_trial(self._copy_trial_id(record.number))
        self._stored_ids.append(store_start(self._storage, self._id, trial, record.model_dump_json()))

    def tell(self, record: Record) -> None:
        trial, stored, state = self._open.pop(record.number), self._stored_ids[record.number], _STATES[record.state]
        if record.state == "pruned":
            if record.fold_scores:
                step, score = _FOLD_STEP + len(record.fold_scores), record.fold_scores[-1]
            else:
                step, score = record.curve[-1].number, max(epoch.score or 0 for epoch in record.curve)
            self._memory.set_trial_intermediate_value(self._copy_trial_id(record.number), step, score)
        store_end(self._storage, stored, self._study.tell(trial, record.objective, state), record.model_dump_json())
        if record.outcome.result:
            self._own_accuracy[record.number] = record.outcome.result.own_accuracy
