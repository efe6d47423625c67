"""Avro messages to plain objects."""

import io
import json
from collections.abc import Callable
from typing import Any

import fastavro

from driftband.formats.decoding.mapping import scaled
from driftband.formats.decoding.parser import PREFIX_BYTES, UnreadableError
from driftband.schemas.times import Nanoseconds

# fastavro's own readers make datetimes and Decimals, which are slow, and stop at microseconds.
_LOGICAL: dict[str, Callable[..., Any]] = {
    "timestamp-millis": lambda millis, *_: Nanoseconds(millis * 10**6),
    "timestamp-micros": lambda micros, *_: Nanoseconds(micros * 10**3),
    "timestamp-nanos": lambda nanos, *_: Nanoseconds(nanos),
    "decimal": lambda digits, schema, *_: scaled(digits, schema.get("scale", 0)),
}
for _name, _read in _LOGICAL.items():
    for _base in ("bytes", "fixed") if _name == "decimal" else ("long",):
        fastavro.read.LOGICAL_READERS[f"{_base}-driftband-{_name}"] = _read


def _with_own_readers(part: dict[str, Any]) -> dict[str, Any]:
    logical = str(part.get("logicalType"))
    return part | {"logicalType": f"driftband-{logical}"} if logical in _LOGICAL else part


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
        schema = fastavro.parse_schema(json.loads(text, object_hook=_with_own_readers), named)
    _takes_bytes(schema, named)

    def load(message: bytes) -> Any:
        body = io.BytesIO(message[PREFIX_BYTES:])
        try:
            record = fastavro.schemaless_reader(body, schema, None)
        except Exception:  # fastavro raises whatever the bytes run into
            raise UnreadableError("Invalid Avro: the message does not fit its schema") from None
        if body.read(1):
            raise UnreadableError("Invalid Avro: the message is longer than its schema allows")
        return record

    return load
