"""A JSON schema of spaces, made from the settings classes, with which editors can check and complete one."""

import json

from cholec.backbones.settings import Backbone
from cholec.cascade.sweep import Sweep
from cholec.settings import Document, Settings
from cholec.temporal.base import Training
from cholec.temporal.network import Ensemble
from cholec.temporal.reading import Reading
from cholec.temporal.registry import ARCHITECTURES
from search.space.definition import BackboneBudget, Budget, TopLevel

_ARCHITECTURE_NAME = {"anyOf": [{"enum": list(ARCHITECTURES)}, {"type": "string", "pattern": ":"}]}


def _object(properties: Document) -> Document:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _section(name: str) -> Document:
    return {"$ref": f"#/$defs/{name}"}


def _fields(definitions: Document, *kinds: type[Settings]) -> Document:
    """Return the schemas of the fields of all these `kinds`, and add the types that they refer to to `definitions`."""
    fields: Document = {}
    for kind in kinds:
        schema = kind.model_json_schema()
        definitions |= schema.get("$defs", {})
        for name, field in schema["properties"].items():
            differs = name in fields and fields[name] != field  # architectures may give one name different bounds
            fields[name] = {"anyOf": [fields[name], field]} if differs else field
    return fields


def _searchable_field(field: Document, section: str) -> Document:
    """Allow the value itself, or a distribution of it. A named option may set any key of its section."""
    if "$ref" in field:
        return {"type": "object"}
    bounds = {"type": "array", "items": field, "minItems": 2, "maxItems": 2}
    option_body = {"anyOf": [{"type": "null"}, _section(section)]}
    named_options = {"type": "object", "propertyNames": field, "additionalProperties": option_body}
    kinds: Document = {"choice": {"anyOf": [{"type": "array", "items": field}, named_options]}}
    kinds |= dict.fromkeys(("uniform", "log", "int", "log_int"), bounds)
    hints = {key: field[key] for key in ("description", "default") if key in field}
    return {"anyOf": [field, _object(kinds)]} | hints


def _searchable(fields: Document, section: str) -> Document:
    return {name: _searchable_field(field, section) for name, field in fields.items()}


def _network(definitions: Document, section: str, more_fields: Document) -> Document:
    fields = _fields(definitions, *ARCHITECTURES.values(), Reading, Training)
    searchable = _searchable(fields | {"architecture": _ARCHITECTURE_NAME} | more_fields, section)
    searchable["architecture"]["anyOf"].append({"type": "object", "propertyNames": _ARCHITECTURE_NAME})
    return searchable


def _cascade(definitions: Document) -> Document:
    fields = _fields(definitions, Sweep)
    searchable = _searchable({name: field.get("items", field) for name, field in fields.items()}, "cascade")
    steps = _object({key: {"type": "number"} for key in ("from", "to", "step")})
    for name in ("buffer_size", "threshold"):
        searchable[name]["anyOf"] += [fields[name], _object({"sweep": {"anyOf": [fields[name], steps]}})]
    return searchable


def schema_text() -> str:
    """Return the schema as JSON."""
    definitions: Document = {}
    backbone = _searchable(_fields(definitions, Backbone), "backbone")
    backbone |= _fields(definitions, BackboneBudget) | {"from": {"type": "string"}}
    phase_model = _network(definitions, "phase_model", _fields(definitions, Ensemble))
    phase_model |= _fields(definitions, Budget) | {"transition": _section("transition")}
    transition = _network(definitions, "transition", {"context": {"enum": ["full", "clip"]}})
    cascade = _cascade(definitions)
    top = _fields(definitions, TopLevel) | {
        "backbone": {"anyOf": [{"type": "string"}, _section("backbone")]},
        "phase_model": _section("phase_model"),
        "cascade": _section("cascade"),
    }
    sections = {"backbone": backbone, "phase_model": phase_model, "transition": transition, "cascade": cascade}
    definitions |= {name: _object(fields) for name, fields in sections.items()}
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **_object(top), "$defs": definitions}
    return json.dumps(schema, indent=1)
