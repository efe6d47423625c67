"""JSON objects from columns. The libraries write each column as one array, and a kernel deals the elements out."""

from collections.abc import Mapping
from functools import cache
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
import orjson

from driftband.jit import copy_bytes, long_kernel
from driftband.schemas.texts.column import Texts, as_buffer
from driftband.schemas.texts.spans import CLOSE_OBJECT, COMMA, OPEN_OBJECT, value_end

_KEY_BYTES = 16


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
    for column in range(len(keys)):
        text[cursors[column + 1] - 2] = COMMA  # so that an array's last element ends like the others
    at = 0
    for row in range(len(ends)):
        start = at
        for column in range(len(keys)):
            cursor = cursors[column]
            size = value_end(text, cursor) - cursor
            cursors[column] += size + 1
            if not omitted[column, row]:
                copy_bytes(out, at, keys[column], 0, _KEY_BYTES)  # a fixed size needs no call
                at += keys[column, _KEY_BYTES]
                copy_bytes(out, at, text, cursor, size)
                at += size
        out[start], out[at] = OPEN_OBJECT, CLOSE_OBJECT
        copy_bytes(out, at + 1, gap, 0, len(gap))
        ends[row] = at = at + 1 + len(gap)
    return at


@cache
def _keys(names: tuple[str, ...]) -> np.ndarray:
    """Each as `,"name":`, padded, and then its length."""
    keys = [f',"{name}":'.encode() for name in names]
    return np.array([[*key.ljust(_KEY_BYTES), len(key)] for key in keys], np.uint8)


def _as_array(column: Any) -> bytes | memoryview:
    if isinstance(column, Texts):
        return column.as_json()
    if column.dtype == object:
        return msgspec.json.encode(column.tolist())
    return orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)


def json_objects(
    columns: Mapping[str, Any], omitted: Mapping[str, np.ndarray], gap: bytes
) -> tuple[np.ndarray, np.ndarray]:
    """An object for each row, each followed by `gap`, and where each gap ends. A float that is not finite is null.

    `omitted` has the rows that leave a field out; no row may leave out the first.
    """
    names, arrays = tuple(columns), list(map(_as_array, columns.values()))
    text, cursors = as_buffer(*arrays), np.array(list(accumulate(map(len, arrays), initial=1)))
    ends = np.empty(len(columns[names[0]]), np.int64)
    masks = np.zeros((len(names), len(ends)), bool)
    for name, rows in omitted.items():
        masks[names.index(name)] = rows
    out = np.empty(len(text) + len(ends) * (len(names) * _KEY_BYTES + len(gap)), np.uint8)
    return out[: _deal(text, cursors, _keys(names), masks, as_buffer(gap), out, ends)], ends
