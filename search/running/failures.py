"""Telling a trial that fails by itself from a fault that fails every trial, such as a card that a colleague fills."""

from collections import Counter
from collections.abc import Iterable

from search.errors import SearchError
from search.trial.records import Record

_FAILURES_TO_HALT = 5
_FAILURES_TO_HALT_AT_THE_END = 3  # of a level, where no later trial can show that the fault has passed


class Failures:
    """The failures that are not final yet. One becomes final when a later trial comes through on the same device.

    If the search halts first, they stay unfinished, and a resume runs them again. So a lasting fault uses up none of
    the budget. A trial that fails again after a resume counts towards a halt only where its device is the suspect, so
    that settings which always fail cannot stop a search for good.
    """

    def __init__(self, name: str, records: Iterable[Record]) -> None:
        """Watch a level of the search `name`, which has these `records` so far."""
        self._name = name
        self._held: list[Record] = []
        self._in_a_row = 0  # first failures since a trial came through on any device
        self._failed_before: set[int] = set()
        self._working_devices: set[str] = set()  # since the search was started or resumed
        self.any_success = False  # a pruned trial is one too
        for record in records:
            self.any_success |= record.state in ("complete", "pruned")
            if record.state == "running" and record.outcome.error:
                self._failed_before.add(record.number)

    def _halt(self, device: str = "") -> SearchError:
        failures = [record for record in self._held if device in ("", record.outcome.device)]
        which = "last" if self.any_success else "first"
        where = f" on {device}" if device else ""
        what = f"{len(failures)} trials{where} all failed" if len(failures) > 1 else "trial failed"
        causes = "\n".join(dict.fromkeys(str(record.outcome.error) for record in failures))
        return SearchError(
            f"The {which} {what}, so the search stopped:\n{causes}\n"
            f"See `cholec logs {self._name}`. The same command runs those trials again, and goes on."
        )

    def _halt_if_lasting(self, limit: int) -> None:
        if self._in_a_row >= limit:
            raise self._halt()
        by_device = Counter(record.outcome.device for record in self._held if record.outcome.device)
        for device, count in by_device.items():
            others_work = bool(self._working_devices - {device})
            if count >= limit and others_work:
                raise self._halt(device)

    def hold(self, record: Record) -> None:
        """Add the failed trial of `record`, and raise a SearchError if there are now too many to be chance."""
        self._held.append(record)
        if record.number not in self._failed_before:
            self._in_a_row += 1
        self._halt_if_lasting(_FAILURES_TO_HALT)

    def note_success(self, device: str) -> list[Record]:
        """Note that a trial came through on `device`, and return the failures that this makes final."""
        self.any_success = True
        self._in_a_row = 0
        self._working_devices.add(device)
        explained = (device, "")  # the device of a worker that died is not known
        final = [record for record in self._held if record.outcome.device in explained]
        self._held = [record for record in self._held if record.outcome.device not in explained]
        return final

    def end_with_level(self) -> list[Record]:
        """Return the failures that the level's end makes final, or raise a SearchError if they look like a fault."""
        if self._held and not self.any_success:
            raise self._halt()
        self._halt_if_lasting(_FAILURES_TO_HALT_AT_THE_END)
        final, self._held = self._held, []
        return final
