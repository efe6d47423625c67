"""One Arrow IPC stream to a table that is safe to read."""

import struct
from typing import Any

import numpy as np
import pyarrow as pa

from driftband.formats.decoding.parser import CAUSE_CHARACTERS, EXPANDS_TOO_FAR, TOO_MANY_EVENTS, UnreadableError
from driftband.schemas.limits import MAX_EVENTS, MAX_EXPANDED_BYTES

LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_FLAT = {kind.id for kind in (pa.string(), pa.large_string(), pa.int64(), pa.float64(), pa.timestamp("s"))}
_VIEWS = (pa.string_view(), pa.binary_view())
# In Arrow's Message.fbs: Message.header, DictionaryBatch.data and RecordBatch.compression.
_HEADER_SLOT, _DATA_SLOT, _COMPRESSION_SLOT = 2, 1, 3


def _child(flatbuffer: Any, table: int, slot: int) -> int:
    """Where a flatbuffer table's child table is, or 0. A vtable is two sizes and then each slot's offset, as uint16."""
    vtable = table - struct.unpack_from("<i", flatbuffer, table)[0]
    has_slot = 4 + 2 * slot < struct.unpack_from("<H", flatbuffer, vtable)[0]
    offset = has_slot and struct.unpack_from("<H", flatbuffer, vtable + 4 + 2 * slot)[0]
    return offset and table + offset + struct.unpack_from("<I", flatbuffer, table + offset)[0]


def _is_compressed(part: Any) -> bool:
    """pyarrow does not say, and would unpack whatever size a message claims."""
    if part.type == "schema":
        return False
    metadata = part.metadata
    header = _child(metadata, struct.unpack_from("<I", metadata)[0], _HEADER_SLOT)
    batch = _child(metadata, header, _DATA_SLOT) if part.type == "dictionary" else header
    return bool(_child(metadata, batch, _COMPRESSION_SLOT))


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
    if texts.type in _VIEWS:  # a view is four uint32, of which the first is its size
        return np.frombuffer(texts.buffers()[1], np.uint32, 4 * len(texts))[::4]
    return np.diff(np.frombuffer(texts.buffers()[1], "i4" if texts.type == pa.string() else "i8", len(texts) + 1))


def load_table(message: bytes) -> Any:
    try:
        if any(map(_is_compressed, pa.ipc.MessageReader.open_stream(pa.BufferReader(message)))):
            raise UnreadableError("compressed Arrow is not read; let Kafka do the compressing")
        table = pa.ipc.RecordBatchStreamReader(pa.BufferReader(message)).read_all()
        if len(table) > MAX_EVENTS:
            raise UnreadableError(TOO_MANY_EVENTS)
        if not _FLAT.issuperset(kind.id for kind in table.schema.types):
            table.validate()
            chunks = (chunk for column in table.columns for chunk in column.chunks)
            if sum(map(_shared_bytes, chunks)) > MAX_EXPANDED_BYTES:
                raise UnreadableError(EXPANDS_TOO_FAR)
        table.validate(full=True)
        if len(set(table.schema.names)) < table.num_columns:
            raise UnreadableError("Invalid Arrow IPC stream: two columns have one name")
    except (pa.ArrowException, OSError, struct.error, UnicodeDecodeError) as error:
        raise UnreadableError(f"Invalid Arrow IPC stream: {str(error)[:CAUSE_CHARACTERS]!a}") from None
    return table
