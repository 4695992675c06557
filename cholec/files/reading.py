"""Reading users' text and YAML."""

from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from cholec.errors import InputError

MAX_YAML_BYTES = 200_000
MAX_EXPANDED_YAML = 500_000  # values plus their characters, with every alias written out


def read_bytes(path: Path, limit: int) -> bytes:
    """Return the content of the file at `path`. One of more than `limit` bytes is refused unread."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes.")
    return path.read_bytes()


def read_text(path: Path, limit: int) -> str:
    """Return the text at `path`, in UTF-8, UTF-16 or Windows-1252. A file of more than `limit` bytes is refused."""
    content = read_bytes(path, limit)
    if not content:  # for which the library would print a warning
        return ""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _expanded_size(node: Node, known: dict[int, int]) -> int:
    """Measure `node` as if its aliases were written out. Each node is visited once, and noted in `known`."""
    if isinstance(node, ScalarNode):
        return 1 + len(node.value)
    if id(node) not in known:
        known[id(node)] = MAX_EXPANDED_YAML  # what a node counts for if it turns out to hold itself
        children = node.value
        if isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
        known[id(node)] = 1 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]


def parse_yaml(text: str, where: object) -> Any:
    """Parse `text` as YAML 1.2, in which `1e-4` is a number and `no` is a word. Errors start with `where`.

    A few lines of aliases or merges can stand for billions of values, so the size is checked before any is built.
    """
    try:
        root = YAML(typ="safe").compose(text)
        if root is None or _expanded_size(root, {}) <= MAX_EXPANDED_YAML:
            return YAML(typ="safe").load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {getattr(error, 'problem', error)}") from None
    raise InputError(
        f"{where}: too large. With its aliases written out, it is past the limit of {MAX_EXPANDED_YAML:,} characters."
    )


def read_yaml(path: Path) -> Any:
    """Return the values in the YAML file at `path`."""
    return parse_yaml(read_text(path, MAX_YAML_BYTES), path)
