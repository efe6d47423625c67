"""Arrays with one row for each stream, series or waiting record, which grow as those arrive."""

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
