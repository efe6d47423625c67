"""Arrays with one row for each stream, series or waiting record, which grow as those arrive."""

import numpy as np

# Between these sizes an array grows fourfold: copying it is dear, and pages take no memory until they are written.
_BOLD_BYTES = 2**22, 2**28


def grown(array: np.ndarray, rows: int, fill: object = 0) -> np.ndarray:
    """Return `array` if it has `rows` rows, else a longer copy whose new rows hold `fill`."""
    if rows <= len(array):
        return array
    bold = fill == 0 and array.dtype != object and _BOLD_BYTES[0] < array.nbytes < _BOLD_BYTES[1]
    longer = np.zeros((max(rows, len(array) * 4 if bold else len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    # Untouched zero pages take no memory.
    if fill != 0:
        longer[len(array) :] = fill
    return longer


class Pool:
    """Hands out row numbers, the most recently returned first, so that the rows in use stay few and cached."""

    def __init__(self) -> None:
        self.size = 0  # every row in use is below this
        self._free = np.empty(0, np.int32)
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


def places(rows: np.ndarray, size: int) -> np.ndarray:
    """For each number below `size`, where it stands in `rows`, or -1."""
    found = np.full(size, -1, np.int32)
    found[rows] = np.arange(len(rows))
    return found


def with_fields(records: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Records stored by an earlier release, as `dtype`. Fields that they lack are zero."""
    found = np.zeros(records.shape, dtype)
    for name in set(records.dtype.names or ()) & set(dtype.names or ()):
        found[name] = records[name]
    return found
