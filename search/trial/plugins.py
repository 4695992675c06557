"""Noticing edits to a user's own architecture, whose code is as much a part of a result as its settings are."""

import ast
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import resolve_name
from pathlib import Path

from cholec.errors import InputError
from cholec.settings import digest
from cholec.temporal.network import Network, PhaseModels


def _imported_names(code: ast.Module, package: str) -> Iterator[str]:
    """Yield every name that might be a module that `code`, in `package`, imports."""
    for node in ast.walk(code):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _source_file(name: str, top_level: str) -> Path | None:
    first, *parts = name.split(".")
    if first != top_level:
        return None
    top = sys.modules[top_level]
    if not hasattr(top, "__path__"):
        return None if parts else Path(str(top.__file__))
    for folder in top.__path__:
        path = Path(folder, *parts)
        for file in (path / "__init__.py", path.with_suffix(".py")):
            if file.is_file():
                return file
    return None


def _fingerprint(module: str) -> str:
    """Hash `module` and what it imports from its own package. Comments and layout do not count."""
    top_level = module.partition(".")[0]
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        file = _source_file(name, top_level)
        if name in sources or file is None or file.suffix != ".py":
            continue
        try:
            code = ast.parse(file.read_bytes())
        except (OSError, SyntaxError) as error:
            raise InputError(f"{file}: cannot be read as Python ({error}).") from None
        sources[name] = ast.unparse(code)
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        pending += _imported_names(code, package)
    return digest(sources)


def _networks(models: PhaseModels) -> Iterator[Network]:
    for network in (*models.members, models.transition):
        yield network
        if base := network.frozen_base():
            yield base


def fingerprints(all_models: Iterable[PhaseModels]) -> dict[str, str]:
    """Return a hash of the code of each of the user's own architectures in `all_models`, by its name."""
    modules = {}
    for models in all_models:
        for network in _networks(models):
            if ":" in network.name:
                modules[network.name] = type(network.architecture).__module__
    return {name: _fingerprint(module) for name, module in modules.items()}


def require_unchanged(planned: Mapping[str, str], all_models: Iterable[PhaseModels]) -> None:
    """Refuse `all_models` if their code no longer has the fingerprints that were `planned` when the search began."""
    for name, fingerprint in fingerprints(all_models).items():
        if planned.get(name, fingerprint) != fingerprint:
            raise InputError(
                f"The code of '{name}' has been edited since this search began, so it is not the model that was "
                "scored. Restore the code, or search again under a new --name."
            )
