"""What the driver and its workers say to each other."""

from pathlib import Path

from cholec.learning import Epoch
from cholec.settings import Document, Settings
from search.plan import Search
from search.space.definition import Pruning
from search.trial.kinds import Level
from search.trial.records import Outcome
from search.trial.sources import MadeFeatures
from search.workspace.folder import Workspace


class SearchAddress(Settings):
    """Where a worker finds a search."""

    workspace: str
    name: str
    id: str  # so that a worker which remembers a search does not take a later namesake for it

    @classmethod
    def of(cls, search: Search) -> "SearchAddress":
        """Return the address of `search`."""
        return cls(workspace=str(search.workspace.root), name=search.plan.name, id=search.plan.id)

    def open(self) -> Search:
        """Read the search."""
        return Search.open(Workspace(Path(self.workspace)), self.name)


class Job(Settings):
    """A trial for a worker to run."""

    search: SearchAddress
    level: Level
    number: int
    recipe: Document  # validating it imports the user's architecture, and that may be what fails the trial
    pruning: Pruning | None


class Report(Settings):
    """A running trial's news. One with an `outcome` or a `halt` is its last."""

    device: str = ""
    epochs: tuple[Epoch, ...] = ()  # since the last report
    fold_score: float | None = None
    backbone: MadeFeatures | None = None  # trained, and in need of features
    outcome: Outcome | None = None
    halt: str | None = None  # why no trial can run, so that the search must stop
