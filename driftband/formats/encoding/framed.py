"""Messages that begin with a Schema Registry prefix: Avro, Protobuf and JSON. Each writer lists its schemas."""

import io
import json
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

import fastavro
import numpy as np
from google.protobuf import message_factory
from pydantic import BaseModel

from driftband.formats.encoding.rows import Batch, flat_fields, json_events
from driftband.formats.layout import Slot, avro_schema, avro_type, json_schemas, layout, protobuf_schema
from driftband.formats.protoc import describe
from driftband.schemas.limits import MAX_NAME

_NULL, _PRESENT = b"\0", b"\2"  # a union's branch, as a long
_SHIFTS = 7 * np.arange(10, dtype=np.uint64)  # a long takes at most ten bytes
_FIRST_MESSAGE = b"\0"  # the wire format's short form of the message indexes [0]


def _longs(numbers: np.ndarray) -> list[bytes]:
    """Zigzag varints: seven bits a byte, lowest first, with the top bit set on all but the last."""
    rests = ((numbers << 1) ^ (numbers >> 63)).view(np.uint64)[:, None] >> _SHIFTS
    groups = (rests & 127).astype(np.uint8) | (rests > 127).view(np.uint8) << 7
    # numpy drops a string's trailing zero bytes, which leaves nothing of the number 0.
    return [text or b"\0" for text in groups.view("S10").ravel().tolist()]


_SIZES = _longs(np.arange(4 * MAX_NAME + 1))  # of any name, at up to four bytes a character


def _doubles(numbers: np.ndarray, nullable: bool) -> list[bytes]:
    if not nullable:
        return numbers.astype("<f8").view("V8").tolist()
    tagged = np.empty(len(numbers), [("branch", "S1"), ("number", "<f8")])
    tagged["branch"], tagged["number"] = _PRESENT, numbers
    written = tagged.view("V9").tolist()
    for row in np.flatnonzero(~np.isfinite(numbers)).tolist():
        written[row] = _NULL
    return written


def _by_library(slot: Slot) -> Callable[[Any], bytes]:
    schema = fastavro.parse_schema(avro_type(slot))

    def write(value: Any) -> bytes:
        fastavro.schemaless_writer(buffer := io.BytesIO(), schema, value)
        return buffer.getvalue()

    return write


class AvroWriter:
    """A record is its fields end to end, so it is written a column at a time and then zipped."""

    kind = "AVRO"

    def __init__(self, model: type[BaseModel]) -> None:
        self.schemas = [json.dumps(avro_schema(model))]
        self._slots = [(slot, _by_library(slot)) for slot in layout(model)]

    def write(self, prefix: bytes, batch: Batch) -> list[bytes]:
        columns = flat_fields(batch)
        parts = [_column(slot, write, columns.get(slot.name)) for slot, write in self._slots]
        return list(map(b"".join, zip(repeat(prefix), *parts, strict=False)))


def _column(slot: Slot, write: Callable[[Any], bytes], column: np.ndarray | None) -> Iterable[bytes]:
    if column is None:
        return repeat(_NULL)
    if column.dtype == np.float64:
        return _doubles(column, slot.nullable)
    if column.dtype == np.int64 and not slot.nullable:
        return _longs(column)
    values = column.tolist()
    if slot.kind == "text" and not slot.nullable:
        texts = list(map(str.encode, values))
        if max(map(len, texts)) < len(_SIZES):
            return [_SIZES[len(text)] + text for text in texts]
    if slot.kind in ("text", "json", "boolean"):
        return map({value: write(value) for value in set(values)}.__getitem__, values)
    return map(write, values)


class ProtobufWriter:
    """Every field is optional, and one that is absent is null."""

    kind = "PROTOBUF"

    def __init__(self, model: type[BaseModel]) -> None:
        self.schemas = [protobuf_schema(model)]
        _, file = describe({"driftband.proto": self.schemas[0]})
        self.message = message_factory.GetMessageClass(file.message_types_by_name[model.__name__])

    def write(self, prefix: bytes, batch: Batch) -> list[bytes]:
        columns = flat_fields(batch)
        values = [
            (np.where(np.isfinite(c), c, np.array(None)) if c.dtype == float else c).tolist() for c in columns.values()
        ]
        messages = (self.message(**dict(zip(columns, row, strict=True))) for row in zip(*values, strict=True))
        return [prefix + _FIRST_MESSAGE + one.SerializeToString(deterministic=True) for one in messages]


class JsonSchemaWriter:
    kind = "JSON"

    def __init__(self, model: type[BaseModel]) -> None:
        self.schemas = list(map(json.dumps, json_schemas(model)))

    def write(self, prefix: bytes, batch: Batch) -> list[bytes]:
        return [prefix + message for message in json_events(batch)]


WRITERS = {"avro": AvroWriter, "protobuf": ProtobufWriter, "json-schema": JsonSchemaWriter}
