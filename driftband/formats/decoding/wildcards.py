"""Paths in which `*` stands for any field's name."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import reduce
from typing import Any

from driftband.formats.decoding.tables import Path, child
from driftband.schemas.settings.formats import ANY

_NUMBERS = (float, int, Decimal)
_NUMERAL = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


def numbers(value: Any, path: Path, names: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each number at the end of the path, after the names for which its wildcards stand.

    A number in text counts only where the path names its field, since a tag such as "7" is no reading.
    """
    if not path:
        if type(value) in _NUMBERS or (type(value) is str and _NUMERAL.fullmatch(value)):
            yield names, value
    elif path[0] != ANY:
        yield from numbers(child(value, path[0]), path[1:], names)
    elif isinstance(value, dict) and len(path) == 1:
        yield from [((*names, str(name)), inner) for name, inner in value.items() if type(inner) in _NUMBERS]
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from numbers(inner, path[1:], (*names, str(name)))


def filled(path: Path, names: Path) -> Path:
    """The path with these names for its wildcards, as far as they go."""
    rest = iter(names)
    return tuple(next(rest, ANY) if name == ANY else name for name in path)


def follow(value: Any, path: Path, names: Path) -> Any:
    return reduce(child, filled(path, names), value)
