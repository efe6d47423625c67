"""One Arrow IPC stream to a table that is safe to read."""

import struct
from typing import Any

import numpy as np
import pyarrow as pa

from driftband.formats.decoding.parser import SWOLLEN, TOO_MANY, UnreadableError
from driftband.schemas.limits import MAX_EVENTS, MAX_EXPANDED_BYTES

LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_FLAT = {kind.id for kind in (pa.string(), pa.large_string(), pa.int64(), pa.float64(), pa.timestamp("s"))}
_VIEWS = (pa.string_view(), pa.binary_view())


def _child(flatbuffer: Any, table: int, slot: int) -> int:
    """Where a flatbuffer table's child table is, or 0."""
    vtable = table - struct.unpack_from("<i", flatbuffer, table)[0]
    has_slot = 4 + 2 * slot < struct.unpack_from("<H", flatbuffer, vtable)[0]
    offset = has_slot and struct.unpack_from("<H", flatbuffer, vtable + 4 + 2 * slot)[0]
    return offset and table + offset + struct.unpack_from("<I", flatbuffer, table + offset)[0]


def _is_compressed(part: Any) -> bool:
    """pyarrow does not say, and would unpack whatever size a message claims. The slots are Message.fbs's."""
    if part.type == "schema":
        return False
    metadata = part.metadata
    header = _child(metadata, struct.unpack_from("<I", metadata)[0], 2)
    return bool(_child(metadata, _child(metadata, header, 1) if part.type == "dictionary" else header, 3))


def _shared_bytes(array: Any) -> int:
    """What dictionaries and views, whose rows may share their bytes, would take once written out."""
    kind = array.type
    if isinstance(kind, pa.DictionaryType):
        words = array.dictionary
        if words.type not in (pa.string(), pa.large_string(), *_VIEWS):
            return len(array) * (words.get_total_buffer_size() + _shared_bytes(words)) * bool(words.type.num_fields)
        return max(_shared_bytes(words), len(array) * int(_sizes(words).max(initial=0)))
    if isinstance(kind, pa.StructType):
        return sum(_shared_bytes(array.field(index)) for index in range(kind.num_fields))
    if isinstance(kind, LISTS):
        return _shared_bytes(array.values)
    return int(_sizes(array).sum()) if kind in _VIEWS else 0


def _sizes(texts: Any) -> np.ndarray:
    if not len(texts):
        return np.arange(0)
    if texts.type in _VIEWS:
        return np.frombuffer(texts.buffers()[1], np.uint32, 4 * len(texts))[::4]
    return np.diff(np.frombuffer(texts.buffers()[1], "i4" if texts.type == pa.string() else "i8", len(texts) + 1))


def load_table(message: bytes) -> Any:
    try:
        if any(map(_is_compressed, pa.ipc.MessageReader.open_stream(pa.BufferReader(message)))):
            raise UnreadableError("compressed Arrow is not read; let Kafka do the compressing")
        table = pa.ipc.RecordBatchStreamReader(pa.BufferReader(message)).read_all()
        if len(table) > MAX_EVENTS:
            raise UnreadableError(TOO_MANY)
        if not _FLAT.issuperset(kind.id for kind in table.schema.types):
            table.validate()
            chunks = (chunk for column in table.columns for chunk in column.chunks)
            if sum(map(_shared_bytes, chunks)) > MAX_EXPANDED_BYTES:
                raise UnreadableError(SWOLLEN)
        table.validate(full=True)
        if len(set(table.schema.names)) < table.num_columns:
            raise UnreadableError("Invalid Arrow IPC stream: two columns have one name")
    except (pa.ArrowException, OSError, struct.error, UnicodeDecodeError) as error:
        raise UnreadableError(f"Invalid Arrow IPC stream: {str(error)[:200]!a}") from None
    return table
