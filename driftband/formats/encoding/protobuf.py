"""Protobuf out. Every field is optional, and one that is absent is null."""

import numpy as np
from google.protobuf import message_factory
from pydantic import BaseModel

from driftband.formats.encoding.flat import flat_fields
from driftband.formats.encoding.rows import Batch
from driftband.formats.layout import protobuf_schema
from driftband.formats.protoc import describe

_FIRST_MESSAGE = b"\0"  # the wire format's short form of the message indexes [0]


class ProtobufWriter:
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
