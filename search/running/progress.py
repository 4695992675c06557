"""Passing a running search's progress on: to its status file, to MLflow and to the terminal."""

import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Self

from cholec.errors import InputError
from cholec.settings import Document
from search.errors import SearchError, without_secrets
from search.plan import Search
from search.status import logs
from search.status.board import Board
from search.status.documents import SearchState, Status
from search.status.notes import read_status, write_status
from search.study.storage import read_records
from search.tracking.mirror import Mirror
from search.tracking.runs import Standing
from search.trial.kinds import LEVELS

OnStatus = Callable[[Document], None]
_TICK_SECONDS = 0.5


class Progress:
    """Publishes a search's status twice a second, for as long as it is entered as a context."""

    def __init__(self, search: Search, target: int | None, on_status: OnStatus | None) -> None:
        """Continue from the record of `search`, towards a `target` number of trials, and also tell `on_status`."""
        self.board = Board(search.plan)
        self.mirror = Mirror(search, self._standing)
        self.target = target
        self.idle_gpus: Callable[[], float] = lambda: 0.0
        self._folder = search.folder
        self._on_status = on_status
        self._stage = "starting"
        self._state: SearchState = "running"
        self._problem: str | None = None
        self._stop = threading.Event()
        self._ticker = threading.Thread(target=self._tick, name="status", daemon=True)

        last = read_status(search.folder)
        self._idle_gpu_seconds = last.idle_gpu_seconds if last else 0.0
        spent = last.seconds if last else 0.0
        for level in LEVELS:
            for record in read_records(search, level):
                spent = max(spent, record.search_seconds)
                if record.state != "running":
                    self.board.update(record)
                    self.mirror.send(record)
        self._origin = time.monotonic() - spent

    def clock(self) -> float:
        """Return the seconds that the search has run, over all its resumes."""
        return time.monotonic() - self._origin

    def enter_stage(self, stage: str) -> None:
        """Say that the search is now working on `stage`, such as `features`."""
        self._stage = stage
        logs.note(self._folder, f"Working on {stage}.")

    def status(self) -> Status:
        """Return the search's status now."""
        about_the_run = {
            "stage": self._stage if self._state == "running" else None,
            "problem": self._problem,
            "target_trials": self.target,
            "seconds": self.clock(),
            "idle_gpu_seconds": self._idle_gpu_seconds,
            "run_id": self.mirror.parent_run_id,
            "mlflow_behind": self.mirror.problem,
        }
        return self.board.status(self._state, self.mirror.run_ids).model_copy(update=about_the_run)

    def _standing(self) -> Standing:
        status = self.status()
        best = (status.best.trial, status.best.objective or 0) if status.best else None
        return Standing(status.state, status.updated, dict(status.trials), best)

    def _publish(self) -> None:
        status = self.status()
        with suppress(OSError):  # on a full disk, the search itself stops and says so
            write_status(self._folder, status)
        if self._on_status:
            self._on_status(status.document())

    def _tick(self) -> None:
        last = time.monotonic()
        while not self._stop.wait(_TICK_SECONDS):
            now = time.monotonic()
            self._idle_gpu_seconds += self.idle_gpus() * (now - last)
            last = now
            self._publish()

    def __enter__(self) -> Self:
        self._publish()
        self.mirror.start()
        self._ticker.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._stop.set()
        self._ticker.join()
        if isinstance(error, Exception):
            self._state = "failed"
            self._problem = without_secrets(str(error))
            is_explained = isinstance(error, InputError | SearchError)
            logs.note(self._folder, f"Stopped: {error if is_explained else ''.join(traceback.format_exception(error))}")
        else:
            self._state = "interrupted" if error else "finished"
            logs.note(self._folder, f"{self._state.capitalize()}.")
        try:
            self.mirror.close(patient=error is None)
        finally:
            self._publish()
