"""The events' schemas in Avro, Protobuf, Arrow and JSON Schema, taken from the pydantic models.

A field may be added anywhere in a model. Its schemas stay compatible with those that earlier versions registered.
"""

import zlib
from functools import cache
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from driftband.schemas.events import Interval, Label, Outcome, Prediction
from driftband.schemas.notices import Alert, Reject

OUTPUTS: dict[str, type[BaseModel]] = {"intervals": Interval, "outcomes": Outcome, "alerts": Alert, "rejects": Reject}
_MODELS: list[type[BaseModel]] = [Prediction, Label, *OUTPUTS.values()]
EVENTS = {model.__name__.lower(): model for model in _MODELS}

# The fields of 0.1.0, in the order of their Protobuf numbers. Never edit these.
_SHARED = "stream id ts value level lower upper status classes model horizon carried"
_FIRST_FIELDS = {
    Interval: f"{_SHARED} center",
    Outcome: f"{_SHARED} label label_classes covered",
    Alert: "alert_id stream kind state ts severity message since cause figures model horizon",
    Reject: "reason stream topic partition offset file line record count ids",
}
_LATER_NUMBERS = range(100, 2_048)  # each takes two bytes on the wire

Kind = Literal[
    "text", "json", "long", "time", "double", "boolean", "texts", "doubles", "texts by name", "doubles by name"
]
_BY_JSON_TYPE: dict[str, Kind] = {
    "string": "text",
    "integer": "long",
    "number": "double",
    "boolean": "boolean",
    "array of string": "texts",
    "array of number": "doubles",
    "object of string": "texts by name",
    "object of number": "doubles by name",
}
_BY_NAME: dict[str, Kind] = {"horizon": "text"}  # whatever its type
_BY_NAME |= dict.fromkeys(("ts", "target_ts", "since"), "time")
_AVRO: dict[Kind, Any] = {
    "text": "string",
    "json": "string",
    "long": "long",
    "time": {"type": "long", "logicalType": "timestamp-millis"},
    "double": "double",
    "boolean": "boolean",
    "texts": {"type": "array", "items": "string"},
    "doubles": {"type": "array", "items": "double"},
    "texts by name": {"type": "map", "values": "string"},
    "doubles by name": {"type": "map", "values": "double"},
}
_PROTOBUF: dict[Kind, str] = {
    "text": "optional string",
    "json": "optional string",
    "long": "optional int64",
    "time": "optional int64",
    "double": "optional double",
    "boolean": "optional bool",
    "texts": "repeated string",
    "doubles": "repeated double",
    "texts by name": "map<string, string>",
    "doubles by name": "map<string, double>",
}


class Slot(NamedTuple):
    name: str
    kind: Kind
    nullable: bool
    description: str | None = None


def _first_fields(model: type[BaseModel]) -> list[str]:
    """Those of 0.1.0. No input's schema was ever registered, so there all count."""
    known = (names.split() for first, names in _FIRST_FIELDS.items() if issubclass(model, first))
    return next(known, list(model.model_fields))


def _kind(option: dict[str, Any]) -> Kind:
    """What has no plain type is written as JSON text."""
    name = option["type"][0] if isinstance(option.get("type"), list) else option.get("type")
    if isinstance(inner := option.get("items") or option.get("additionalProperties"), dict):
        name = f"{name} of {inner.get('type')}"
    return _BY_JSON_TYPE.get(str(name), "json")


@cache
def layout(model: type[BaseModel]) -> list[Slot]:
    """A later field comes last and is nullable, so that old records can be read with the new schema."""
    first, slots = _first_fields(model), []
    for name, field in model.model_json_schema()["properties"].items():
        options = field.get("anyOf", [field])
        nullable = {"type": "null"} in options or name == "label" or name not in first
        slots.append(Slot(name, _BY_NAME.get(name) or _kind(options[0]), nullable, field.get("description")))
        if name == "label":
            slots.append(Slot("label_classes", "texts", True, "The label, when it is a class or classes."))
    return sorted(slots, key=lambda slot: first.index(slot.name) if slot.name in first else len(first))


def avro_type(slot: Slot) -> Any:
    return ["null", _AVRO[slot.kind]] if slot.nullable else _AVRO[slot.kind]


def avro_schema(model: type[BaseModel]) -> dict[str, Any]:
    fields = [
        {"name": slot.name, "type": avro_type(slot)}
        | ({"default": None} if slot.nullable else {})
        | ({"doc": slot.description} if slot.description else {})
        for slot in layout(model)
    ]
    return {"type": "record", "name": model.__name__, "namespace": "driftband", "fields": fields}


def protobuf_schema(model: type[BaseModel]) -> str:
    """A later field's number comes from its name alone, so no other change can move it."""
    first, fields = _first_fields(model), ""
    for name, kind, *_ in layout(model):
        later = _LATER_NUMBERS[zlib.crc32(name.encode()) % len(_LATER_NUMBERS)]
        fields += f"  {_PROTOBUF[kind]} {name} = {first.index(name) + 1 if name in first else later};\n"
    return f'syntax = "proto3";\npackage driftband;\n\nmessage {model.__name__} {{\n{fields}}}\n'


def json_schemas(model: type[BaseModel]) -> list[dict[str, Any]]:
    """An output's schema, closed, since a registry lets fields be added only to a closed one.

    Then one for a subject that has the open schema of 0.1.0, which can be neither closed nor added to. It leaves
    the later fields undeclared, as an open schema may.
    """
    schema, first = model.model_json_schema(), _first_fields(model)
    schema["required"] = [name for name in schema["required"] if name in first]
    for part in schema.get("$defs", {}).values():
        part["additionalProperties"] = False
    declared = {name: field for name, field in schema["properties"].items() if name in first}
    as_released = {key: value for key, value in schema.items() if key != "$defs"} | {"properties": declared}
    return [schema | {"additionalProperties": False}, as_released]
