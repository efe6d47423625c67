"""Numbers for the models, horizons and levels that outcomes have."""

import itertools
from typing import NamedTuple, Protocol

import numpy as np


class Variant(NamedTuple):
    model: str | None
    horizon: int | float | str | None
    level: float
    classes: bool


class _Rows(Protocol):
    level: np.ndarray
    lower: np.ndarray
    model: np.ndarray | None
    horizon: np.ndarray | None


class Variants(dict[tuple, int]):
    """Looking up a new one numbers it. No number is used twice."""

    issued = 0

    def __missing__(self, variant: tuple) -> int:
        self[variant], self.issued = self.issued, self.issued + 1
        return self[variant]

    def number(self, rows: _Rows) -> np.ndarray:
        is_set, levels = np.isnan(rows.lower), rows.level
        if rows.model is None and rows.horizon is None and (is_set.all() or not is_set.any()):
            numbers = np.empty(len(levels), np.int64)
            for level in levels[:1] if (levels == levels[:1]).all() else np.unique(levels):
                numbers[levels == level] = self[None, None, float(level), bool(is_set[0])]
            return numbers
        names = (itertools.repeat(None) if c is None else c.tolist() for c in (rows.model, rows.horizon))
        variants = zip(*names, levels.tolist(), is_set.tolist(), strict=False)
        return np.fromiter(map(self.__getitem__, variants), np.int64, len(levels))

    def by_number(self) -> dict[int, Variant]:
        return {number: Variant(*variant) for variant, number in self.items()}

    def keep(self, numbers: set[int]) -> None:
        for variant in [variant for variant, number in self.items() if number not in numbers]:
            del self[variant]
