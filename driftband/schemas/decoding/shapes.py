"""The shape that a topic's JSON has had so far, as a msgspec Struct that holds it to that shape.

A field that has never been seen is typed `None`, so it costs nothing until a message has it. A message that
does not fit is parsed into dicts instead, and if it proves valid the shape widens. Both ways give the same
values, so what has been learnt changes only the speed.
"""

from collections.abc import Callable, Collection
from functools import reduce
from operator import attrgetter, or_
from typing import Annotated, Any, TypedDict

import msgspec
import numpy as np

from driftband.schemas.decoding.tables import Checked, Column, Path, Table
from driftband.schemas.limits import MAX_NAME

_NULL = type(None)
_STRICT: dict[type, Any] = {
    _NULL: _NULL,
    bool: bool,
    int: int,
    float: float,
    Checked: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME)],
}


def _branches(paths: Collection[Path], parent: Path) -> list[Path]:
    depth = len(parent)
    return sorted({path[: depth + 1] for path in paths if path[:depth] == parent})


def fits_a_struct(paths: Collection[Path]) -> bool:
    """Not when a path has a wildcard or an index, lies inside another, or has a name msgspec cannot take."""
    names = {name for path in paths for name in path}
    odd = any(
        name == "*" or name.isdecimal() or '"' in name or "\\" in name or not name.isprintable()
        for name in names
    )
    return not odd and not any(path[:depth] in paths for path in paths for depth in range(len(path)))


def loose_type(paths: Collection[Path], parent: Path = ()) -> Any:
    """Dicts with the mapped fields alone, of any type: all else is skipped just as the Struct skips it."""
    fields = {b[-1]: Any if b in paths else loose_type(paths, b) | None for b in _branches(paths, parent)}
    return TypedDict("Record", fields, total=False)  # type: ignore[operator]


class Shape:
    def __init__(self, paths: Collection[Path]) -> None:
        self.kinds: dict[Path, set[type]] = {path: set() for path in paths}
        self.getters: dict[Path, Callable[[Any], Any]] = {}
        self.struct: Any = None

    def learn(self, table: Table) -> bool:
        """Widen to fit these records, and say whether that changed anything."""
        before = sum(map(len, self.kinds.values()))
        for path, kinds in self.kinds.items():
            column = table.column(path)
            kinds |= column.kinds - {str} if column else {_NULL}
            if column and str in column.kinds:
                sizes = {len(value) for value in column.values if type(value) is str}
                kinds.add(Checked if min(sizes) > 0 and max(sizes) <= MAX_NAME else str)
            if float in kinds:
                kinds.add(int)  # or msgspec would turn an integer into a float
        if changed := sum(map(len, self.kinds.values())) > before:
            self.struct = self._struct((), "")
        return changed

    def _struct(self, parent: Path, prefix: str) -> Any:
        fields: list[tuple[str, Any, Any]] = []
        for index, branch in enumerate(_branches(self.kinds, parent)):
            name, default = f"field{index}", msgspec.NODEFAULT
            if (kinds := self.kinds.get(branch)) is not None:
                kind = reduce(or_, map(_STRICT.__getitem__, kinds)) if kinds <= _STRICT.keys() else Any
                default = None if _NULL in kinds else default  # type: ignore[assignment]
                self.getters[branch] = attrgetter(prefix + name)
            else:
                kind = self._struct(branch, f"{prefix}{name}.")
                if not any(field.required for field in msgspec.structs.fields(kind)):
                    default = kind()
            fields.append((name, kind, msgspec.field(name=branch[-1], default=default)))
        return msgspec.defstruct("Record", fields, kw_only=True, frozen=True, gc=False)


class StructTable(Table):
    def __init__(
        self, shape: Shape, records: list[Any], message: np.ndarray, element: np.ndarray | None
    ) -> None:
        super().__init__(records, message, element)
        self.shape = shape

    def column(self, path: Path) -> Column | None:
        kinds = self.shape.kinds[path]
        if _NULL in kinds and len(kinds) == 1:
            return None
        values = list(map(self.shape.getters[path], self.records))
        return (
            Column(values, kinds) if _NULL not in kinds and kinds <= _STRICT.keys() else Column.scan(values)
        )
