"""Avro records whose fields are all primitives, or unions of null and one primitive."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from driftband.formats.decoding.avro import DEBEZIUM_DATE
from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.parser import PREFIX_BYTES, is_utf8
from driftband.formats.decoding.tables import Column, ColumnTable, Path, Table
from driftband.jit import copy_bytes, inlined, long_kernel
from driftband.schemas.times import LAST_TIME, UNITS

_LONG, _DOUBLE, _FLOAT, _STRING, _BOOLEAN = range(5)
_KINDS = {"int": _LONG, "long": _LONG, "double": _DOUBLE, "float": _FLOAT, "string": _STRING, "boolean": _BOOLEAN}
_TIME_UNITS = {"timestamp-millis": UNITS["ms"], "timestamp-micros": UNITS["us"], "timestamp-nanos": UNITS["ns"]}
_FIELD = np.dtype([("kind", "i8"), ("null_branch", "i8"), ("unit", "i8")])  # -1: no union; 0: no time
_MOST_FIELDS = 300  # each takes a column, whether it is mapped or not
_CONTINUATION = 0b10  # the top bits of a UTF-8 byte that begins no character


class Plan(NamedTuple):
    names: list[str]
    fields: np.ndarray


class _Cells(NamedTuple):
    """[field, record]"""

    numbers: np.ndarray  # a number's bytes; a string's size
    starts: np.ndarray  # of a string; -1 for a null of any kind


def plan(schema: Any) -> Plan | None:
    """`schema` is as written."""
    if not isinstance(schema, dict) or not 0 < len(schema.get("fields", ())) <= _MOST_FIELDS:
        return None
    fields = []
    for field in schema["fields"]:
        kind: Any = field["type"]
        null_branch, unit = -1, 0
        if isinstance(kind, list) and len(kind) == 2 and "null" in kind:
            null_branch = kind.index("null")
            kind = kind[1 - null_branch]
        if isinstance(kind, dict) and kind["type"] == "long" and kind.get("logicalType") in tuple(_TIME_UNITS):
            unit, kind = _TIME_UNITS[kind["logicalType"]], "long"
        elif isinstance(kind, dict) and "logicalType" not in kind and kind.get("connect.name") != DEBEZIUM_DATE:
            kind = kind["type"]
        if not isinstance(kind, str) or kind not in _KINDS:
            return None
        fields.append((_KINDS[kind], null_branch, unit))
    return Plan([field["name"] for field in schema["fields"]], np.array(fields, _FIELD))


@inlined
def _long(data: np.ndarray, at: int) -> tuple[int, int]:
    """A zigzag varint and its end, which is past all the data if the number would overflow.

    Each byte has seven bits of it, and its top bit set if more follow. The tenth byte has room for one bit.
    """
    bits = np.uint64(0)
    for place in range(10):
        byte = np.uint64(data[at + place])
        bits |= (byte & np.uint64(127)) << np.uint64(7 * place)
        if byte < np.uint64(128 if place < 9 else 2):
            return np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1)), at + place + 1  # type: ignore[return-value]
    return 0, len(data)


@inlined
def _record(data: np.ndarray, at: int, end: int, fields: np.ndarray, cells: _Cells, row: int) -> bool:
    for index in range(len(fields)):
        field, numbers = fields[index], cells.numbers[index]
        numbers[row], cells.starts[index, row] = 0, -1
        if field.null_branch >= 0:
            branch, at = _long(data, at)
            if at > end or not 0 <= branch <= 1:
                return False
            if branch == field.null_branch:
                continue
        if field.kind == _LONG or field.kind == _STRING:
            numbers[row], at = _long(data, at)
        else:
            size = 8 if field.kind == _DOUBLE else 4 if field.kind == _FLOAT else 1
            copy_bytes(numbers, row, data, at, size)
            at += size
        cells.starts[index, row] = at
        if field.kind == _STRING:
            if not 0 <= numbers[row] <= end - at:
                return False
            at += numbers[row]
        if at > end or (field.unit and not -LAST_TIME // field.unit < numbers[row] < LAST_TIME // field.unit):
            return False
    return at == end


@long_kernel
def _fit(
    data: np.ndarray,
    places: tuple[np.ndarray, np.ndarray],
    fields: np.ndarray,
    cells: _Cells,
    strings: np.ndarray,
    fits: np.ndarray,
) -> tuple[int, int]:
    """Returns the count of records, and of the bytes of their strings, which are copied to `strings` by field."""
    starts, sizes = places
    rows = used = 0
    for message in range(len(sizes)):
        start = starts[message]
        fits[message] = _record(data, start + PREFIX_BYTES, start + sizes[message], fields, cells, rows)
        rows += fits[message]
    for index in range(len(fields)):
        for row in range(rows if fields[index].kind == _STRING else 0):
            size = cells.numbers[index, row]
            if size:
                if data[cells.starts[index, row]] >> 6 == _CONTINUATION:  # or two broken strings could pass as one
                    return 0, 0
                copy_bytes(strings, used, data, cells.starts[index, row], size)
                used += size
    return rows, used


def _column(field: Any, numbers: np.ndarray, present: np.ndarray, strings: np.ndarray) -> Column | None:
    kind = field["kind"]
    if kind == _STRING:
        column = Column.of_utf8(strings, numbers)
    elif field["unit"]:
        column = Column((numbers * field["unit"]).view("datetime64[ns]"), {np.datetime64})
    elif kind == _BOOLEAN:
        column = Column((numbers != 0).tolist(), {bool})
    elif kind == _LONG:
        column = Column(numbers, {int})
    else:
        with np.errstate(invalid="ignore"):  # of a signalling NaN
            column = Column(numbers.view(float) if kind == _DOUBLE else numbers.view("f4")[::2].astype(float), {float})
    if present.all():
        return column
    return Column.scan([value if there else None for value, there in zip(column.as_list(), present, strict=True)])


def apply(plan: Plan, messages: Messages, paths: Collection[Path]) -> tuple[Table, np.ndarray]:
    """The records of the messages that fit, and the indices of those that do not."""
    data, count = messages.text, len(messages)
    cells = _Cells(*np.empty((2, len(plan.fields), count), np.int64))
    strings, fits = np.empty(len(data), np.uint8), np.empty(count, bool)
    rows, used = _fit(data, (messages.starts, messages.sizes), plan.fields, cells, strings, fits)
    if not rows or not is_utf8(strings[:used].data):
        return ColumnTable({}, messages.origins[:0]), np.arange(count)
    columns, at = dict[Path, Column | None](), 0
    for name, field, numbers, starts in zip(plan.names, plan.fields, *cells, strict=True):
        size = int(numbers[:rows].sum()) if field["kind"] == _STRING else 0
        if (name,) in paths:
            columns[(name,)] = _column(field, numbers[:rows], starts[:rows] >= 0, strings[at : at + size])
        at += size
    return ColumnTable(columns, messages.origins[fits]), np.flatnonzero(~fits)
