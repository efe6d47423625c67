"""Finds columns by name, and by what their first cells hold."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from driftband.errors import UserError
from driftband.formats.files.blocks import Format
from driftband.formats.files.cells import MISSING, columns_at
from driftband.formats.files.numbers import is_number
from driftband.schemas.settings.formats import InputSettings, Side, alternatives, escaped, split_path

TIME_NAMES = ("ts", "timestamp", "datetime", "time", "date", "ds")
_BLANK = frozenset(MISSING)
_LISTED, _LISTED_CHARACTERS = 20, 40  # names in a message, and of each
_DATE = re.compile(
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?![.\d])|\d{4}-\d\d$|\d{8}T"  # in digits
    r"|(?:\d\d?[-. ]+)?(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[-., \d]+\d{4}"
    r"|1\d{9}(?:\d{3})*$"  # an epoch number, from 2001 to 2033
)
_ROW_NUMBERS = re.compile(r"Unnamed: \d+|index|level_0|__index_level_\d+__")  # as pandas names them


def folded(name: str) -> str:
    return name.strip().casefold()


def is_date(cell: Any) -> bool:
    return isinstance(cell, date) or (type(cell) in (str, int) and bool(_DATE.match(str(cell))))


class Header:
    def __init__(self, path: Path, file: Format, *mappings: InputSettings) -> None:
        """A column that one of the mappings ignores is found only when a setting names it."""
        self.path, self._file, self._names, self.sampled = path, file, file.names, file.sampled
        self._ignored = {name for name in file.names if any(mapping.ignores(name) for mapping in mappings)}
        self._by_fold: dict[str, list[str]] = {}
        for name in file.names:
            self._by_fold.setdefault(folded(name), []).append(name)

    def cells(self, source: str) -> list[Any]:
        """The first of a column's cells, but for the blank."""
        cells = self._file.first_cells.get(".".join(split_path(source)), ())
        return [cell for cell in cells if cell is not None and not (isinstance(cell, str) and cell in _BLANK)]

    def others(self, used: Sequence[str | None]) -> list[str]:
        names = (
            name for name in self._names if name and name not in self._ignored and not _ROW_NUMBERS.fullmatch(name)
        )
        taken = {name for source in used if source for name in columns_at(split_path(source), self._names)}
        return [escaped(name) for name in names if name not in taken]

    def numeric(self, used: Sequence[str | None]) -> list[str]:
        """The other columns that hold numbers, by name. A sensor may begin late or with errors, so one will do."""

        def holds_numbers(cells: list[Any]) -> bool:
            return not cells or any(
                type(c) in (int, float, Decimal) or (type(c) is str and is_number(c)) for c in cells
            )

        found = [source for source in self.others(used) if holds_numbers(self.cells(source))]
        for source, count in Counter(found).items():
            if count > 1:
                raise self._repeated(source, count)
        return sorted(found)

    def holds_dates(self, source: str) -> bool:
        cells = self.cells(source)
        return 2 * sum(map(is_date, cells)) > len(cells)

    def find(self, *names: str) -> str | None:
        """The path of the column with the first of these names that one has, in any letter case."""
        return next(filter(None, (self._find(name, self._ignored) for name in names)), None)

    def _find(self, name: str, ignored: set[str]) -> str | None:
        alike = [other for other in self._by_fold.get(folded(name), ()) if other not in ignored]
        matches = [other for other in alike if other == name] or alike
        if len(matches) > 1:
            raise self._repeated(name, len(matches))
        if matches:
            return escaped(matches[0])
        return name if name == "probs" and columns_at((name,), self._names) else None

    def time(self, side: Side) -> str | None:
        name = self.find(*TIME_NAMES)
        if name and folded(name) == "time" and (day := self.find("date")):
            raise UserError(
                f'{self.path} has columns {day} and {name}; set {side}.ts to one, or to "{day}+{name}" for both'
            )
        return name

    def has_time_besides(self, source: str) -> bool:
        return any(self.find(name) for name in TIME_NAMES if name not in folded(source).split("+"))

    def resolve(self, source: str, setting: str) -> str:
        path = split_path(source)
        if source[0] in "$=" or source == "*":
            return source
        if found := self._find(name := ".".join(path), set()) or self._find(self._file.aliases.get(name, name), set()):
            return found
        if len(places := alternatives(source)[1:]) > 0:
            return "|".join(self.resolve(place, setting) for place in places)
        if not (self.sampled or columns_at(path, self._names)):
            raise self.lacks(source, setting)
        return source

    def lacks(self, name: str, setting: str) -> UserError:
        return UserError(f"{self.path} has no column {name!r}, only {listed(self._names)}; name it with {setting}")

    def _repeated(self, name: str, count: int) -> UserError:
        return UserError(f"{self.path} has {count} columns named {name}; rename all but one")


def listed(names: Sequence[str], most: int = _LISTED) -> str:
    shown = [repr(name[:_LISTED_CHARACTERS]) for name in names if name]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")
