"""A search's progress and leaderboard, kept up to date trial by trial."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping

from search.plan import Plan
from search.status.documents import SearchState, Status, TrialCounts, TrialRow
from search.trial.kinds import LEVELS, Level
from search.trial.records import Record

_ROWS = 10


def _row(record: Record) -> TrialRow:
    row = TrialRow(
        trial=record.number,
        level=record.level,
        kind=record.group,
        reference=record.reference,
        backbone=record.recipe.source.label if record.recipe else None,
        params=record.params,
        epoch=len(record.curve),
        score=record.curve[-1].score if record.curve else None,
        error=record.outcome.error,
    )
    result = record.outcome.result
    if result is None:
        return row
    scores = {
        "objective": result.objective,
        "baseline": result.evaluation.strategies["baseline"].accuracy,
        "transition_share": result.evaluation.strategies["cascade"].transition_share,
        "buffer_size": result.strategies["cascade"].buffer_size,
        "thresholds": result.strategies["cascade"].thresholds,
    }
    return row.model_copy(update=scores)


def _leaders(rows: list[TrialRow]) -> list[TrialRow]:
    """Return the best few, and every reference trial."""
    best_first = sorted(rows, key=lambda row: (-(row.objective or 0), row.trial))
    return [row for rank, row in enumerate(best_first) if rank < _ROWS or row.reference]


class Board:
    """Holds counts and a few rows, so its size does not grow with the search. Threads may share it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._lock = threading.Lock()
        self._counts: dict[Level, Counter[str]] = {level: Counter() for level in LEVELS}
        self._leaders: dict[Level, list[TrialRow]] = {level: [] for level in LEVELS}
        self._running: dict[tuple[Level, int], TrialRow] = {}
        self._failures: list[TrialRow] = []

    def update(self, record: Record) -> None:
        """Take in the latest `record` of a trial. A finished trial must be given only once."""
        row = _row(record)
        key = (record.level, record.number)
        with self._lock:
            if record.state == "running":
                self._running[key] = row
                return
            self._running.pop(key, None)
            self._counts[record.level][record.state] += 1
            if record.state == "failed":
                self._failures = [*self._failures, row][-_ROWS:]
            if record.state == "complete":
                self._leaders[record.level] = _leaders([*self._leaders[record.level], row])

    def status(self, state: SearchState, run_ids: Mapping[tuple[Level, int], str]) -> Status:
        """Return the board of a search in this `state`, with its rows linked to MLflow's `run_ids`."""
        plan = self._plan

        def linked(rows: Iterable[TrialRow]) -> tuple[TrialRow, ...]:
            return tuple(row.model_copy(update={"run_id": run_ids.get((row.level, row.trial))}) for row in rows)

        def counts(level: Level) -> TrialCounts:
            return TrialCounts(**self._counts[level], running=sum(row.level == level for row in running))

        with self._lock:
            running = tuple(self._running.values()) if state == "running" else ()
            leaderboard = linked(self._leaders["phase_model"])
            return Status(
                name=plan.name,
                data=plan.data.name,
                generated=plan.data.procedure.generated,
                state=state,
                updated=time.time(),
                validation_videos=plan.validation_videos,
                folds=plan.folds,
                cross_fitted=len(plan.validation_videos) > 1,
                trials=counts("phase_model"),
                backbone_trials=counts("backbone"),
                best=leaderboard[0] if leaderboard else None,
                leaderboard=leaderboard,
                backbone_leaderboard=linked(self._leaders["backbone"]),
                running=running,
                failures=linked(self._failures),
                notices=plan.notices,
            )
