"""MLflow's model registry: names, versions and aliases."""

import json
import re

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from cholec.errors import InputError, suggestion
from search.tracking.client import client_for
from search.workspace.folder import Workspace, checked_name

_MAX_MODELS = 1000
_MAX_HISTORY = 100


def checked_alias(alias: str) -> str:
    """Return `alias`, or raise `InputError` if MLflow reserves it or it could be taken for a version's number."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,60}", alias) or re.fullmatch(r"latest|v?\d+", alias, re.IGNORECASE):
        raise InputError(f"'{alias}' cannot be an alias: use letters, digits, '-' and '_', but not 'latest' or 'v1'.")
    return alias


class Registry:
    """The registry that a workspace uses: its own, or that of the server in `MLFLOW_TRACKING_URI`.

    Args:
        workspace: The workspace.
        reading: Whether the caller only reads, so that the workspace may be read-only or full.
    """

    def __init__(self, workspace: Workspace, reading: bool = False) -> None:
        self.workspace = workspace
        self.client = client_for(workspace, reading)
        self.uri = str(self.client.tracking_uri)  # it may hold a password

    def names(self) -> list[str]:
        """Return the names of the registered models."""
        return [model.name for model in self.client.search_registered_models(max_results=_MAX_MODELS)]

    def find(self, name: str) -> RegisteredModel | None:
        """Return the model `name`, or None if there is none."""
        try:
            return self.client.get_registered_model(checked_name(name, "model"))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None

    def model(self, name: str) -> RegisteredModel:
        """Return the model `name`, or raise `InputError` if there is none."""
        model = self.find(name)
        if model is None:
            raise InputError(f"No model is named '{name}'. {suggestion(name, self.names())}")
        return model

    def aliases(self, name: str) -> dict[str, int]:
        """Return the number of the version that each alias of the model `name` points at."""
        return {alias: int(number) for alias, number in self.model(name).aliases.items()}

    def versions(self, name: str) -> dict[int, ModelVersion]:
        """Return the versions of the model `name` by their numbers, oldest first."""
        found = self.client.search_model_versions(f"name = '{self.model(name).name}'")
        by_number = {int(version.version): version for version in found}
        return dict(sorted(by_number.items()))

    def resolve(self, name: str, which: str | int) -> ModelVersion:
        """Return the version of the model `name` that `which` names, as an alias or a number."""
        aliases, versions = self.aliases(name), self.versions(name)
        number = str(aliases.get(str(which), which))
        if not number.isdecimal() or int(number) not in versions:
            valid = [*aliases, *map(str, versions)]
            raise InputError(f"'{name}' has no alias or version '{which}'. {suggestion(which, valid)}")
        return versions[int(number)]

    def history(self, name: str, alias: str) -> list[int]:
        """Return the versions of the model `name` that `alias` pointed at before, oldest first."""
        return json.loads(self.model(name).tags.get(f"before.{alias}", "[]"))

    def point(self, name: str, alias: str, version: int, history: list[int] | None = None) -> int | None:
        """Move an alias, and return the version that it pointed at before, if any.

        Args:
            name: The model.
            alias: The alias to move.
            version: The number of the version that it is to point at.
            history: The alias's earlier versions from now on. By default the previous one is added to them.
        """
        previous = self.aliases(name).get(alias)
        if previous == version:
            return previous
        if history is None:
            history = self.history(name, alias)
            if previous is not None:
                history.append(previous)
        self.client.set_registered_model_tag(name, f"before.{alias}", json.dumps(history[-_MAX_HISTORY:]))
        self.client.set_registered_model_alias(name, alias, str(version))
        return previous
