"""Choosing the next point of a space with Optuna's samplers, and never one that has been tried."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler, GPSampler, PartialFixedSampler, QMCSampler, RandomSampler, TPESampler
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from cholec.errors import InputError
from cholec.settings import Document, Tree, derive_seed
from search.space import distributions
from search.space.definition import Sampler
from search.trial.kinds import Params

_DRAWS_FOR_A_NEW_POINT = 8  # the second half of them is random, since a sampler may insist on its favourite


def suggest(trial: optuna.Trial, name: str, distribution: Any) -> Any:
    """Ask `trial` for the parameter `name`, from a `distribution` of any kind that a space can hold."""
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    if isinstance(distribution, IntDistribution):
        return trial.suggest_int(name, distribution.low, distribution.high, log=distribution.log)
    return trial.suggest_float(name, distribution.low, distribution.high, log=distribution.log)


def _allows(distribution: Any, value: object) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    kinds = int if isinstance(distribution, IntDistribution) else int | float
    return isinstance(value, kinds) and distribution.low <= value <= distribution.high


class _WholeSpaceQMC(QMCSampler):
    """Optuna's own learns the space from one trial, and draws every parameter that this lacks at random."""

    def __init__(self, parameters: dict[str, BaseDistribution], seed: int) -> None:
        super().__init__(scramble=True, seed=seed, independent_sampler=RandomSampler(seed))
        self._parameters = {name: each for name, each in parameters.items() if not each.single()}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._parameters


class Proposer:
    """Samples on a study in memory, which holds the sampled trials alone.

    Reference trials stay out of it. They have no parameters, and Optuna's samplers model jointly only the parameters
    that all complete trials have.
    """

    def __init__(self, tree: Tree, sampler: Sampler, seed: int, sampler_state: Document) -> None:
        """Start with no trials.

        Args:
            tree: The parsed space.
            sampler: Which of Optuna's samplers to use, or `grid` for every point in turn.
            seed: Decides every draw.
            sampler_state: What `sampler_state` was when the search last ran.
        """
        self._tree, self._sampler_name, self._seed = tree, sampler, seed
        self._parameters = distributions.parameters(tree)
        self._storage = InMemoryStorage()
        self._study = optuna.create_study(storage=self._storage, direction="maximize")
        self._study_id = self._storage.get_study_id_from_name(self._study.study_name)
        for key, value in sampler_state.items():
            self._storage.set_study_system_attr(self._study_id, key, value)
        self._ids: dict[int, int] = {}  # in memory, by the trial's number in the search
        self._tried: set[frozenset[tuple[str, object]]] = set()
        self._points: Iterator[Params] | None = distributions.points(tree)  # None once the space proves continuous
        self._next_point: Params | None = None

    @property
    def sampler_state(self) -> Document:
        """What must be stored for a resume, such as the position in QMC's sequence."""
        return self._storage.get_study_system_attrs(self._study_id)

    def add(self, trial: FrozenTrial) -> None:
        """Take in a sampled `trial` from the record."""
        without_record = copy.copy(trial)
        without_record.user_attrs = {}
        self._ids[trial.number] = self._storage.create_new_trial(self._study_id, without_record)
        self._tried.add(frozenset(trial.params.items()))

    def _is_new(self, params: Params) -> bool:
        return frozenset(params.items()) not in self._tried

    def _first_untried(self) -> Params | None:
        """Walk the grid, each point once over the whole search. A continuous space has no such point."""
        while self._points is not None and (self._next_point is None or not self._is_new(self._next_point)):
            try:
                self._next_point = next(self._points)
            except StopIteration:
                return None
            except InputError:
                self._points, self._next_point = None, None
        return self._next_point

    @property
    def is_exhausted(self) -> bool:
        """Whether the space is finite, and every point of it has been tried."""
        return self._first_untried() is None and self._points is not None

    def _sampler(self, seed: int) -> BaseSampler:
        match self._sampler_name:
            case "tpe":
                return TPESampler(seed=seed, constant_liar=True, warn_independent_sampling=False)
            case "gp":  # it cannot model the parameters that only some options have
                conditional = TPESampler(seed=seed, multivariate=False)
                return GPSampler(seed=seed, independent_sampler=conditional, warn_independent_sampling=False)
            case "qmc":  # one sequence for all trials
                return _WholeSpaceQMC(self._parameters, self._seed)
        return RandomSampler(seed)

    def _fixed_at(self, params: Params, seed: int) -> BaseSampler:
        """Values that the space does not allow are drawn at random."""
        known = params.keys() & self._parameters.keys()
        allowed = {name: params[name] for name in known if _allows(self._parameters[name], params[name])}
        return PartialFixedSampler(allowed, RandomSampler(seed))

    def _samplers(self, number: int, start: Params | None) -> Iterator[BaseSampler]:
        """Yield the samplers to try in turn. Each has its own seed, since one for all would repeat after a resume."""
        if start:
            yield self._fixed_at(start, derive_seed(self._seed, number))
        for draw in range(0 if self._sampler_name == "grid" else _DRAWS_FOR_A_NEW_POINT):
            seed = derive_seed(self._seed, number, draw)
            yield self._sampler(seed) if draw < _DRAWS_FOR_A_NEW_POINT / 2 else RandomSampler(seed)
        yield self._fixed_at(self._first_untried() or {}, derive_seed(self._seed, number, "untried"))

    def _draw(self, sampler: BaseSampler) -> int:
        self._study.sampler = sampler
        trial = self._study.ask()
        distributions.draw(self._tree, lambda name, distribution: suggest(trial, name, distribution))
        return self._storage.get_trial_id_from_study_id_trial_number(self._study_id, trial.number)

    def propose(self, number: int, start: Params | None = None) -> FrozenTrial:
        """Return a running trial at a new point for the search's trial `number`, from `start` if that is given."""
        trial_id = None
        with warnings.catch_warnings(action="ignore"):  # Optuna calls several samplers experimental
            for sampler in self._samplers(number, start):
                if trial_id is not None:
                    self._storage.set_trial_state_values(trial_id, TrialState.FAIL)  # samplers ignore failed trials
                trial_id = self._draw(sampler)
                if self._is_new(self._storage.get_trial_params(trial_id)):
                    break
        assert trial_id is not None
        trial = self._storage.get_trial(trial_id)
        self._ids[number] = trial_id
        self._tried.add(frozenset(trial.params.items()))
        return trial

    def finish(self, number: int, state: TrialState, value: float | None, curve: dict[int, float]) -> None:
        """Tell the samplers how a trial ended.

        Args:
            number: The trial's, in the search. A reference trial is ignored.
            state: Optuna's name for how it ended.
            value: A complete trial's objective.
            curve: A pruned trial's scores, by step.
        """
        if number not in self._ids:
            return
        for step, score in curve.items():
            self._storage.set_trial_intermediate_value(self._ids[number], step, score)
        self._storage.set_trial_state_values(self._ids[number], state, None if value is None else [value])
