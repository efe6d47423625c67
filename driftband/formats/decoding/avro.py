"""Avro messages to plain objects."""

import io
import json
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any
from uuid import UUID

import fastavro

from driftband.formats.decoding.conversion import scaled_decimal
from driftband.formats.decoding.parser import PREFIX_BYTES, UnreadableError
from driftband.schemas.times import LocalNanoseconds, Nanoseconds

_EPOCH = date(1970, 1, 1)
DEBEZIUM_DATE = "io.debezium.time.Date"  # which has no logical type


def _date(days: int, *_: Any) -> date | str:
    try:
        return _EPOCH + timedelta(days)
    except OverflowError:
        return "out of range"


def _time(kind: type, unit: int) -> Callable[..., Any]:
    return lambda count, *_: kind(count * unit)


def _decimal(digits: bytes, schema: dict[str, Any], *_: Any) -> Any:
    return scaled_decimal(digits, schema.get("scale", 0))


# fastavro's own readers are slow, stop at microseconds, and fail a whole record for a field that nobody wants.
_READERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("int", "date"): _date,
    ("fixed", "uuid"): lambda raw, *_: raw.hex() if len(raw) != 16 else str(UUID(bytes=raw)),
    ("bytes", "decimal"): _decimal,
    ("fixed", "decimal"): _decimal,
}
for _name, _unit in (("millis", 10**6), ("micros", 10**3), ("nanos", 1)):
    _READERS["long", f"timestamp-{_name}"] = _time(Nanoseconds, _unit)
    _READERS["long", f"local-timestamp-{_name}"] = _time(LocalNanoseconds, _unit)
for (_base, _name), _read in _READERS.items():
    fastavro.read.LOGICAL_READERS[f"{_base}-driftband-{_name}"] = _read


def _with_own_readers(part: dict[str, Any]) -> dict[str, Any]:
    """Marks a logical type for our reader. One that has none is read as the type beneath it."""
    logical = "date" if part.get("connect.name") == DEBEZIUM_DATE else part.get("logicalType")
    return part | {"logicalType": f"driftband-{logical}"} if logical else part


def _takes_bytes(schema: Any, named: dict[str, Any], inside: tuple[str, ...] = ()) -> bool:
    """Raises for a schema under which a small message could exhaust the stack or the memory."""
    if isinstance(schema, str):
        return _takes_bytes(named[schema], named, inside) if schema in named else schema != "null"
    if isinstance(schema, list):
        for branch in schema:
            _takes_bytes(branch, named, inside)
    elif schema["type"] in ("record", "error"):
        if schema["name"] in inside:
            raise ValueError("it is recursive")
        return sum(_takes_bytes(f["type"], named, (*inside, schema["name"])) for f in schema["fields"]) > 0
    elif schema["type"] == "array" and not _takes_bytes(schema["items"], named, inside):
        raise ValueError("it has an array of empty items")
    elif schema["type"] == "map":
        _takes_bytes(schema["values"], named, inside)
    else:
        return schema["type"] != "null" and schema.get("size") != 0
    return True


def avro_loader(texts: dict[str, str]) -> Callable[[bytes], Any]:
    """`texts` has the writer's schema last, after those that it refers to."""
    named: dict[str, Any] = {}
    for text in texts.values():
        # fastavro remembers the types that a schema refers to only if it is a record, so each is put inside one.
        field = {"name": "whole", "type": json.loads(text, object_hook=_with_own_readers)}
        name = f"driftband_{len(named)}"
        schema = fastavro.parse_schema({"type": "record", "name": name, "fields": [field]}, named)
    _takes_bytes(schema, named)

    def load(message: bytes) -> Any:
        body = io.BytesIO(message[PREFIX_BYTES:])
        try:
            record: Any = fastavro.schemaless_reader(body, schema, None)
        except Exception:  # fastavro raises whatever the bytes run into
            raise UnreadableError("Invalid Avro: the message does not fit its schema") from None
        if body.read(1):
            raise UnreadableError("Invalid Avro: the message is longer than its schema allows")
        return record["whole"]

    return load
