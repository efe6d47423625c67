"""JSON records that differ from a few samples only in their scalars, as those of one producer mostly do.

A *layout* is a sample with a hole for each scalar. A record fits if it has the same bytes between the holes and a valid
scalar in each. It then has the sample's structure, so only the sample was ever parsed.

A *stencil* holds layouts that have the same mapped fields, and so fill the same columns, whatever their order and
whatever else they have. They form a tree of steps, in which layouts share the steps up to their first difference.
"""

import re
from collections.abc import Collection
from functools import reduce
from typing import Any, NamedTuple

import msgspec
import numpy as np

from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.parser import is_utf8, spread
from driftband.formats.decoding.scanning.tokens import FLOAT, INTEGER, NAME, OTHER, OTHER_NUMBER, byte_at, scalar
from driftband.formats.decoding.tables import NULL, Checked, Column, ColumnTable, Nested, Path, Table, child
from driftband.jit import inlined, long_kernel, same_bytes
from driftband.schemas.limits import MAX_EVENTS
from driftband.schemas.texts import Texts
from driftband.schemas.texts.column import as_buffer
from driftband.schemas.texts.spans import CLOSE_ARRAY, COMMA, OPEN_ARRAY, SIZE_BITS, SIZE_MASK

_MOST_HOLES, _MOST_STEPS = 300, 1_000  # of a layout and of a stencil, which bound the time to build them
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(_STRING + rb"\s*:|(" + _STRING + rb"|[-+.\w]+)")  # a key, or else a scalar
_BLANKS = np.isin(np.arange(256), list(b" \t\n\r"))
_NONE = -1  # no place in the text, step or column
# A piece of a layout, the column of the hole after it, the step after that, and the step to try if the piece differs.
_STEP = np.dtype([(name, np.int64) for name in ("start", "size", "column", "then", "otherwise")])
# One odd value sends its whole column through Python objects. Setting it aside pays if it is rare among many rows.
_MANY_ROWS, _RARE = 500, 0.1


class Shape(NamedTuple):
    """What the layouts of a stencil have in common."""

    prefix: bytes
    in_arrays: bool  # a message is an array of records
    fields: bytes  # as JSON, what is at each mapped path, with the number of a column in place of each scalar


class Layout(NamedTuple):
    shape: Shape
    pieces: list[bytes]  # around the holes
    columns: dict[int, int]  # by hole, for those that are mapped


class _Cells(NamedTuple):
    """Each is indexed by column and then by record."""

    spans: np.ndarray
    numbers: np.ndarray
    kinds: np.ndarray


def layout_of(prefix: bytes, record: bytes, in_arrays: bool, paths: Collection[Path]) -> Layout | None:
    """`record` is a valid JSON object."""
    pieces, start, columns = [], 0, dict[int, int]()
    for token in _TOKEN.finditer(record):
        if token[1]:
            pieces.append(record[start : token.start()])
            start = token.end()
            if len(pieces) > _MOST_HOLES:
                return None
    holes = msgspec.json.decode(b"".join(b"%b%d" % (piece, hole) for hole, piece in enumerate(pieces)) + record[start:])

    def as_columns(node: Any) -> Any:
        if isinstance(node, dict):
            return {name: as_columns(member) for name, member in node.items()}
        if isinstance(node, list):
            return list(map(as_columns, node))
        return None if node is None else columns.setdefault(node, len(columns))

    fields = msgspec.json.encode([as_columns(reduce(child, path, holes)) for path in paths])
    return Layout(Shape(prefix, in_arrays, fields), [*pieces, record[start:]], columns)


@inlined
def _past_blanks(text: np.ndarray, at: int, end: int) -> int:
    while at < end and _BLANKS[byte_at(text, at)]:
        at += 1
    return at


@inlined
def _record(text: np.ndarray, at: int, end: int, pieces: np.ndarray, steps: np.ndarray, cells: _Cells, row: int) -> int:
    """Where it ends, if it fits."""
    index = steps[0].then
    while index != _NONE:
        step = steps[np.uint64(index)]
        start = at + step.size
        if start > end or not same_bytes(text, at, pieces, step.start, step.size):
            index = step.otherwise
            continue
        if step.then == _NONE:
            return start
        at, kind, number = scalar(text, start)
        if not kind:
            break
        if step.column != _NONE:
            cell = np.uint64(step.column), np.uint64(row)
            cells.spans[cell], cells.numbers[cell], cells.kinds[cell] = start << SIZE_BITS | at - start, number, kind
        index = step.then
    return _NONE


@long_kernel
def _fit(
    messages: tuple[np.ndarray, np.ndarray, np.ndarray],
    stencil: tuple[np.ndarray, np.ndarray, bool],
    cells: _Cells,
    counts: np.ndarray,
) -> int:
    """Fill in each message's count of records, or 0 if any of it does not fit. Returns their sum."""
    (text, starts, sizes), (pieces, steps, in_arrays) = messages, stencil
    rows, prefix = 0, steps[0].size
    for message in range(len(sizes)):
        start, size, count, mark = starts[message], sizes[message], 0, OPEN_ARRAY
        at, end = start + prefix, start + size
        if not prefix < size <= SIZE_MASK or (prefix and not same_bytes(text, start, pieces, 0, prefix)):
            continue
        while at != _NONE and count < MAX_EVENTS:
            if in_arrays:
                at = _past_blanks(text, at, end)
                found, at = byte_at(text, at), _past_blanks(text, at + 1, end)
                if found == CLOSE_ARRAY and at == end:
                    counts[message] = count
                if found != mark:
                    break
            at, count, mark = _record(text, at, end, pieces, steps, cells, rows + count), count + 1, COMMA
            if not in_arrays:
                counts[message] = at == end
                break
        rows += counts[message]
    return rows


class Stencil:
    def __init__(self, layout: Layout, paths: Collection[Path]) -> None:
        """`paths` are those that the layout was made with."""
        self.shape, self._width = layout.shape, len(layout.columns)
        fields = zip(paths, msgspec.json.decode(layout.shape.fields), strict=True)
        self._fields = {path: node for path, node in fields if node is not None}
        self._clear()
        self.add(layout)

    def _clear(self) -> None:
        """The first step is the message's prefix."""
        self._pieces, self._shortest = as_buffer(self.shape.prefix), SIZE_MASK
        self._steps = np.empty(_MOST_STEPS, _STEP)
        self._steps[0] = 0, len(self.shape.prefix), _NONE, _NONE, _NONE
        self._known: dict[tuple[int, bytes, int], int] = {}  # each step, by the one before, its piece and its column

    def add(self, layout: Layout) -> None:
        """One of the same shape. A stencil that is full forgets the others."""
        if len(self._known) + len(layout.pieces) >= _MOST_STEPS:
            self._clear()
        before, text = 0, bytearray(self._pieces)
        for hole, piece in enumerate(layout.pieces):
            key = before, piece, (column := layout.columns.get(hole, _NONE))
            if key not in self._known:
                index = self._known[key] = len(self._known) + 1
                self._steps[index] = len(text), len(piece), column, _NONE, _NONE
                self._link(before, index)
                text += piece
            before = self._known[key]
        self._pieces = as_buffer(text)
        self._shortest = min(self._shortest, sum(map(len, layout.pieces)) + len(layout.pieces) - 1)

    def _link(self, before: int, index: int) -> None:
        """The longest piece is tried first, since a shorter one may begin it: `"a":[` and `"a":[]}`."""
        steps, link = self._steps, "then"
        while (other := steps[link][before]) != _NONE and steps["size"][other] > steps["size"][index]:
            before, link = other, "otherwise"
        steps[link][before], steps["otherwise"][index] = index, other

    def apply(self, messages: Messages, in_one_table: bool = False) -> tuple[list[Table], np.ndarray]:
        """The records of the messages that fit, and the indices of those that do not."""
        text, sizes, (prefix, in_arrays, _) = messages.text, messages.sizes, self.shape
        if not (messages.is_ascii or is_utf8(text.data)):
            sizes = sizes * [is_utf8(value[len(prefix) :]) for value in messages.values]
        room = len(text) // self._shortest
        size = self._width, 1 + (room if in_arrays else min(room, len(messages)))
        cells = _Cells(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.uint8))
        counts = np.zeros(len(messages), np.int64)
        rows = _fit((text, messages.starts, sizes), (self._pieces, self._steps, in_arrays), cells, counts)
        (unfit,) = (counts == 0).nonzero()
        if not rows:
            return [], unfit
        cells = _Cells(*(part[:, :rows] for part in cells))
        places = spread(messages.origins, counts) if in_arrays else (messages.origins[counts > 0],)
        if in_one_table or (odd := _odd_rows(cells.kinds)) is None:
            return [self._table(text, cells, *places)], unfit
        return [
            self._table(text, _Cells(*(part.take(chosen, 1) for part in cells)), *(at[chosen] for at in places))
            for chosen in (np.flatnonzero(~odd), np.flatnonzero(odd))
        ], unfit

    def _table(self, text: np.ndarray, cells: _Cells, *places: np.ndarray) -> Table:
        kinds = np.bitwise_or.reduce(cells.kinds, 1).tolist()
        found = {path: _column(node, text, cells, kinds) for path, node in self._fields.items()}
        return ColumnTable({path: column for path, column in found.items() if column.kinds != {NULL}}, *places)


def _odd_rows(kinds: np.ndarray) -> np.ndarray | None:
    """The few that keep some column from being all names, all integers or all numbers."""
    odd, count = None, kinds.shape[1]
    for column in kinds if count >= _MANY_ROWS else ():
        usual = column[count // 2]  # if that is an odd one, the batch is merely slower
        unlike = column & (NAME | OTHER) > 0 if usual in (FLOAT, OTHER_NUMBER) else column != usual
        if usual != OTHER and 0 < np.count_nonzero(unlike) <= _RARE * count:
            odd = unlike if odd is None else odd | unlike
    return odd


def _column(node: Any, text: np.ndarray, cells: _Cells, kinds: list[int]) -> Column:
    """Each record's value at a node of a shape's fields. `kinds` has all that each column holds."""
    if not isinstance(node, int):
        if not node:
            return Column([node] * cells.spans.shape[1], {type(node)})
        names, members = (list(node), node.values()) if isinstance(node, dict) else (None, node)
        return Column(Nested(names, [_column(member, text, cells, kinds) for member in members]), {type(node)})
    if kinds[node] == NAME:
        return Column(Texts.concat([Texts(text, cells.spans[node])]), {Checked})
    if kinds[node] == INTEGER:
        return Column(cells.numbers[node], {int})
    if kinds[node] == FLOAT:
        return Column(cells.numbers[node].view(np.float64), {float})
    values = Texts(text, cells.spans[node]).tolist()
    return Column(values, set(map(type, values)))
