"""Passing a running search's progress on: to its status file, to MLflow and to the terminal."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from search.plan import Search
from search.status.board import Board
from search.status.summary import read_note, write_note
from search.study.trials import read_records
from search.tracking.mirror import Mirror
from search.trial.records import Record

OnStatus = Callable[[dict[str, Any]], None]
_TICK_SECONDS = 0.5


class Progress:
    def __init__(self, search: Search, target: int | None, on_status: OnStatus | None) -> None:
        self._folder, self._target, self._on_status = search.folder, target, on_status
        self._board, self._mirror = Board(search.plan), Mirror(search, self.document)
        last = read_note(search.folder, "status") or {}
        spent = last.get("seconds", 0.0)
        for level in ("backbone", "phase_model"):
            for record in read_records(search, level):
                spent = max(spent, record.search_seconds)
                if record.state != "running":
                    self.changed(record)
        self._origin = time.monotonic() - spent
        self._idle_gpu_seconds: float = last.get("idle_gpu_seconds", 0.0)
        self._state, self._problem = "running", ""
        self._stop, self._ticker = threading.Event(), threading.Thread(target=self._tick, name="status", daemon=True)
        self.stage = "starting"
        self.idle_gpus: Callable[[], float] = lambda: 0.0

    def clock(self) -> float:
        return time.monotonic() - self._origin

    def changed(self, record: Record) -> None:
        self._board.update(record)
        self._mirror.send(record)

    def document(self) -> dict[str, Any]:
        return self._board.document(self._state, lambda *key: self._mirror.run_ids.get(key)) | {
            "stage": self.stage if self._state == "running" else None,
            "problem": self._problem or None,
            "target_trials": self._target,
            "seconds": self.clock(),
            "idle_gpu_seconds": self._idle_gpu_seconds,
            "run_id": self._mirror.parent_run_id,
            "mlflow_behind": self._mirror.problem,
        }

    def _publish(self) -> None:
        document = self.document()
        with suppress(OSError):  # on a full disk, the search itself stops and says so
            write_note(self._folder, "status", document)
        if self._on_status:
            self._on_status(document)

    def _tick(self) -> None:
        last = time.monotonic()
        while not self._stop.wait(_TICK_SECONDS):
            now = time.monotonic()
            self._idle_gpu_seconds += self.idle_gpus() * (now - last)
            last = now
            self._publish()

    def __enter__(self) -> Self:
        self._publish()
        self._mirror.start()
        self._ticker.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._stop.set()
        self._ticker.join()
        self._state = "finished" if error is None else "failed" if isinstance(error, Exception) else "interrupted"
        self._problem = str(error) if self._state == "failed" else ""
        try:
            self._mirror.close(patient=error is None)
        finally:
            self._publish()
