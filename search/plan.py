"""What a search is: fixed when it starts, and stored beside its results."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field, field_validator

from cholec.data.dataset import Dataset, Manifest
from cholec.data.splits import Split
from cholec.files.writing import write_text
from cholec.settings import Document, Migration, Settings, Tree
from search.space.definition import Space
from search.space.migration import space_from_format_1
from search.trial.kinds import Params
from search.trial.sources import Source, migrated_source
from search.trial.stages import Stages
from search.workspace.cache import Cache, guarded
from search.workspace.folder import Location, Workspace
from search.workspace.stored import read_stored

PLAN_FILE = "search.json"


def folds_of_format_1(split: Document, folds: int) -> list[Document]:
    """Return the folds after the first, which format 1 did not store, from its `split` and its number of `folds`."""
    seen = [*split["train"], *split["val"]]
    validated = [split["train"][start :: folds - 1] for start in range(folds - 1)]
    return [split | {"train": [video for video in seen if video not in val], "val": val} for val in validated]


def _plan_from_format_1(stored: Document) -> Document:
    kept = {name: value for name, value in stored.items() if name != "folds"}
    return kept | {
        "space": space_from_format_1(stored["space"]),
        "more_folds": folds_of_format_1(stored["split"], stored["folds"]),
        "borrowed": [migrated_source(source) for source in stored["borrowed"]],
        "backbones": [migrated_source(source) for source in stored["backbones"]],
    }


class Plan(Settings):
    """The marks of a video, below, are those of `Manifest.marks`: they recognise it under any name."""

    migrations: ClassVar[Mapping[int, Migration]] = {1: _plan_from_format_1}

    format: Literal[2] = 2
    name: str
    id: str  # tells it from a namesake on a shared server
    created: float
    space: Tree
    seed: int
    data: Manifest
    split: Split
    more_folds: tuple[Split, ...]  # for cross-validation, after the split itself
    shared_storage: bool  # its trials are in CHOLEC_STORAGE_URL
    weights: dict[str, str | None]  # the starting weights' files, by model and `weights` setting
    plugins: dict[str, str] = Field(default_factory=dict)  # a hash of the code of each of the user's architectures
    notices: tuple[str, ...] = ()  # what planning found out, for the user to check
    warm_start: tuple[Params, ...] = ()  # to try first
    inherited: tuple[str, ...] = ()  # marks of the videos that a warm start, backbone or imported features saw
    backbone_trained_on: tuple[str, ...] = ()  # marks, for backbones that come from elsewhere
    borrowed: tuple[Source, ...] = ()  # another search's backbones
    backbones: tuple[Source, ...] = ()  # fixed when the first level ends

    @field_validator("data", mode="before")
    @classmethod
    def _of_any_format(cls, manifest: Manifest | Document) -> Manifest:
        return Manifest.parse_stored(manifest, "The search's dataset") if isinstance(manifest, dict) else manifest

    @property
    def folds(self) -> int:
        return 1 + len(self.more_folds)

    @property
    def validation_videos(self) -> tuple[str, ...]:
        """The videos that the objective is taken on, over all folds."""
        validated = {video for split in (self.split, *self.more_folds) for video in split.val}
        return tuple(video for video in self.split.seen if video in validated)

    @property
    def fingerprint(self) -> str:
        """A hash of the videos that the search reads."""
        return self.data.fingerprint(self.split.seen)

    def marks(self, videos: tuple[str, ...]) -> set[str]:
        """Return the marks of all these `videos`."""
        return {mark for video in videos for mark in self.data.marks(video)}


class Search:
    """A search's plan, with the workspace that it lives in."""

    def __init__(self, workspace: Workspace, plan: Plan, space: Space | None = None) -> None:
        """`space` spares parsing the one of `plan` again, where the caller has it."""
        self.workspace = workspace
        self.plan = plan
        self._space = space

    @classmethod
    def open(cls, workspace: Workspace, name: str) -> "Search":
        """Read the search `name` from `workspace`."""
        workspace.require("search", name, workspace.searches())
        return cls(workspace, read_stored(Plan, workspace.search_folder(name) / PLAN_FILE))

    @classmethod
    @contextmanager
    def reading(cls, workspace: Location, name: str) -> Iterator["Search"]:
        """Open the search `name` in `workspace`, and keep the cache safe from pruning until the block ends."""
        search = cls.open(Workspace.open(workspace), name)
        search.workspace.require_writable()
        with guarded(search.workspace.cache):
            yield search

    @property
    def space(self) -> Space:
        """The space, parsed at first use. That imports any architecture of the user's that it names."""
        if self._space is None:
            self._space = Space.parse(self.plan.space)
        return self._space

    @property
    def folder(self) -> Path:
        return self.workspace.search_folder(self.plan.name)

    @property
    def is_saved(self) -> bool:
        return (self.folder / PLAN_FILE).exists()

    def save(self) -> None:
        """Store the plan."""
        write_text(self.folder / PLAN_FILE, self.plan.model_dump_json(indent=1))

    def fix_backbones(self, sources: tuple[Source, ...]) -> None:
        """End the first level by storing the `sources` that all phase-model trials will choose from."""
        self.plan = self.plan.model_copy(update={"backbones": sources})
        self.save()

    def stages(self) -> Stages:
        """Return what this search's trials run on."""
        home, plan = self.workspace, self.plan
        dataset = Dataset(home.data, plan.data)
        return Stages(Cache(home.cache), home.weights, dataset, plan.split, plan.seed, plan.plugins)
