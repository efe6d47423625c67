"""Parsed records of any format, read a column at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence, Set
from copy import copy
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np

from driftband.schemas.columns import given
from driftband.schemas.limits import MAX_NAME
from driftband.schemas.texts import Texts
from driftband.schemas.texts.column import decoded
from driftband.schemas.times import Nanoseconds

Path = tuple[str, ...]
NULL: type = type(None)
WHOLE_MESSAGE = -1


class Refusal(NamedTuple):
    """A message, or one element of its array, that cannot be used."""

    message: int
    element: int  # WHOLE_MESSAGE when it is not in an array
    reason: str
    stream: str | None = None


class Checked:
    """Stands for `str` among a column's kinds when the parser has already held it to the rule for names."""


class Column(NamedTuple):
    values: Any  # a list; an array of {int}, {float} or {np.datetime64}; `Texts` of {Checked}; or `Nested`
    kinds: Set[type]  # every value has one of these types

    @classmethod
    def scan(cls, values: list[Any]) -> "Column | None":
        kinds = set(map(type, values))
        return None if kinds <= {NULL} else cls(values, kinds)

    @classmethod
    def of_utf8(cls, content: Any, sizes: np.ndarray) -> "Column":
        """From valid UTF-8 texts, laid end to end."""
        if sizes.min() > 0 and sizes.max() <= MAX_NAME:
            return cls(Texts.of_utf8(content, sizes), {Checked})
        return cls(decoded(content, sizes), {str})

    def take(self, rows: np.ndarray) -> "Column | None":
        if isinstance(self.values, list):
            return Column.scan(list(map(self.values.__getitem__, rows.tolist())))
        return Column(self.values[rows], self.kinds)

    def as_list(self) -> list[Any]:
        if isinstance(self.values, list):
            return self.values
        if np.datetime64 in self.kinds:
            return [None if time is None else Nanoseconds(time) for time in self.values.tolist()]
        return self.values.tolist()

    def present(self) -> np.ndarray:
        if NULL not in self.kinds:
            return np.ones(len(self.values), bool)
        return given(self.values)


class Nested:
    """A column of objects that all have these `names`, or with none of arrays, as a column for each member."""

    def __init__(self, names: list[str] | None, parts: list[Column]) -> None:
        self.names, self.parts = names, parts

    def __len__(self) -> int:
        return len(self.parts[0].values)

    def __getitem__(self, rows: Any) -> Any:
        chosen = np.atleast_1d(rows)
        taken = Nested(self.names, [part.take(chosen) or Column([None] * len(chosen), {NULL}) for part in self.parts])
        return taken if isinstance(rows, np.ndarray) else taken.tolist()[0]

    def tolist(self) -> list[Any]:
        rows = zip(*(part.as_list() for part in self.parts), strict=True)
        return list(map(list, rows) if self.names is None else map(dict, map(zip, repeat(self.names), rows)))


class Table(ABC):
    """Records, each with the index of its message and its place in that message's array, if it has one."""

    def __init__(self, records: Any, message: np.ndarray, element: np.ndarray | None = None) -> None:
        self.records, self.message, self.element = records, message, element

    def __len__(self) -> int:
        return len(self.message)

    @abstractmethod
    def column(self, path: Path) -> Column | None:
        """`None` when no record has a value there."""

    @abstractmethod
    def first_names(self) -> Set[str]:
        """Every name with which a path to some record's value begins."""

    def take(self, rows: np.ndarray) -> Self:
        part = copy(self)
        part.records, part.message = self._pick(rows), self.message[rows]
        part.element = None if self.element is None else self.element[rows]
        return part

    def refuse(self, reasons: Sequence[str], streams: Iterable[str | None] | None = None) -> list[Refusal]:
        """A refusal of each record."""
        elements = repeat(WHOLE_MESSAGE) if self.element is None else self.element.tolist()
        return list(map(Refusal, self.message.tolist(), elements, reasons, streams or repeat(None)))

    @abstractmethod
    def _pick(self, rows: np.ndarray) -> Any:
        """Those of the records."""


class ObjectTable(Table):
    """Records as plain dicts, lists and values."""

    _names: tuple[list[Any], set[str]] | None = None

    def column(self, path: Path) -> Column | None:
        if path and path[0] not in self.first_names() and not path[0].isdecimal():
            return None
        values = self.records
        for name in path:
            try:
                values = list(map(dict.get, values, repeat(name)))
            except TypeError:
                values = [child(value, name) for value in values]
        return Column.scan(values)

    def _pick(self, rows: np.ndarray) -> Any:
        return list(map(self.records.__getitem__, rows.tolist()))

    def first_names(self) -> set[str]:
        """One pass that spares a pass for each absent field."""
        if self._names is None or self._names[0] is not self.records:
            self._names = self.records, set().union(*filter(dict.__instancecheck__, self.records))
        return self._names[1]


class ColumnTable(Table):
    """Records that are already in columns, by path."""

    def column(self, path: Path) -> Column | None:
        return self.records.get(path)

    def first_names(self) -> set[str]:
        return {path[0] for path in self.records if path}

    def _pick(self, rows: np.ndarray) -> Any:
        return {path: column and column.take(rows) for path, column in self.records.items()}


class RowsOf(Table):
    """Rows of another table, perhaps each many times. Only the columns that are asked for are copied."""

    def __init__(self, table: Table, rows: np.ndarray) -> None:
        super().__init__(rows, table.message[rows], None if table.element is None else table.element[rows])
        self._table = table

    def column(self, path: Path) -> Column | None:
        column = self._table.column(path)
        return column and column.take(self.records)

    def first_names(self) -> Set[str]:
        return self._table.first_names()

    def _pick(self, rows: np.ndarray) -> Any:
        return self.records[rows]


def child(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return value.get(name)
    if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
        return value[int(name)]
    return getattr(value, "__dict__", {}).get(name)


class Envelopes(NamedTuple):
    """What Kafka gives beside each message."""

    keys: Callable[[], Sequence[Any]] | None
    timestamps: Callable[[], np.ndarray] | None
    read_keys: Callable[[list[Any]], list[Any]] = list
