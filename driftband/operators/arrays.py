"""Arrays with one row for each stream, series or waiting record, which grow as those arrive."""

from typing import Any

import numpy as np


def grown(array: np.ndarray, rows: int, fill: object = 0) -> np.ndarray:
    """Return `array` if it has `rows` rows, else a longer copy whose new rows hold `fill`."""
    if rows <= len(array):
        return array
    longer = np.zeros((max(rows, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    # Untouched zero pages take no memory.
    if fill != 0:
        longer[len(array) :] = fill
    return longer


class Pool:
    """Hands out row numbers, the most recently returned first, so that the rows in use stay few and cached."""

    def __init__(self, snapshot: dict[str, Any] | None = None) -> None:
        self.size: int = snapshot["size"] if snapshot else 0  # every row in use is below this
        self._free = snapshot["free"] if snapshot else np.empty(0, np.int32)
        self._top = 0

    def peek(self, count: int) -> np.ndarray:
        """The rows that `take` would give."""
        if (short := count - (len(self._free) - self._top)) > 0:
            added = np.arange(self.size, self.size + short, dtype=np.int32)
            self._free, self._top = np.concatenate([self._free[self._top :], added]), 0
            self.size += short
        return self._free[self._top : self._top + count]

    def take(self, count: int) -> np.ndarray:
        rows = self.peek(count).copy()
        self._top += count
        return rows

    def release(self, rows: np.ndarray) -> None:
        if len(rows) > self._top:
            room = np.empty(self.size - len(self._free) + self._top, np.int32)
            self._free, self._top = np.concatenate([room, self._free[self._top :]]), len(room)
        self._free[self._top - len(rows) : self._top] = rows
        self._top -= len(rows)

    def snapshot(self) -> dict[str, Any]:
        return {"size": self.size, "free": self._free[self._top :].copy()}
