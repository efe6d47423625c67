"""Finds columns by name."""

from collections.abc import Sequence
from pathlib import Path

from driftband.errors import UserError
from driftband.formats.files.blocks import Format
from driftband.formats.files.cells import columns_at
from driftband.schemas.settings.formats import Side, split_path

TIME_NAMES = ("ts", "timestamp", "datetime", "time", "date", "ds")
_LISTED = 20


def folded(name: str) -> str:
    return name.strip().casefold()


class Header:
    def __init__(self, path: Path, file: Format) -> None:
        self._path, self._names, self.sampled = path, file.names, file.sampled

    def others(self, used: Sequence[str]) -> list[str]:
        return [source for name in self._names if name and (source := _source(name)) not in used]

    def find(self, name: str) -> str | None:
        """The path of the column with this name, in any letter case."""
        matches = [n for n in self._names if n == name] or [n for n in self._names if folded(n) == folded(name)]
        if len(matches) > 1:
            raise UserError(f"{self._path} has {len(matches)} columns named {name}; rename all but one")
        if matches:
            return _source(matches[0])
        return name if name == "probs" and columns_at((name,), self._names) else None

    def time(self, side: Side) -> str | None:
        name = next(filter(None, map(self.find, TIME_NAMES)), None)
        if name and folded(name) == "time" and (date := self.find("date")):
            raise UserError(
                f'{self._path} has columns {date} and {name}; set {side}.ts to one, or to "{date}+{name}" for both'
            )
        return name

    def has_time_besides(self, source: str) -> bool:
        return any(self.find(name) for name in TIME_NAMES if name not in folded(source).split("+"))

    def resolve(self, source: str, setting: str) -> str:
        path = split_path(source)
        if source[0] in "$=" or source == "*":
            return source
        if found := self.find(".".join(path)):
            return found
        if not (self.sampled or columns_at(path, self._names)):
            raise self.lacks(source, setting)
        return source

    def lacks(self, name: str, setting: str) -> UserError:
        return UserError(f"{self._path} has no column {name!r}, only {listed(self._names)}; name it with {setting}")


def listed(names: Sequence[str]) -> str:
    shown = [repr(name[:40]) for name in names if name]
    return ", ".join(shown[:_LISTED]) + (", ..." if len(shown) > _LISTED else "")


def _source(name: str) -> str:
    return name.replace(".", "\\.")
