"""What the commands that write files share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

ForceOption = Annotated[bool, Option("--force", help="Replace files that are there already.")]
_STANDARD_OUTPUT = 1


def takes_stdout(paths: Iterable[Path]) -> bool:
    """Say whether one of `paths` is the standard output, in which case the command's own lines must go elsewhere."""
    from cholec.files.outputs import descriptor_of

    return _STANDARD_OUTPUT in map(descriptor_of, paths)
