"""Messages that each hold an Arrow IPC stream, with a record in each row."""

from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from itertools import chain, groupby
from typing import Any

import numpy as np
import pyarrow as pa

from driftband.formats.decoding.arrow_ipc import LISTS, load_table
from driftband.formats.decoding.messages import Messages
from driftband.formats.decoding.parser import Parser, as_json, attempt, spread, without
from driftband.formats.decoding.tables import WHOLE_MESSAGE, Column, ColumnTable, ObjectTable, Path, Refusal, Table
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.settings.formats import InputSettings
from driftband.schemas.times import BAD_TIME, LAST_TIME, UNITS, TimeRule

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_UNREADABLE = object()
_BLOCK_ROWS, _QUOTED_COLUMNS = 16, 100  # the most that quoting one bad row turns into objects


def _is_bounded(kind: Any) -> bool:
    """Whether every value of a type takes space in the message, so that its objects cannot dwarf it."""
    if pa.types.is_nested(kind):
        plain = isinstance(kind, pa.StructType | LISTS)
        children = [kind.field(index).type for index in range(kind.num_fields)]
        return plain and bool(children) and getattr(kind, "list_size", 1) > 0 and all(map(_is_bounded, children))
    return _is_bounded(kind.value_type) if pa.types.is_dictionary(kind) else kind != pa.null()


def _as_objects(array: Any) -> list[Any]:
    if not _is_bounded(array.type):
        return [None if array.type == pa.null() else _UNREADABLE] * len(array)
    try:
        return array.to_pylist(maps_as_pydicts="strict" if pa.types.is_map(array.type) else None)
    except (pa.ArrowException, ValueError, ArithmeticError, KeyError, TypeError):
        return [_UNREADABLE] if len(array) == 1 else [_as_objects(array[at : at + 1])[0] for at in range(len(array))]


def _looked_up(array: Any) -> list[Any]:
    if not _is_bounded(array.type):
        return _as_objects(array)
    words = objects([*_as_objects(array.dictionary), None])
    return words[array.indices.cast(pa.int64()).fill_null(-1).to_numpy()].tolist()


def _column(array: Any, path: Path, times: TimeRule) -> Column | None:
    kind = array.type
    if path and pa.types.is_struct(kind):
        index = kind.get_field_index(path[0])
        return None if index < 0 else _column(array.flatten()[index], path[1:], times)
    if path:
        return ObjectTable(_as_objects(array), np.arange(len(array))).column(path)
    if pa.types.is_timestamp(kind):
        return _instants(array, times)
    if pa.types.is_dictionary(kind):
        return Column.scan(list(chain.from_iterable(map(_looked_up, array.chunks))))
    if array.null_count:
        return Column.scan(_as_objects(array))
    if pa.types.is_floating(kind):
        return Column(array.to_numpy().astype(np.float64), {float})
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return Column(array.to_numpy().astype(np.int64), {int})
    if kind not in _TEXT:
        return Column.scan(_as_objects(array))
    array = array.cast(pa.large_string()).combine_chunks()
    _, offsets, content = array.buffers()
    edges = np.frombuffer(offsets, np.int64, array.offset + len(array) + 1)[array.offset :]
    return Column.of_utf8(content[edges[0] : edges[-1]] if content else b"", np.diff(edges))


def _instants(array: Any, rule: TimeRule) -> Column:
    unit, numbers = UNITS[array.type.unit], array.cast(pa.int64()).fill_null(0).to_numpy()
    valid = (numbers < LAST_TIME // unit) & (numbers > -LAST_TIME // unit)
    times = np.where(valid, numbers, 0) * unit
    times = np.where(valid, times if array.type.tz else rule.from_local(times), BAD_TIME)
    if array.null_count:
        times[array.is_null().to_numpy()] = NO_TIME
    return Column(times.view("datetime64[ns]"), {np.datetime64})


class ArrowParser(Parser):
    def __init__(self, settings: InputSettings, paths: Collection[Path]) -> None:
        super().__init__(settings, paths)
        self._times = TimeRule(settings)

    def parse(self, messages: Messages, refusals: list[Refusal]) -> list[Table]:
        loaded, errors = attempt(load_table, messages.values)
        refusals += (Refusal(int(messages.origins[at]), WHOLE_MESSAGE, error) for at, error in errors.items())
        tables: list[Table] = []
        origins = without(messages.origins, errors).tolist()
        for _, run in groupby(zip(origins, loaded, strict=True), lambda pair: pair[1].schema):
            index, parts = zip(*run, strict=True)
            whole = pa.concat_tables(parts)
            paths = [path for path in self.paths if len(whole) and path and path[0] in whole.schema.names]
            columns = {path: _column(whole.column(path[0]), path[1:], self._times) for path in paths}
            tables.append(ColumnTable(columns, *spread(np.array(index), list(map(len, parts)))))
        return tables

    def load(self, message: bytes) -> Any:
        return _block(load_table(message), 0)

    def quote_elements(self, message: bytes) -> Sequence[bytes]:
        return _Rows(load_table(message))


def _block(table: Any, index: int) -> list[dict[str, Any]]:
    rows = table.slice(index * _BLOCK_ROWS, _BLOCK_ROWS)
    columns = {name: _as_objects(rows[name]) for name in rows.schema.names[:_QUOTED_COLUMNS]}
    return [
        {name: column[at] for name, column in columns.items() if column[at] is not _UNREADABLE}
        for at in range(len(rows))
    ]


class _Rows(Sequence[bytes]):
    """Only the blocks of rows that are quoted become objects."""

    def __init__(self, table: Any) -> None:
        self._size, self._block = len(table), lru_cache(1)(partial(_block, table))

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, at: Any) -> Any:
        return as_json(self._block(at // _BLOCK_ROWS)[at % _BLOCK_ROWS])
