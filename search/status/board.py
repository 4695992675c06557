"""A search's progress and leaderboard, kept up to date trial by trial."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from search.plan import Plan
from search.trial.records import Level, Record

_ROWS = 10
_STATES = ("complete", "pruned", "failed", "running")


def _row(record: Record) -> dict[str, Any]:
    row: dict[str, Any] = {
        "trial": record.number,
        "level": record.level,
        "kind": record.group,
        "reference": record.reference,
        "backbone": record.recipe.source.label if record.recipe else None,
        "params": record.params,
        "epoch": len(record.curve),
        "score": record.curve[-1].score if record.curve else None,
    }
    if result := record.outcome.result:
        scores, kept = result.evaluation.strategies, result.strategies["cascade"]
        row |= {
            "objective": result.objective,
            "baseline": scores["baseline"].accuracy,
            "transition_share": scores["cascade"].transition_share,
            "buffer_size": kept.buffer_size,
            "thresholds": list(kept.thresholds),
        }
    return row | ({"error": record.outcome.error} if record.state == "failed" else {})


class Board:
    """Holds counts and a few rows, so its size does not grow with the search. Threads may share it."""

    def __init__(self, plan: Plan, records: Iterable[Record] = ()) -> None:
        self._plan, self._lock = plan, threading.Lock()
        self._counts: dict[Level, Counter[str]] = {"backbone": Counter(), "phase_model": Counter()}
        self._best: dict[Level, list[dict[str, Any]]] = {"backbone": [], "phase_model": []}
        self._running: dict[tuple[Level, int], dict[str, Any]] = {}
        self._failures: list[dict[str, Any]] = []
        for record in records:
            if record.state != "running":
                self.update(record)

    def update(self, record: Record) -> None:
        row, key = _row(record), (record.level, record.number)
        with self._lock:
            if record.state == "running":
                self._running[key] = row
                return
            self._running.pop(key, None)
            self._counts[record.level][record.state] += 1
            if record.state == "failed":
                self._failures = [*self._failures[1 - _ROWS :], row]
            if record.state == "complete":
                rows = sorted([*self._best[record.level], row], key=lambda row: (-row["objective"], row["trial"]))
                self._best[record.level] = [row for i, row in enumerate(rows) if i < _ROWS or row["reference"]]

    def document(self, state: str, run_id: Callable[[Level, int], str | None]) -> dict[str, Any]:
        plan = self._plan

        def linked(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
            return [row | {"run_id": run_id(row["level"], row["trial"])} for row in rows]

        with self._lock:
            running = list(self._running.values()) if state == "running" else []
            counts = {
                level: {name: counted[name] for name in _STATES}
                | {"running": sum(r["level"] == level for r in running)}
                for level, counted in self._counts.items()
            }
            leaderboard = linked(self._best["phase_model"])
            validation = plan.split.seen if plan.folds > 1 else plan.split.val
            return {
                "name": plan.name,
                "data": plan.data.name,
                "generated": plan.data.procedure.generated,
                "state": state,
                "updated": time.time(),
                "validation_videos": list(validation),
                "folds": plan.folds,
                "cross_fitted": len(validation) > 1,
                "trials": counts["phase_model"],
                "backbone_trials": counts["backbone"],
                "best": leaderboard[0] if leaderboard else None,
                "leaderboard": leaderboard,
                "backbone_leaderboard": linked(self._best["backbone"]),
                "running": running,
                "failures": linked(self._failures),
            }
