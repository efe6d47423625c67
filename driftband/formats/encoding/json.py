"""JSON objects from columns. The libraries write each column as one array, and a kernel deals the elements out."""

from collections.abc import Mapping
from functools import cache
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
import orjson

from driftband.jit import copy_bytes, find_byte, inlined, lean_kernel, long_kernel
from driftband.schemas.texts.column import Texts, as_buffer
from driftband.schemas.texts.spans import (
    BACKSLASH,
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COMMA,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    value_end,
)

Omitted = Mapping[str, np.ndarray]  # for some fields, the rows that leave it out; never for the first field

# A copy of a fixed size needs no call. What it copies too much is overwritten by what comes next.
_KEY_BYTES, _SHORT_VALUE = 16, 32
_MINUS, _NINE = b"-9"  # a number begins with one of these, or a byte between them
_FEW_ROWS = 200  # are written sooner than they are searched for constant columns
# MessagePack's marks for an array and for bytes. Each is followed by a big-endian count of four bytes.
_ARRAY_MARK, _BYTES_MARK, _HEADER_BYTES = 0xDD, 0xC6, 5


@inlined
def _element_end(text: np.ndarray, at: int) -> int:
    """The next comma, unless that may be inside the element."""
    first, comma = text[np.uint64(at)], find_byte(text, at, COMMA)
    if first == QUOTE:
        closed = text[np.uint64(comma - 1)] == QUOTE and text[np.uint64(comma - 2)] != BACKSLASH and comma > at + 1
        return comma if closed else value_end(text, at)
    if first == OPEN_ARRAY and _MINUS <= text[np.uint64(at + 1)] <= _NINE:
        return find_byte(text, at, CLOSE_ARRAY) + 1  # a field that is a list of numbers holds nothing else
    return value_end(text, at) if first in (OPEN_ARRAY, OPEN_OBJECT) else comma


@long_kernel
def _deal(
    text: np.ndarray,
    cursors: np.ndarray,
    keys: np.ndarray,
    omitted: np.ndarray,
    gap: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> int:
    """`cursors` has the start of each array's elements twice. An array that runs out begins again."""
    starts, places = cursors[0], cursors[1]
    for column in range(len(keys)):
        text[starts[column + 1] - 2] = COMMA  # so that an array's last element ends like the others
    at = 0
    for row in range(len(ends)):
        start = at
        for column in range(len(keys)):
            place = places[column]
            size = _element_end(text, place) - place
            places[column] = place + size + 1 if place + size + 2 < starts[column + 1] else starts[column]
            if not omitted[column, row]:
                copy_bytes(out, at, keys[column], 0, _KEY_BYTES)
                at += keys[column, _KEY_BYTES]
                copy_bytes(out, at, text, place, _SHORT_VALUE)
                if size > _SHORT_VALUE:
                    copy_bytes(out, at, text, place, size)
                at += size
        out[start], out[at] = OPEN_OBJECT, CLOSE_OBJECT
        copy_bytes(out, at + 1, gap, 0, len(gap))
        ends[row] = at = at + 1 + len(gap)
    return at


@inlined
def _write_header(out: np.ndarray, at: int, mark: int, count: int) -> None:
    out[at] = mark
    for place in range(1, _HEADER_BYTES):
        out[at + place] = count >> 8 * (_HEADER_BYTES - 1 - place)


@lean_kernel
def _write_headers(out: np.ndarray, ends: np.ndarray) -> None:
    """The objects begin after room for two headers, and each one's gap is room for the next one's."""
    _write_header(out, np.int64(0), np.int64(_ARRAY_MARK), len(ends))
    start = 0
    for end in ends:
        _write_header(out, _HEADER_BYTES + start, np.int64(_BYTES_MARK), end - start - _HEADER_BYTES)
        start = end


@cache
def _keys(names: tuple[str, ...]) -> np.ndarray:
    """Each as `,"name":`, padded, and then its length."""
    keys = [f',"{name}":'.encode() for name in names]
    return np.array([[*key.ljust(_KEY_BYTES), len(key)] for key in keys], np.uint8)


def _is_constant(column: Any) -> bool:
    """As the level and the status mostly are. Bytes are compared, which tells 0.0 from -0.0."""
    cells = column.spans if isinstance(column, Texts) else column
    return cells[0] == cells[-1] and cells[1:].tobytes() == cells[:-1].tobytes()


def _as_array(column: Any) -> bytes | memoryview:
    if isinstance(column, Texts):
        return column.as_json()
    if column.dtype == object:
        return msgspec.json.encode(column.tolist())
    return orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)


def _written(columns: Mapping[str, Any], omitted: Omitted, gap: bytes, lead: int) -> tuple[np.ndarray, np.ndarray]:
    """`lead` spare bytes and then the objects; and where each gap ends, counted from the first object."""
    names, arrays, room = tuple(columns), [], lead + _SHORT_VALUE
    count = len(columns[names[0]])
    for column in columns.values():
        repeats = count if count > _FEW_ROWS and _is_constant(column) else 1
        arrays.append(_as_array(column[:1] if repeats > 1 else column))
        room += repeats * len(arrays[-1]) + count * _KEY_BYTES
    text, starts = as_buffer(*arrays, bytes(_SHORT_VALUE)), list(accumulate(map(len, arrays), initial=1))
    ends, masks = np.empty(count, np.int64), np.zeros((len(names), count), bool)
    for name, rows in omitted.items():
        masks[names.index(name)] = rows
    out = np.empty(room + count * len(gap), np.uint8)
    size = _deal(text, np.array([starts, starts]), _keys(names), masks, as_buffer(gap), out[lead:], ends)
    return out[: lead + size], ends


def json_objects(columns: Mapping[str, Any], omitted: Omitted, gap: bytes) -> tuple[np.ndarray, np.ndarray]:
    """An object for each row, each followed by `gap`, and where each gap ends. A float that is not finite is null."""
    return _written(columns, omitted, gap, 0)


def json_messages(columns: Mapping[str, Any], omitted: Omitted) -> list[bytes]:
    """An object for each row. They are framed as MessagePack, whose library makes a list twice as fast as slicing."""
    text, ends = _written(columns, omitted, bytes(_HEADER_BYTES), 2 * _HEADER_BYTES)
    _write_headers(text, ends)
    return msgspec.msgpack.decode(text[:-_HEADER_BYTES].data)
