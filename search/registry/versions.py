"""Registered models: listing, comparing, moving aliases and loading."""

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from cholec.errors import InputError, suggestion
from cholec.metrics.intervals import paired_difference
from search.tracking.client import client_for, needs_mlflow, tracking_uri
from search.workspace.folder import Location, Workspace, checked_name

if TYPE_CHECKING:
    from cholec.recognizer import Recognizer

FORMAT = "1"
_COMPARABLE = {"input": "kind of input", "phases": "phases", "validation_fingerprint": "validation videos"}
_HISTORY = 100


def checked_alias(alias: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,60}", alias) or re.fullmatch(r"latest|v?\d+", alias, re.IGNORECASE):
        raise InputError(f"'{alias}' cannot be an alias: use letters, digits, '-' and '_', but not 'latest' or 'v1'.")
    return alias


def difference(tags: dict[str, str], others: dict[str, str]) -> str | None:
    """Why two versions' scores cannot be compared; None if they can."""
    return next((what for tag, what in _COMPARABLE.items() if tags.get(tag) != others.get(tag)), None)


class Registry:
    def __init__(self, workspace: Workspace) -> None:
        self.client, self.uri = client_for(workspace), tracking_uri(workspace)

    def names(self) -> list[str]:
        return [model.name for model in self.client.search_registered_models(max_results=1000)]

    def find(self, name: str) -> RegisteredModel | None:
        try:
            return self.client.get_registered_model(checked_name(name, "model"))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None

    def model(self, name: str) -> RegisteredModel:
        if (model := self.find(name)) is None:
            raise InputError(f"No model is named '{name}'. {suggestion(name, self.names())}")
        return model

    def versions(self, name: str) -> dict[int, ModelVersion]:
        found = self.client.search_model_versions(f"name = '{self.model(name).name}'")
        return dict(sorted((int(version.version), version) for version in found))

    def resolve(self, name: str, which: str | int) -> ModelVersion:
        """By alias or number."""
        aliases, versions = self.model(name).aliases, self.versions(name)
        number = str(aliases.get(str(which), which))
        if not number.isdecimal() or int(number) not in versions:
            raise InputError(
                f"'{name}' has no alias or version '{which}'. {suggestion(which, [*aliases, *map(str, versions)])}"
            )
        return versions[int(number)]

    def history(self, name: str, alias: str) -> list[int]:
        """The versions that the alias named before, oldest first."""
        return json.loads(self.model(name).tags.get(f"before.{alias}", "[]"))

    def point(self, name: str, alias: str, version: int, history: list[int] | None = None) -> int | None:
        """Move the alias, and return the version that it named. By default that version joins its history."""
        current = self.model(name).aliases.get(alias)
        previous = None if current is None else int(current)
        if previous != version:
            if history is None:
                history = self.history(name, alias) + ([previous] if previous else [])
            self.client.set_registered_model_tag(name, f"before.{alias}", json.dumps(history[-_HISTORY:]))
            self.client.set_registered_model_alias(name, alias, str(version))
        return previous

    def describe(self, version: ModelVersion, aliases: dict[str, str]) -> dict[str, Any]:
        tags = version.tags
        return {
            "version": int(version.version),
            "aliases": sorted(alias for alias, number in aliases.items() if int(number) == int(version.version)),
            "objective": float(tags["objective"]) if "objective" in tags else None,
            "generated": tags.get("generated") == "true",
            "run_id": version.run_id,
            **{tag: tags.get(tag) for tag in ("search", "trial", "chosen_by", "data", "input", "architecture")},
        }


@needs_mlflow()
def list_models(name: str | None = None, *, workspace: Location = None) -> dict[str, Any]:
    registry = Registry(Workspace.open(workspace))
    models = {each: registry.model(each).aliases for each in ([name] if name else registry.names())}
    return {
        "models": {
            each: [registry.describe(version, aliases) for version in registry.versions(each).values()]
            for each, aliases in models.items()
        }
    }


@needs_mlflow()
def compare_versions(name: str, one: str | int, other: str | int, *, workspace: Location = None) -> dict[str, Any]:
    """`one` minus `other` on their validation videos, with a paired interval. Each is an alias or a number."""
    registry = Registry(Workspace.open(workspace))
    versions = [registry.resolve(name, which) for which in (one, other)]
    if reason := difference(versions[0].tags, versions[1].tags):
        raise InputError(f"Those versions cannot be compared: they differ in their {reason}.")
    gain = paired_difference(*(json.loads(version.tags["per_video"]) for version in versions))
    described = [registry.describe(version, registry.model(name).aliases) for version in versions]
    return {"models": {name: described}, "difference": gain.model_dump()}


@needs_mlflow()
def roll_back(
    name: str, *, workspace: Location = None, alias: str = "champion", to: int | None = None
) -> dict[str, Any]:
    """Point the alias at the version that it named before, or at version `to`."""
    registry = Registry(Workspace.open(workspace))
    history, versions = None, registry.versions(name)
    if to is None:
        if not (earlier := [number for number in registry.history(name, checked_alias(alias)) if number in versions]):
            raise InputError(f"{name}@{alias} has no earlier version to go back to. Name one with --to.")
        *history, to = earlier
    previous = registry.point(name, checked_alias(alias), int(registry.resolve(name, to).version), history)
    return {"model": name, "alias": alias, "version": to, "previous": previous}


@needs_mlflow()
def load_model(model: str, *, workspace: Location = None, device: str | None = None) -> "Recognizer":
    """The recognizer of `NAME@ALIAS`, `NAME/VERSION` or, for the champion, `NAME`."""
    from cholec.recognizer import Recognizer

    name, which, *_ = [*re.split("[@/]", model.removeprefix("models:/"), maxsplit=1), "champion"]
    registry = Registry(Workspace.open(workspace))
    version = registry.resolve(name, which)
    if "format" not in version.tags:
        raise InputError(f"{model} was not registered by `cholec promote`.")
    with tempfile.TemporaryDirectory() as scratch:
        place = str(version.source).rpartition("/")[2]  # in its trial's run
        folder = Path(registry.client.download_artifacts(str(version.run_id), place, scratch))
        sys.path.append(code := str(folder / "code"))  # a user's own architecture, where its package is not installed
        try:
            return Recognizer.load(folder / "artifacts" / "recognizer", device)
        finally:
            sys.path.remove(code)
