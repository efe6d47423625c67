"""The events' fields in the few types that Avro, Protobuf and Arrow share, taken from the pydantic models."""

from functools import cache
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from driftband.schemas.events import Interval, Label, Outcome, Prediction
from driftband.schemas.notices import Alert, Reject

OUTPUTS: dict[str, type[BaseModel]] = {"intervals": Interval, "outcomes": Outcome, "alerts": Alert, "rejects": Reject}
_MODELS: list[type[BaseModel]] = [Prediction, Label, *OUTPUTS.values()]
EVENTS = {model.__name__.lower(): model for model in _MODELS}

Kind = Literal["text", "long", "time", "double", "boolean", "texts", "doubles by name"]
_BY_JSON_TYPE: dict[str, Kind] = {
    "string": "text",
    "integer": "long",
    "number": "double",
    "boolean": "boolean",
    "array": "texts",
    "object": "doubles by name",
}
# A horizon of any type is written as text, and the carried fields as one JSON text.
_BY_NAME: dict[str, Kind] = {"horizon": "text", "carried": "text"}
_BY_NAME |= dict.fromkeys(("ts", "target_ts", "since"), "time")
_AVRO: dict[Kind, Any] = {
    "text": "string",
    "long": "long",
    "time": {"type": "long", "logicalType": "timestamp-millis"},
    "double": "double",
    "boolean": "boolean",
    "texts": {"type": "array", "items": "string"},
    "doubles by name": {"type": "map", "values": "double"},
}


class Slot(NamedTuple):
    name: str
    kind: Kind
    nullable: bool
    description: str | None = None


@cache
def layout(model: type[BaseModel]) -> list[Slot]:
    """Protobuf numbers fields in this order, so a new field goes at the end of its model."""
    schema, slots = model.model_json_schema(), []
    for name, field in schema["properties"].items():
        types = [option["type"] for option in field.get("anyOf", [field])]
        kind = _BY_NAME.get(name) or _BY_JSON_TYPE[types[0] if isinstance(types[0], str) else types[0][0]]
        slots.append(Slot(name, kind, "null" in types or name == "label", field.get("description")))
        if name == "label":
            slots.append(Slot("label_classes", "texts", True, "The label, when it is a class or classes."))
    return slots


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
