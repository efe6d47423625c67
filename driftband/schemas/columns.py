"""Columns of equal length. Each is a numpy array or `Texts`, or `None` when it is optional and no row has it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import is_not
from typing import Any, Self

import numpy as np

from driftband.schemas.texts import Texts

NO_TIME = np.iinfo(np.int64).min
BLANK = {"b": False, "f": np.nan, "i": NO_TIME, "u": 0, "O": None}  # by the kind of a column


def objects(values: Iterable[Any], count: int = -1) -> np.ndarray:
    """A one-dimensional object column, even when the values are tuples or lists."""
    return np.fromiter(values, object, count)


def given(column: Texts | np.ndarray | list[Any]) -> np.ndarray:
    """The rows that are not `None`."""
    if isinstance(column, Texts):
        return column.given()
    return np.frombuffer(bytearray(map(is_not, column, repeat(None))), bool)


@dataclass(slots=True)
class Columns:
    """The first is never `None`."""

    def columns(self) -> dict[str, Any]:
        return {name: c for name in self.__dataclass_fields__ if (c := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.__dataclass_fields__))))

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: column[rows] for name, column in self.columns().items()})

    def pieces(self, rows: int) -> list[Self]:
        size = len(self)
        return [self] if size <= rows else [self.take(slice(start, start + rows)) for start in range(0, size, rows)]

    @classmethod
    def concat(cls, batches: Sequence[Self]) -> Self:
        """Join one or more batches end to end. Rows that lacked an optional column get its blank."""
        if len(batches) == 1:
            return batches[0]
        parts = [batch.columns() for batch in batches]
        joined = {}
        for name, sample in {name: column for part in parts for name, column in part.items()}.items():
            pieces = [
                part[name] if name in part else np.full(len(batch), BLANK[sample.dtype.kind], sample.dtype)
                for part, batch in zip(parts, batches, strict=True)
            ]
            joined[name] = (
                sample.concat(list(map(sample.of, pieces))) if isinstance(sample, Texts) else np.concatenate(pieces)
            )
        return cls(**joined)
