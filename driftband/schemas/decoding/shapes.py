"""The shape that a topic's JSON has had so far, as a msgspec Struct that holds it to that shape.

A field that has never been seen costs nothing until a message has it. A message that does not fit is parsed
into dicts instead, and if it proves valid the shape widens. Both ways give the same values, so what has been
learnt changes only the speed.
"""

from collections.abc import Callable, Collection
from functools import reduce
from operator import or_
from typing import Annotated, Any, TypedDict

import msgspec
import numpy as np

from driftband.schemas.decoding.tables import NULL, Checked, Column, Path, Table
from driftband.schemas.limits import MAX_NAME

_SCALARS: dict[type, Any] = {kind: kind for kind in (NULL, bool, int, float)}
_SCALARS[Checked] = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME)]


def _branches(paths: Collection[Path], parent: Path) -> list[Path]:
    return list(dict.fromkeys(path[: len(parent) + 1] for path in paths if path[: len(parent)] == parent))


def fits_a_struct(paths: Collection[Path]) -> bool:
    """Not when a path has an index, lies inside another, or has a name msgspec cannot take."""
    for name in (name for path in paths for name in path):
        if name.isdecimal() or '"' in name or "\\" in name or not name.isprintable():
            return False
    return not any(path[:depth] in paths for path in paths for depth in range(len(path)))


def loose_type(paths: Collection[Path], parent: Path = ()) -> Any:
    """Dicts with the mapped fields alone, of any type: all else is skipped just as the Struct skips it."""
    fields = {b[-1]: Any if b in paths else loose_type(paths, b) | None for b in _branches(paths, parent)}
    return TypedDict("Record", fields, total=False)  # type: ignore[operator]


class Shape:
    def __init__(self, paths: Collection[Path]) -> None:
        self.kinds: dict[Path, set[type]] = {path: set() for path in paths}
        self.getters: dict[Path, Callable[[list[Any]], list[Any]]] = {}
        # The Struct starts with only the fields seen, and refuses all others. Once records have others, it
        # skips those, and must then list the mapped fields that it has not seen in order to refuse them.
        self._skips_unknown = False
        self.struct = self._struct((), "")

    @property
    def is_exact(self) -> bool:
        """What fits can be no deeper than the Struct."""
        return not self._skips_unknown and all(kinds <= _SCALARS.keys() for kinds in self.kinds.values())

    def learn(self, table: Table) -> bool:
        """Widen to fit these records, which did not fit, and say whether that changed anything."""
        before = sum(map(len, self.kinds.values()))
        for path, kinds in self.kinds.items():
            column = table.column(path)
            kinds |= column.kinds - {str} if column else {NULL}
            if column and str in column.kinds:
                sizes = {len(value) for value in column.values if type(value) is str}
                kinds.add(Checked if min(sizes) > 0 and max(sizes) <= MAX_NAME else str)
            if float in kinds:
                kinds.add(int)  # or msgspec would turn an integer into a float
        if sum(map(len, self.kinds.values())) == before:
            if self._skips_unknown:
                return False
            self._skips_unknown = True
        self.struct = self._struct((), "")
        return True

    def _struct(self, parent: Path, prefix: str) -> Any:
        fields: list[tuple[str, Any, Any]] = []
        for index, branch in enumerate(_branches(self.kinds, parent)):
            name, kinds = f"field{index}", self.kinds.get(branch)
            default: Any = None if kinds and NULL in kinds else msgspec.NODEFAULT
            if kinds is None:
                kind = self._struct(branch, f"{prefix}{name}.")
                if not any(field.required for field in msgspec.structs.fields(kind)):
                    default = kind()
            elif kinds - {NULL}:
                kind = reduce(or_, map(_SCALARS.__getitem__, kinds)) if kinds <= _SCALARS.keys() else Any
                # Twice as quick as attrgetter. The text holds generated names only.
                self.getters[branch] = eval(f"lambda records: [one.{prefix}{name} for one in records]")
            elif self._skips_unknown:
                kind = None
            else:
                continue
            fields.append((name, kind, msgspec.field(name=branch[-1], default=default)))
        options: dict[str, Any] = {"kw_only": True, "frozen": True, "gc": False}
        return msgspec.defstruct("Record", fields, forbid_unknown_fields=not self._skips_unknown, **options)


class StructTable(Table):
    def __init__(self, shape: Shape, records: list[Any], message: np.ndarray, element: np.ndarray | None) -> None:
        super().__init__(records, message, element)
        self.shape = shape

    def column(self, path: Path) -> Column | None:
        if (getter := self.shape.getters.get(path)) is None:
            return None
        values, kinds = getter(self.records), self.shape.kinds[path]
        return Column(values, kinds) if NULL not in kinds and kinds <= _SCALARS.keys() else Column.scan(values)
