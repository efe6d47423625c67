"""Each stream's lifetime coverage and width, at its lowest level."""

import numpy as np

from driftband.jit import kernel
from driftband.operators.arrays import grown
from driftband.operators.steps import NOT_PUBLISHED, Judged
from driftband.schemas.batches import Status, widths

COVERAGE = np.dtype(
    [("matched", "i8"), ("judged", "i8"), ("covered", "i8"), ("finite", "i8"), ("mean_width", "f8"), ("level", "f8")]
)
_WARMUP = int(Status.WARMUP)


@kernel
def _add(
    coverage: np.ndarray, streams: np.ndarray, level: float, status: np.ndarray, covered: np.ndarray, width: np.ndarray
) -> None:
    for row in range(len(streams)):
        stream = coverage[streams[row]]
        stream.matched += 1
        stream.level = level
        if status[row, 0] != _WARMUP and status[row, 0] != NOT_PUBLISHED:
            stream.judged += 1
            stream.covered += covered[row, 0]
            if np.isfinite(width[row]):
                stream.finite += 1
                stream.mean_width += (width[row] - stream.mean_width) / stream.finite


class Coverage:
    def __init__(self) -> None:
        self.rows = np.empty(0, COVERAGE)

    def open(self, streams: np.ndarray) -> None:
        self.rows = grown(self.rows, int(streams.max()) + 1)
        self.rows[streams] = np.zeros(1, COVERAGE)

    def add(self, streams: np.ndarray, level: float, judged: Judged) -> None:
        lowest = None if judged.classes is None else judged.classes[:: judged.lower.shape[1]]
        width = widths(judged.lower[:, 0], judged.upper[:, 0], lowest)
        _add(self.rows, streams, level, judged.status, judged.covered, width)
