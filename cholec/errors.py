"""The one error that means "the input is at fault"."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, and is shown without a traceback."""


def suggestion(word: object, valid: Iterable[str]) -> str:
    """A sentence that offers the valid word nearest to `word`, or lists them."""
    names = list(valid)
    if nearest := get_close_matches(str(word), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    if not names:
        return "There are none yet."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
