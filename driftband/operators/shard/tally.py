"""Each stream's lifetime coverage and width, at its lowest level."""

import numpy as np

from driftband.jit import kernel
from driftband.operators.steps import NOT_PUBLISHED, Judged
from driftband.schemas.batches import Status

TALLY = np.dtype(
    [
        ("matched", "i8"),
        ("judged", "i8"),
        ("covered", "i8"),
        ("finite", "i8"),
        ("mean_width", "f8"),
        ("level", "f8"),
    ]
)
_WARMUP = int(Status.WARMUP)


@kernel
def _add(
    tally: np.ndarray,
    streams: np.ndarray,
    level: float,
    status: np.ndarray,
    covered: np.ndarray,
    width: np.ndarray,
) -> None:
    for row in range(len(streams)):
        stream = tally[streams[row]]
        stream.matched += 1
        stream.level = level
        if status[row, 0] != _WARMUP and status[row, 0] != NOT_PUBLISHED:
            stream.judged += 1
            stream.covered += covered[row, 0]
            if np.isfinite(width[row]):
                stream.finite += 1
                stream.mean_width += (width[row] - stream.mean_width) / stream.finite


def add_to_tally(tally: np.ndarray, streams: np.ndarray, level: float, judged: Judged) -> None:
    if judged.classes is None:
        with np.errstate(all="ignore"):
            width = judged.upper[:, 0] - judged.lower[:, 0]
    else:
        width = np.array([len(classes or ()) for classes in judged.classes[:, 0].tolist()], float)
    _add(tally, streams, level, judged.status, judged.covered, width)
