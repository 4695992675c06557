"""Copies the record to MLflow on a thread of its own, so that an outage neither stalls nor loses a trial."""

import threading
import time
from collections.abc import Callable
from typing import Any

from search.plan import Search
from search.tracking.runs import Key, Runs
from search.trial.records import Record

_RETRY_SECONDS = 2
_PATIENCE_SECONDS = 20  # at the end, for a server that is down
_BATCH = 16  # trials; a slow server must take so many well within our patience
_SETTLE_SECONDS = 1  # a trial that is shorter than this is written once, when it has finished


class Mirror:
    def __init__(self, search: Search, status: Callable[[], dict[str, Any]]) -> None:
        self._search, self._status = search, status
        self._runs: Runs | None = None
        self._pending: dict[Key, str] = {}  # the latest of each record, as JSON, which is small
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._last_success, self._given_up = time.monotonic(), False
        self.run_ids: dict[Key, str] = {}
        self.parent_run_id: str | None = None
        self.problem: str | None = None  # why MLflow is behind
        self._thread = threading.Thread(target=self._loop, name="mirror", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def send(self, record: Record) -> None:
        with self._lock:
            self._pending[record.level, record.number] = record.model_dump_json()

    def _catch_up(self, last: bool) -> None:
        if self._runs is None:
            self._runs = Runs(self._search)
            self._runs.write_parent(self._status())
            self.run_ids, self.parent_run_id = self._runs.ids, self._runs.parent
        with self._lock:
            waiting = list(self._pending.items())
        for start in range(0, len(waiting), _BATCH):
            batch = dict(waiting[start : start + _BATCH])
            records = {key: Record.model_validate_json(batch[key]) for key in batch if key not in self._runs.finished}
            for key, record in list(records.items()):
                if record.state == "running" and time.time() - record.started < _SETTLE_SECONDS and not last:
                    del records[key], batch[key]
            self._runs.write(records.values())
            self._last_success, self.problem = time.monotonic(), None
            with self._lock:
                for key, written in batch.items():
                    if self._pending[key] is written:
                        del self._pending[key]
        if last:
            self._runs.interrupt_unfinished()
            self._runs.write_parent(self._status())
        self._last_success, self.problem = time.monotonic(), None

    def _loop(self) -> None:
        while not self._given_up:
            last = self._closing.is_set()
            try:
                self._catch_up(last)
            except Exception as error:  # whatever the server, the network or the disk does
                self._runs, self.problem = None, " ".join(str(error).split())[:300]
                time.sleep(_RETRY_SECONDS)
                continue
            if last:
                return
            self._closing.wait(0.25)

    def close(self, patient: bool) -> None:
        """Wait for as long as MLflow takes what is left. The next run of the search sends whatever it did not."""
        self._last_success = time.monotonic()
        self._closing.set()
        while self._thread.is_alive():
            if time.monotonic() - self._last_success > _PATIENCE_SECONDS * (int(patient) if self.problem else 3):
                self.problem = self.problem or "it does not answer"
                self._given_up = True
                return
            self._thread.join(0.05)
