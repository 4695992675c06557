"""Typed, frozen settings, whose errors name the key at fault."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from cholec.errors import InputError, suggestion

Document = dict[str, Any]  # JSON, at the edge of the API
Tree = dict[str, Any]  # nested settings as a user wrote them, before they are validated
Fraction = Annotated[float, Field(ge=0, le=1)]
DropRate = Annotated[float, Field(ge=0, le=0.95)]


def refuse_unknown(keys: Iterable[object], valid: Iterable[str], where: str = "") -> None:
    names = list(valid)
    for key in keys:
        if key not in names:
            raise InputError(f"{where}{': ' if where else ''}unknown key '{key}'. {suggestion(key, names)}")


class Frozen(BaseModel):
    """A typed result that never changes. Its fields are the keys of its JSON form."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def document(self) -> Document:
        """Return the plain dictionary that the Python API gives and `--json` prints."""
        return self.model_dump(mode="json")


class Settings(Frozen):
    """What a user writes or a release stores. Unknown keys and numbers that are not finite are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            refuse_unknown(data, cls.model_fields)
        return data

    @classmethod
    def parse(cls, data: object, where: str) -> Self:
        """Validate what a user wrote under the key `where`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join([where, *(str(part) for part in problem["loc"] if "[" not in str(part))])
            if problem["type"] == "value_error":
                message = str(problem["ctx"]["error"])
            elif problem["type"] == "literal_error" and "'" in problem["ctx"]["expected"]:
                valid = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
                message = f"unknown value '{problem['input']}'. {suggestion(problem['input'], valid)}"
            else:
                message = f"{problem['msg']} (got {problem['input']!r:.80})."
            raise InputError(f"{key}: {message}") from None

    @classmethod
    def parse_stored(cls, data: dict[str, Any], where: object) -> Self:
        """Validate a document that a release wrote, which carries the version of its format."""
        if data["format"] > cls.model_fields["format"].default:
            raise InputError(f"{where}: written by a newer release (format {data['format']}). Upgrade cholec-search.")
        return cls.model_validate(data)


def digest(*parts: object) -> str:
    """A stable name for JSON values and settings."""
    text = json.dumps(parts, sort_keys=True, default=lambda settings: settings.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def derive_seed(*parts: object) -> int:
    return int(digest(*parts)[:8], 16)
