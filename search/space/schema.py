"""A JSON schema of spaces, made from the settings classes, with which editors can check and complete one."""

import json
from collections.abc import Iterable
from typing import Any

from cholec.backbones.settings import Backbone
from cholec.cascade.sweep import Sweep
from cholec.settings import Settings
from cholec.temporal.base import Training
from cholec.temporal.network import Ensemble
from cholec.temporal.reading import Reading
from cholec.temporal.registry import ARCHITECTURES
from search.space.definition import BackboneBudget, Budget, Top

Schema = dict[str, Any]


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _fields(kinds: Iterable[type[Settings]], definitions: Schema) -> Schema:
    fields: Schema = {}
    for kind in kinds:
        schema = kind.model_json_schema()
        definitions |= schema.get("$defs", {})
        for name, field in schema["properties"].items():  # architectures may give one name different bounds
            fields[name] = {"anyOf": [fields[name], field]} if name in fields and fields[name] != field else field
    return fields


def _searchable(field: Schema, section: str) -> Schema:
    """The value itself, or a distribution of it. A named option may set any key of its section."""
    if "$ref" in field:
        return {"type": "object"}
    bounds = {"type": "array", "items": field, "minItems": 2, "maxItems": 2}
    named = {
        "type": "object",
        "propertyNames": field,
        "additionalProperties": {"anyOf": [{"type": "null"}, {"$ref": f"#/$defs/{section}"}]},
    }
    kinds: Schema = {"choice": {"anyOf": [{"type": "array", "items": field}, named]}}
    kinds |= dict.fromkeys(("uniform", "log", "int", "log_int"), bounds)
    return {"anyOf": [field, _object(kinds)]} | {key: field[key] for key in ("description", "default") if key in field}


def schema_text() -> str:
    definitions: Schema = {}
    names = {"anyOf": [{"enum": list(ARCHITECTURES)}, {"type": "string", "pattern": ":"}]}
    network = _fields([*ARCHITECTURES.values(), Reading, Training], definitions) | {"architecture": names}
    sweep = _fields([Sweep], definitions)
    sections = {
        "backbone": _fields([Backbone], definitions),
        "phase_model": network | _fields([Ensemble], definitions),
        "transition": network | {"context": {"enum": ["full", "clip"]}},
        "cascade": {name: field.get("items", field) for name, field in sweep.items()},
    }
    drawn = {
        name: {key: _searchable(field, name) for key, field in fields.items()} for name, fields in sections.items()
    }
    for name in ("buffer_size", "threshold"):
        steps = _object({key: {"type": "number"} for key in ("from", "to", "step")})
        drawn["cascade"][name]["anyOf"] += [sweep[name], _object({"sweep": {"anyOf": [sweep[name], steps]}})]
    for name in ("phase_model", "transition"):
        drawn[name]["architecture"]["anyOf"].append({"type": "object", "propertyNames": names})
    drawn["backbone"] |= _fields([BackboneBudget], definitions) | {"from": {"type": "string"}}
    drawn["phase_model"] |= _fields([Budget], definitions) | {"transition": {"$ref": "#/$defs/transition"}}
    top = _fields([Top], definitions) | {name: {"$ref": f"#/$defs/{name}"} for name in ("phase_model", "cascade")}
    top["backbone"] = {"anyOf": [{"type": "string"}, {"$ref": "#/$defs/backbone"}]}
    definitions |= {name: _object(fields) for name, fields in drawn.items()}
    return json.dumps(
        {"$schema": "https://json-schema.org/draft/2020-12/schema", **_object(top), "$defs": definitions}, indent=1
    )
