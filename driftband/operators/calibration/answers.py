"""What `Calibrator` returns."""

from typing import NamedTuple

import numpy as np

from driftband.schemas.batches import Status


class Interval(NamedTuple):
    """Bounds are inclusive. An unbounded side is infinite."""

    lower: float
    upper: float
    center: float
    status: str


class ClassSet(NamedTuple):
    classes: list[str]
    status: str


class Bands(NamedTuple):
    """One row a prediction. With a list of levels, all but `center` have one column a level."""

    lower: np.ndarray
    upper: np.ndarray
    center: np.ndarray
    status: np.ndarray  # int8 Status

    @classmethod
    def blank(cls, rows: int, levels: int) -> "Bands":
        """As for rows with no prediction."""
        unbounded = np.full((rows, levels), np.inf)
        return cls(-unbounded, unbounded, np.full(rows, np.nan), np.full((rows, levels), Status.WARMUP, np.int8))
