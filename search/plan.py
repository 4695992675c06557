"""What a search is: fixed when it starts, and stored beside its results."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cholec.data.dataset import Dataset, Manifest
from cholec.data.splits import Split
from cholec.files.writing import write_text
from cholec.settings import Settings
from search.trial.records import Source
from search.trial.stages import Stages
from search.workspace.cache import Cache, guarded
from search.workspace.folder import Location, Workspace


class Plan(Settings):
    format: Literal[1] = 1
    name: str
    id: str  # tells it from a namesake on a shared server
    created: float
    space: dict[str, Any]
    seed: int
    data: Manifest
    split: Split
    folds: int
    shared_storage: bool  # its trials are in CHOLEC_STORAGE_URL
    weights: dict[str, str | None]  # the starting weights' files, by model and `weights` setting
    warm_start: tuple[dict[str, Any], ...] = ()  # parameters to try first
    inherited: tuple[str, ...] = ()  # marks of the videos that a warm start, backbone or imported features saw
    backbone_trained_on: tuple[str, ...] = ()  # marks, for backbones that come from elsewhere
    borrowed: tuple[Source, ...] = ()  # another search's backbones
    backbones: tuple[Source, ...] = ()  # fixed when the first level ends

    @property
    def more_folds(self) -> list[Split]:
        return self.split.folds(self.folds)[1:]

    @property
    def fingerprint(self) -> str:
        """Of the videos that the search reads."""
        return self.data.fingerprint(self.split.seen)

    def marks(self, videos: tuple[str, ...]) -> set[str]:
        return {mark for video in videos for mark in self.data.marks(video)}


@dataclass(frozen=True)
class Search:
    workspace: Workspace
    plan: Plan

    @classmethod
    def open(cls, workspace: Workspace, name: str) -> "Search":
        workspace.require("search", name, workspace.searches())
        file = workspace.search_folder(name) / "search.json"
        return cls(workspace, Plan.parse_stored(json.loads(file.read_bytes()), file))

    @classmethod
    @contextmanager
    def reading(cls, workspace: Location, name: str) -> Iterator["Search"]:
        """The search, with the cache safe from pruning meanwhile."""
        search = cls.open(Workspace.open(workspace), name)
        with guarded(search.workspace.cache):
            yield search

    @property
    def folder(self) -> Path:
        return self.workspace.search_folder(self.plan.name)

    def save(self) -> None:
        write_text(self.folder / "search.json", self.plan.model_dump_json(indent=1))

    def stages(self) -> Stages:
        home = self.workspace
        return Stages(
            Cache(home.cache), home.weights, Dataset(home.data, self.plan.data), self.plan.split, self.plan.seed
        )
