"""Copies the record to MLflow on a thread of its own, so that an outage neither stalls nor loses a trial."""

import threading
import time
from collections.abc import Callable

from search.errors import one_line
from search.plan import Search
from search.tracking.runs import Runs, Standing, TrialKey
from search.trial.records import Record

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 2
_PATIENCE_SECONDS = 20  # at the end, for a server that is down
_SILENCE_SECONDS = 60  # at the end, for one that has neither answered nor failed
_SETTLE_SECONDS = 1  # a trial that is shorter than this is written once, when it has finished


class Mirror:
    def __init__(self, search: Search, standing: Callable[[], Standing]) -> None:
        """Mirror `search`, whose present standing the function `standing` gives."""
        self._search = search
        self._standing = standing
        self._runs: Runs | None = None
        self._pending: dict[TrialKey, str] = {}  # the latest of each record, as JSON, which is small
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._last_success = time.monotonic()
        self._given_up = False
        self._thread = threading.Thread(target=self._loop, name="mirror", daemon=True)
        self.run_ids: dict[TrialKey, str] = {}
        self.parent_run_id: str | None = None
        self.problem: str | None = None  # why MLflow is behind

    def start(self) -> None:
        """Start writing what is sent."""
        self._thread.start()

    def send(self, record: Record) -> None:
        """Queue `record`, in place of any earlier one of its trial."""
        with self._lock:
            self._pending[record.level, record.number] = record.model_dump_json()

    def _succeeded(self) -> None:
        self._last_success = time.monotonic()
        self.problem = None

    def _connect(self) -> Runs:
        runs = Runs(self._search)
        runs.write_parent(self._standing())
        self.run_ids = runs.ids
        self.parent_run_id = runs.parent
        return runs

    def _catch_up(self, runs: Runs, is_last: bool) -> None:
        with self._lock:
            waiting = dict(self._pending)
        for key, written in waiting.items():
            if key not in runs.finished:
                record = Record.model_validate_json(written)
                if record.state == "running" and time.time() - record.started < _SETTLE_SECONDS and not is_last:
                    continue
                runs.write(record)
                self._succeeded()
            with self._lock:
                if self._pending[key] is written:
                    del self._pending[key]
        if is_last:
            runs.interrupt_unfinished()
            runs.write_parent(self._standing())
        self._succeeded()

    def _loop(self) -> None:
        while not self._given_up:
            is_last = self._closing.is_set()
            try:
                self._runs = self._runs or self._connect()
                self._catch_up(self._runs, is_last)
            except Exception as error:  # whatever the server, the network or the disk does
                self._runs = None
                self.problem = one_line(error, 300)
                time.sleep(_RETRY_SECONDS)
                continue
            if is_last:
                return
            self._closing.wait(_POLL_SECONDS)

    def close(self, patient: bool) -> None:
        """Wait for as long as MLflow takes what is left, and if `patient`, also a while for a server that is down.

        The next run of the search sends whatever it did not take.
        """
        self._last_success = time.monotonic()
        self._closing.set()
        after_a_failure = _PATIENCE_SECONDS if patient else 0
        while self._thread.is_alive():
            allowed = after_a_failure if self.problem else _SILENCE_SECONDS
            if time.monotonic() - self._last_success > allowed:
                self.problem = self.problem or "it does not answer"
                self._given_up = True
                return
            self._thread.join(0.05)
