"""Arrow IPC out: each message is a whole stream, with one record batch."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from driftband.formats.encoding.rows import flat_fields
from driftband.formats.layout import layout
from driftband.schemas.batches import Intervals, Outcomes
from driftband.schemas.events import Interval, Outcome
from driftband.schemas.texts import Texts

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_TYPES = {
    "text": pa.string(),
    "json": pa.string(),
    "long": pa.int64(),
    "time": pa.timestamp("ms", "UTC"),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "texts": pa.list_(pa.string()),
    "doubles": pa.list_(pa.float64()),
    "texts by name": pa.map_(pa.string(), pa.string()),
    "doubles by name": pa.map_(pa.string(), pa.float64()),
}
_SCHEMAS = {
    batch: pa.schema([pa.field(slot.name, _TYPES[slot.kind], slot.nullable) for slot in layout(model)])
    for batch, model in ((Intervals, Interval), (Outcomes, Outcome))
}
_HEADS = {batch: schema.serialize().to_pybytes() for batch, schema in _SCHEMAS.items()}


def _nulls(kind: Any, rows: int) -> Any:
    """The lists of `pa.nulls` have a child as large as the whole column, which would be written with every slice."""
    nulls = pa.nulls(rows, kind)
    if not kind.num_fields:
        return nulls
    return pa.Array.from_buffers(kind, rows, nulls.buffers()[:2], rows, children=[pa.array([], kind.field(0).type)])


def _array(column: Any, field: Any, rows: int) -> Any:
    if column is None:
        return _nulls(field.type, rows)
    if isinstance(column, Texts) and not field.nullable:
        content, sizes = column.as_utf8()
        offsets = np.append(0, sizes.cumsum()).astype(np.int32)
        return pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(content))
    blank = column.dtype == float and not (finite := np.isfinite(column)).all()
    return pa.array(np.asarray(column), field.type, ~finite if blank else None)


def arrow_streams(batch: Intervals | Outcomes, edges: list[int]) -> list[bytes]:
    """All are written as one stream, which is then cut up: `serialize` would go through each twice."""
    columns, schema, head = flat_fields(batch), _SCHEMAS[type(batch)], _HEADS[type(batch)]
    arrays = [_array(columns.get(field.name), field, len(batch)) for field in schema]
    # A table is written in batches that end wherever a chunk of any column does.
    arrays[0] = pa.chunked_array([arrays[0].slice(start, stop - start) for start, stop in pairwise(edges)])
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), schema) as writer:
        writer.write_table(pa.Table.from_arrays(arrays, schema=schema))
    source = pa.BufferReader(whole := sink.getvalue())
    ends, text = [source.tell() for _ in pa.ipc.MessageReader.open_stream(source)], memoryview(whole)
    return [b"".join((head, text[start:stop], _END_OF_STREAM)) for start, stop in pairwise(ends)]
