"""Reading users' text and YAML."""

from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit
from ruamel.yaml import YAML, YAMLError

from cholec.errors import InputError

MAX_YAML_BYTES = 200_000


def read_text(path: Path, limit: int) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes.")
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def parse_yaml(text: str, where: object) -> Any:
    """YAML 1.2, in which `1e-4` is a number and `no` is a word."""
    try:
        return YAML(typ="safe").load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {getattr(error, 'problem', error)}") from None


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, MAX_YAML_BYTES), path)
