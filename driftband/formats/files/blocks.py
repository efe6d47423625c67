"""What every file format gives: its column names, and its rows a block at a time."""

import gzip
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from types import MappingProxyType
from typing import IO, Any, NamedTuple

import numpy as np

from driftband.errors import UserError
from driftband.formats.decoding.tables import Table
from driftband.schemas.settings.formats import InputSettings, Side

SAMPLED_ROWS = 1_000  # from which a file's columns are recognised
_GZIP = b"\x1f\x8b"


class Role(IntEnum):
    """What a column is read as. A column with two uses takes the later role."""

    CARRIED = 0
    ID = 1
    NAME = 2  # of a stream or model, so there are few distinct ones
    HORIZON = 3
    PROBS = 4
    CLASS = 5  # a label beside class probabilities
    TRUTH = 6  # a label that may be a number or a class
    NUMBER = 7
    TIME = 8
    TIME_AND_ID = 9


class Request(NamedTuple):
    """The columns to read, by path, and the side whose rules apply to them."""

    roles: dict[tuple[str, ...], Role]
    side: Side
    mapping: InputSettings
    comparable: Collection[tuple[str, ...]] = ()  # the columns that must share a unit


class BadLine(NamedTuple):
    line: int
    reason: str
    record: str


class Block(NamedTuple):
    table: Table  # its `message` counts the rows from 0
    lines: np.ndarray  # where each row starts in the file
    quote: Callable[[int], str]  # a row as it was written
    bad_lines: list[BadLine]  # lines that gave no row
    progress: float
    units: Collection[str] = ()  # those that its columns of numbers keep to


class Format(ABC):
    names: list[str]
    first_cells: dict[str, list[Any]]  # by name, from the first `SAMPLED_ROWS` or so
    sampled = False  # the names come from the first rows, so there may be more
    header_lines = range(0)
    aliases: Mapping[str, str] = MappingProxyType({})

    @abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]: ...


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
    """The file's bytes, unzipped if need be, and a function that gives the share of them read."""
    with path.open("rb") as raw:
        size = path.stat().st_size
        content = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(_GZIP) else raw
        try:
            yield content, lambda: raw.tell() / size  # type: ignore[misc]
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise UserError(f"{path} is not a whole gzip file ({error}); copy or pack it again") from None
