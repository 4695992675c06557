"""Telling a trial that fails by itself from a fault that fails every trial, such as a card that a colleague fills."""

from collections.abc import Iterable

from search.errors import SearchError
from search.trial.records import Record

_FAILURES_TO_HALT = 5
_FAILURES_TO_HALT_AT_THE_END = 3  # of a level, where no later trial can show that the fault has passed


class FailureRun:
    """The failures since a trial last came through. They are not final until the next one does.

    If the search halts first, they stay unfinished, and a resume runs them again. So a lasting fault uses up none of
    the budget. A trial that fails again after a resume no longer counts towards a halt, so that settings which always
    fail cannot stop a search for good.
    """

    def __init__(self, name: str, records: Iterable[Record]) -> None:
        """Start a run for a level of the search `name`, which has these `records` so far."""
        self._name = name
        self._held: list[Record] = []
        self._failed_before: set[int] = set()
        self.any_success = False  # a pruned trial is one too
        for record in records:
            self.any_success |= record.state in ("complete", "pruned")
            if record.state == "running" and record.outcome.error:
                self._failed_before.add(record.number)

    def _first_failures(self) -> int:
        return sum(record.number not in self._failed_before for record in self._held)

    def _halt(self) -> SearchError:
        count = len(self._held)
        what = f"The last {count} trials all failed" if self.any_success else f"The first {count} trials all failed"
        causes = "\n".join(dict.fromkeys(str(record.outcome.error) for record in self._held))
        return SearchError(
            f"{what if count > 1 else 'The first trial failed'}, so the search stopped:\n{causes}\n"
            f"See `cholec logs {self._name}`. The same command runs those trials again, and goes on."
        )

    def hold(self, record: Record) -> None:
        """Add the failed trial of `record`, and raise a SearchError if the run is now too long to be chance."""
        self._held.append(record)
        if self._first_failures() >= _FAILURES_TO_HALT:
            raise self._halt()

    def end_with_success(self) -> list[Record]:
        """Note that a trial came through, and return the failures that this makes final."""
        self.any_success = True
        final, self._held = self._held, []
        return final

    def end_with_level(self) -> list[Record]:
        """Return the failures that the level's end makes final, or raise a SearchError if they look like a fault."""
        if self._held and (not self.any_success or self._first_failures() >= _FAILURES_TO_HALT_AT_THE_END):
            raise self._halt()
        final, self._held = self._held, []
        return final
