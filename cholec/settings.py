"""Typed, frozen settings, whose errors name the key at fault."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from cholec.errors import InputError, suggestion

Document = dict[str, Any]  # JSON, at the edge of the API
Tree = dict[str, Any]  # nested settings as a user wrote them, before they are validated
Migration = Callable[[Document], Document]
Fraction = Annotated[float, Field(ge=0, le=1)]
DropRate = Annotated[float, Field(ge=0, le=0.95)]

_REMOVED_KEYS = {"loss_stride": "Delete that line: the loss is now taken on every sample."}


def refuse_unknown(keys: Iterable[object], valid: Iterable[str], where: str = "") -> None:
    """Raise an InputError for the first key that is not valid, offering the nearest that is.

    Args:
        keys: The keys that were written.
        valid: The keys that are allowed.
        where: The section that holds them, with which the message starts.
    """
    names = list(valid)
    prefix = f"{where}: " if where else ""
    for key in keys:
        if key in names:
            continue
        if key in _REMOVED_KEYS:
            raise InputError(f"{prefix}'{key}' is no longer a setting. {_REMOVED_KEYS[key]}")
        raise InputError(f"{prefix}unknown key '{key}'. {suggestion(key, names)}")


class Frozen(BaseModel):
    """A typed result that never changes. Its fields are the keys of its JSON form."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def document(self) -> Document:
        """Return the plain dictionary that the Python API gives and `--json` prints."""
        return self.model_dump(mode="json")


class Settings(Frozen):
    """What a user writes or a release stores. Unknown keys and numbers that are not finite are refused.

    A class that is stored has a field such as `format: Literal[2] = 2`. When its format is raised, `migrations` gains
    an entry, such as `{1: function}`, whose function turns a document of that format into one of the next.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    migrations: ClassVar[Mapping[int, Migration]] = {}

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            refuse_unknown(data, cls.model_fields)
        return data

    @classmethod
    def parse(cls, data: object, where: str) -> Self:
        """Validate `data`, which a user wrote under the key `where`. The first fault becomes an InputError."""
        try:
            parsed = cls.model_validate(data)
        except ValidationError as error:
            raise InputError(_first_fault(error, where)) from None
        _refuse_booleans_as_numbers(data, parsed, where)
        return parsed

    @classmethod
    def parse_stored(cls, data: Document, where: object) -> Self:
        """Validate `data`, which this release or an earlier one stored, after migrating it to today's format.

        `where` names the file or record in messages. Migrations need not set `format`, and nothing is written back.
        """
        stored_format = data["format"]
        current_format = cls.model_fields["format"].default
        if stored_format > current_format:
            raise InputError(f"{where}: written by a newer release (format {stored_format}). Upgrade cholec-search.")
        for old_format in range(stored_format, current_format):
            data = cls.migrations[old_format](data) | {"format": old_format + 1}
        return cls.model_validate(data)


def _first_fault(error: ValidationError, where: str) -> str:
    fault = error.errors()[0]
    path = [str(part) for part in fault["loc"] if "[" not in str(part)]  # pydantic adds the names of a union's types
    key = ".".join([where, *path])
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}"
    if fault["type"] == "literal_error" and "'" in fault["ctx"]["expected"]:
        valid = re.findall(r"'([^']*)'", fault["ctx"]["expected"])
        return f"{key}: unknown value '{fault['input']}'. {suggestion(fault['input'], valid)}"
    return f"{key}: {fault['msg']} (got {fault['input']!r:.80})."


def _refuse_booleans_as_numbers(written: object, parsed: object, where: str) -> None:
    """Pydantic reads `true` as 1, so that `frozen_stages: true` would freeze the stem alone."""
    if isinstance(written, dict) and isinstance(parsed, BaseModel):
        for key, value in written.items():
            _refuse_booleans_as_numbers(value, getattr(parsed, key, None), f"{where}.{key}")
    elif isinstance(parsed, list | tuple):
        items = written if isinstance(written, list | tuple) else [written]
        for item, parsed_item in zip(items, parsed, strict=False):
            _refuse_booleans_as_numbers(item, parsed_item, where)
    elif isinstance(written, bool) and type(parsed) in (int, float):
        raise InputError(f"{where}: expected a number (got {json.dumps(written)}).")


def digest(*parts: object) -> str:
    """Return a short name that depends only on `parts`, which are JSON values or settings."""
    text = json.dumps(parts, sort_keys=True, default=lambda settings: settings.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def derive_seed(*parts: object) -> int:
    """Return a 32-bit seed that depends only on `parts`, which are JSON values or settings."""
    return int(digest(*parts)[:8], 16)
