"""Reading the JSON files that a workspace holds."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from cholec.errors import InputError
from cholec.settings import Document, Settings

Stored = TypeVar("Stored", bound=Settings)


def parse_stored(kind: type[Stored], content: str | bytes | Document, where: object, remedy: str) -> Stored:
    """Parse what some release stored.

    Args:
        kind: The class that describes today's format, and migrates earlier ones.
        content: JSON, or the document that it holds.
        where: What to call it in a message.
        remedy: What the user should do if it is damaged.
    """
    try:
        document = content if isinstance(content, dict) else json.loads(content)
        return kind.parse_stored(document, where)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        if isinstance(error, ValidationError):
            cause = error.errors()[0].get("ctx", {}).get("error")
            if isinstance(cause, InputError):  # such as a user's architecture that cannot be imported
                raise InputError(f"{where}: {cause}") from None
        raise InputError(f"{where} is damaged. {remedy}") from None


def read_stored(kind: type[Stored], file: Path, remedy: str = "Restore it from a backup.") -> Stored:
    """Read `file` as a `kind`. If it is damaged, the message ends with `remedy`."""
    return parse_stored(kind, file.read_bytes(), file, remedy)
