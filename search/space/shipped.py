"""The spaces that ship with the package."""

from importlib import resources
from pathlib import Path

from cholec.errors import InputError, suggestion


def shipped_spaces() -> dict[str, Path]:
    return {file.stem: file for file in sorted(Path(str(resources.files("search.spaces"))).glob("*.yaml"))}


def space_file(name_or_path: str) -> Path:
    if (path := Path(name_or_path)).is_file():
        return path
    if name_or_path not in (shipped := shipped_spaces()):
        raise InputError(f"'{name_or_path}' is neither a file nor a shipped space. {suggestion(name_or_path, shipped)}")
    return shipped[name_or_path]
