"""Starting and finishing one level's trials in Optuna's storage."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from cholec.errors import InputError
from cholec.settings import Tree, derive_seed
from search.space import distributions
from search.space.definition import Sampler
from search.study.pruning import epoch_scores
from search.study.sampling import Proposer
from search.study.storage import RECORD_ATTRIBUTE, record_of
from search.trial.kinds import Level, Params
from search.trial.records import Outcome, Recipe, Record
from search.workspace.version import code_version

_FOLD_STEP = 100_000  # folds are reported as steps after any epoch, so samplers rank them as having come further
_OPTUNA_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@dataclass(frozen=True)
class Domain:
    """What a level's trials are drawn from, in this order: references, starting points, then the sampler."""

    level: Level
    tree: Tree
    references: list[Tree]
    starting_points: list[Params]
    sampler: Sampler
    recipe: Callable[[Tree, bool], Recipe]  # from drawn settings, and whether they are a reference
    trials: int  # how many are wanted in all


def _pruned_at(record: Record) -> dict[int, float]:
    """Return the score at which a trial was pruned, by its step. It is never a value: it is not the objective."""
    if record.state != "pruned":
        return {}
    if record.fold_scores:
        return {_FOLD_STEP + len(record.fold_scores): record.fold_scores[-1]}
    return {record.curve[-1].number: epoch_scores(record)[-1]}


class Study:
    """One level's trials. Only one process may have it open at a time."""

    def __init__(self, storage: BaseStorage, name: str, domain: Domain, seed: int) -> None:
        """Open or create the study `name` in `storage`, whose trials `seed` draws from `domain`."""
        self.domain = domain
        self._storage = storage
        optuna.create_study(study_name=name, storage=storage, direction="maximize", load_if_exists=True)
        self._id = storage.get_study_id_from_name(name)
        self._sampler_state = dict(storage.get_study_system_attrs(self._id))
        self._proposer = Proposer(domain.tree, domain.sampler, derive_seed(seed, domain.level), self._sampler_state)
        self._trial_ids: list[int] = []  # in the storage, by trial number
        self._own_accuracy: dict[int, float] = {}  # of the complete trials
        self.unfinished: list[int] = []  # the numbers of the trials that are to be run again
        for trial in storage.get_all_trials(self._id, deepcopy=False):
            self._adopt(trial)

    def _adopt(self, trial: FrozenTrial) -> None:
        self._trial_ids.append(self._storage.get_trial_id_from_study_id_trial_number(self._id, trial.number))
        if trial.number >= len(self.domain.references):
            self._proposer.add(trial)
        record = record_of(trial)
        if trial.state.is_finished():
            if record:
                self._note_result(record)
        elif record and record.state != "running":  # the driver died between the steps of `tell`
            self.tell(record)
        else:
            self.unfinished.append(trial.number)

    @property
    def wants_more(self) -> bool:
        """Whether the budget allows a new trial, and the space has a point left for it."""
        count = len(self._trial_ids)
        return count < self.domain.trials and (count < len(self.domain.references) or not self._proposer.is_exhausted)

    def records(self) -> list[Record]:
        """Return the records of all its trials, in order."""
        records = map(record_of, self._storage.get_all_trials(self._id, deepcopy=False))
        return [record for record in records if record]

    def _best_recipes(self) -> Iterator[Recipe]:
        """Yield complete trials' recipes, best first by their own network, as an ensemble can hide a weak member."""
        for number in sorted(self._own_accuracy, key=lambda number: (-self._own_accuracy[number], number)):
            record = record_of(self._storage.get_trial(self._trial_ids[number]))
            if record and record.recipe:
                yield record.recipe

    def _record(self, number: int, params: Params) -> Record:
        domain = self.domain
        is_reference = number < len(domain.references)
        drawn = domain.references[number] if is_reference else distributions.at(domain.tree, params)
        try:
            recipe = domain.recipe(drawn, is_reference).with_companions(self._best_recipes())
            outcome = Outcome()
        except InputError as error:  # values that are valid apart, and not together
            recipe = None
            outcome = Outcome(error=str(error))
        return Record(
            level=domain.level,
            number=number,
            reference=is_reference,
            params=params,
            recipe=recipe,
            outcome=outcome,
            code_version=code_version(),
            started=time.time(),
        )

    def _new_point(self, number: int) -> FrozenTrial:
        position = number - len(self.domain.references)
        if position < 0:
            return create_trial(state=TrialState.RUNNING)
        starting_points = self.domain.starting_points
        point = self._proposer.propose(number, starting_points[position] if position < len(starting_points) else None)
        for key, value in self._proposer.sampler_state.items():
            if self._sampler_state.get(key) != value:
                self._storage.set_study_system_attr(self._id, key, value)
                self._sampler_state[key] = value
        return point

    def ask(self) -> Record:
        """Start an unfinished trial again under its old number, or else a new one, and return its record."""
        if self.unfinished:
            number = self.unfinished.pop(0)
            return self._record(number, self._storage.get_trial_params(self._trial_ids[number]))
        number = len(self._trial_ids)
        point = self._new_point(number)
        record = self._record(number, point.params)
        trial = create_trial(
            state=TrialState.RUNNING,
            params=point.params,
            distributions=point.distributions,
            user_attrs={RECORD_ATTRIBUTE: record.model_dump_json()},
        )
        self._trial_ids.append(self._storage.create_new_trial(self._id, trial))
        return record

    def store(self, record: Record) -> None:
        """Store a running trial's `record` without finishing the trial."""
        self._storage.set_trial_user_attr(self._trial_ids[record.number], RECORD_ATTRIBUTE, record.model_dump_json())

    def tell(self, record: Record) -> None:
        """Finish the trial of `record`. The record is stored first, so that a resume can complete the other steps."""
        trial_id = self._trial_ids[record.number]
        state = _OPTUNA_STATES[record.state]
        curve = _pruned_at(record)
        self.store(record)
        for step, score in curve.items():
            self._storage.set_trial_intermediate_value(trial_id, step, score)
        self._storage.set_trial_state_values(trial_id, state, None if record.objective is None else [record.objective])
        self._proposer.finish(record.number, state, record.objective, curve)
        self._note_result(record)

    def _note_result(self, record: Record) -> None:
        if record.outcome.result:
            self._own_accuracy[record.number] = record.outcome.result.own_accuracy
