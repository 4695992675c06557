"""The spaces that ship with the package."""

from importlib import resources
from pathlib import Path

from cholec.errors import InputError, suggestion


def shipped_spaces() -> dict[str, Path]:
    """Return the file of each shipped space, by its name."""
    folder = Path(str(resources.files("search.spaces")))
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def space_file(name_or_path: str) -> Path:
    """Return the file at `name_or_path`, or else the shipped space of that name."""
    path = Path(name_or_path)
    if path.is_file():
        return path
    shipped = shipped_spaces()
    if name_or_path not in shipped:
        raise InputError(f"'{name_or_path}' is neither a file nor a shipped space. {suggestion(name_or_path, shipped)}")
    return shipped[name_or_path]
