"""Protobuf out. Every field is optional, and one that is absent is null."""

import base64
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from pydantic import BaseModel

from driftband.formats.encoding.flat import flat_fields
from driftband.formats.encoding.rows import Batch
from driftband.formats.layout import layout

_FIRST_MESSAGE = b"\0"  # the wire format's short form of the message indexes [0]
_TYPES = {"text": "STRING", "texts": "STRING", "long": "INT64", "time": "INT64", "boolean": "BOOL"}


def _describe(model: type[BaseModel]) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="driftband.proto", package="driftband", syntax="proto3")
    message = file.message_type.add(name=model.__name__)
    for number, slot in enumerate(layout(model), 1):
        kind = "TYPE_" + _TYPES.get(slot.kind, "DOUBLE")
        field = message.field.add(name=slot.name, number=number, type=kind, label="LABEL_REPEATED")
        if slot.kind == "doubles by name":
            entry = message.nested_type.add(name=f"{slot.name.title()}Entry", options={"map_entry": True})
            entry.field.add(name="key", number=1, type="TYPE_STRING", label="LABEL_OPTIONAL")
            entry.field.add(name="value", number=2, type=kind, label="LABEL_OPTIONAL")
            field.type, field.type_name = field.TYPE_MESSAGE, f".driftband.{message.name}.{entry.name}"
        elif slot.kind != "texts":
            field.label, field.proto3_optional = field.LABEL_OPTIONAL, True
            field.oneof_index = len(message.oneof_decl)
            message.oneof_decl.add(name=f"_{slot.name}")
    return file


class ProtobufWriter:
    kind = "PROTOBUF"

    def __init__(self, model: type[BaseModel]) -> None:
        described = _describe(model).SerializeToString()
        self.schema = base64.b64encode(described).decode()
        file = descriptor_pool.DescriptorPool().AddSerializedFile(described)
        self.message = message_factory.GetMessageClass(file.message_types_by_name[model.__name__])

    def write(self, prefix: bytes, batch: Batch) -> list[bytes]:
        columns = flat_fields(batch)
        values = [
            (np.where(np.isfinite(c), c, np.array(None)) if c.dtype == float else c).tolist() for c in columns.values()
        ]
        messages = (self.message(**dict(zip(columns, row, strict=True))) for row in zip(*values, strict=True))
        return [prefix + _FIRST_MESSAGE + one.SerializeToString(deterministic=True) for one in messages]
