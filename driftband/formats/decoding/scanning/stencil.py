"""JSON records that differ from a sample only in their scalars, as those of one producer mostly do.

A *stencil* is the sample with a hole for each scalar. A record fits if it has the same bytes between the holes and
a valid scalar in each. It then has the sample's structure, so only the sample was ever parsed.
"""

import re
from collections.abc import Collection
from functools import lru_cache, reduce
from itertools import accumulate, chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from driftband.formats.decoding.parser import Messages, is_utf8, spread
from driftband.formats.decoding.scanning.tokens import FLOAT, INTEGER, NAME, PADDING, byte_at, scalar
from driftband.formats.decoding.tables import NULL, Checked, Column, ColumnTable, Nested, Path, Table, child
from driftband.jit import inlined, long_kernel, same_bytes
from driftband.schemas.limits import MAX_EVENTS
from driftband.schemas.texts import Texts
from driftband.schemas.texts.spans import CLOSE_ARRAY, COMMA, OPEN_ARRAY, SIZE_BITS, SIZE_MASK

_MOST_HOLES = 300
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(_STRING + rb"\s*:|(" + _STRING + rb"|[-+.\w]+)")  # a key, or else a scalar
_BLANKS = np.isin(np.arange(256), list(b" \t\n\r"))
_UNFIT = -1


class Stencil(NamedTuple):
    pieces: np.ndarray  # the message's prefix, then the bytes around the holes
    edges: np.ndarray
    in_arrays: bool  # a message is an array of such records
    tree: Any  # the record, with each hole's number in place of its scalar


class _Holes(NamedTuple):
    spans: np.ndarray  # [hole, record]
    numbers: np.ndarray
    kinds: np.ndarray  # all that each hole has held, even in records that then did not fit


def cut(prefix: bytes, record: bytes, in_arrays: bool) -> Stencil | None:
    """`record` is a valid JSON object."""
    pieces, start = [], 0
    for token in _TOKEN.finditer(record):
        if token[1]:
            pieces.append(record[start : token.start()])
            start = token.end()
            if len(pieces) > _MOST_HOLES:
                return None
    return _stencil(prefix, (*pieces, record[start:]), in_arrays)


@lru_cache(64)
def _stencil(prefix: bytes, pieces: tuple[bytes, ...], in_arrays: bool) -> Stencil:
    numbered = b"".join(b"%b%d" % (piece, hole) for hole, piece in enumerate(pieces[:-1])) + pieces[-1]
    edges = np.array(list(accumulate(map(len, chain([b"", prefix], pieces)))))
    return Stencil(np.array([*prefix, *b"".join(pieces)], np.uint8), edges, in_arrays, msgspec.json.decode(numbered))


@inlined
def _piece(text: np.ndarray, at: int, end: int, pieces: np.ndarray, edges: np.ndarray, piece: int) -> int:
    size = edges[piece + 1] - edges[piece]
    return at + size if at + size <= end and same_bytes(text, at, pieces, edges[piece], size) else _UNFIT


@inlined
def _past_blanks(text: np.ndarray, at: int, end: int) -> int:
    while at < end and _BLANKS[byte_at(text, at)]:
        at += 1
    return at


@inlined
def _record(text: np.ndarray, at: int, end: int, pieces: np.ndarray, edges: np.ndarray, holes: _Holes, row: int) -> int:
    for hole in range(len(holes.kinds)):
        start = _piece(text, at, end, pieces, edges, hole + 1)
        if start == _UNFIT:
            return _UNFIT
        at, kind, number = scalar(text, start)
        if not kind:
            return _UNFIT
        holes.spans[hole, row], holes.numbers[hole, row] = start << SIZE_BITS | at - start, number
        holes.kinds[hole] |= kind
    return _piece(text, at, end, pieces, edges, len(holes.kinds) + 1)


@long_kernel
def _fit(
    text: np.ndarray,
    sizes: np.ndarray,
    stencil: tuple[np.ndarray, np.ndarray, bool],
    holes: _Holes,
    counts: np.ndarray,
) -> int:
    """Fill in each message's count of records, or 0 if any of it does not fit. Returns their sum."""
    pieces, edges, in_arrays = stencil
    end = rows = 0
    for message in range(len(sizes)):
        start, end, count, mark = end, end + sizes[message], 0, OPEN_ARRAY
        at = _piece(text, start, end, pieces, edges, np.int64(0))
        while at != _UNFIT and count < MAX_EVENTS and end - at <= SIZE_MASK:
            if in_arrays:
                at = _past_blanks(text, at, end)
                found, at = byte_at(text, at), _past_blanks(text, at + 1, end)
                if found == CLOSE_ARRAY and at == end:
                    counts[message] = count
                if found != mark:
                    break
            at, count, mark = _record(text, at, end, pieces, edges, holes, rows + count), count + 1, COMMA
            if not in_arrays:
                counts[message] = at == end
                break
        rows += counts[message]
    return rows


def _column(node: Any, text: np.ndarray, holes: _Holes) -> Column:
    """Each record's value at a node of the stencil's tree."""
    if not isinstance(node, int):
        if not node:
            return Column([node] * holes.spans.shape[1], {type(node)})
        names, members = (list(node), node.values()) if isinstance(node, dict) else (None, node)
        return Column(Nested(names, [_column(member, text, holes) for member in members]), {type(node)})
    if holes.kinds[node] == NAME:
        return Column(Texts.concat([Texts(text, holes.spans[node])]), {Checked})
    if holes.kinds[node] == INTEGER:
        return Column(holes.numbers[node], {int})
    if holes.kinds[node] == FLOAT:
        return Column(holes.numbers[node].view(np.float64), {float})
    values = Texts(text, holes.spans[node]).tolist()
    return Column(values, set(map(type, values)))


def apply(stencil: Stencil, messages: Messages, paths: Collection[Path]) -> tuple[Table, np.ndarray]:
    """The records of the messages that fit, and the indices of those that do not."""
    joined = bytearray().join([*messages.values, PADDING])
    if not is_utf8(joined):  # zeros fit nothing
        values = (value if is_utf8(value[stencil.edges[1] :]) else bytes(len(value)) for value in messages.values)
        joined = bytearray().join([*values, PADDING])
    text, width = np.frombuffer(joined, np.uint8), len(stencil.edges) - 3
    room = len(text) // (len(stencil.pieces) - stencil.edges[1] + width)
    shape = width, 1 + (room if stencil.in_arrays else min(room, len(messages.values)))
    holes = _Holes(np.empty(shape, np.int64), np.empty(shape, np.int64), np.zeros(width, np.int64))
    counts = np.zeros(len(messages.values), np.int64)
    rows = _fit(text, messages.sizes, stencil[:3], holes, counts)
    filled = _Holes(holes.spans[:, :rows], holes.numbers[:, :rows], holes.kinds)
    nodes = {path: reduce(child, path, stencil.tree) for path in paths if rows}
    found = {path: _column(node, text, filled) for path, node in nodes.items() if node is not None}
    columns = {path: column for path, column in found.items() if column.kinds != {NULL}}
    if stencil.in_arrays:
        return ColumnTable(columns, *spread(messages.origins, counts)), np.flatnonzero(counts == 0)
    return ColumnTable(columns, messages.origins[counts > 0]), np.flatnonzero(counts == 0)
