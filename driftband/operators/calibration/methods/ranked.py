"""A window that also knows its order, for the methods that read quantiles off it.

After `recent`'s ring of scores, a row has a ring of their weights, and the ring's places by ascending score.
"""

import math

import numpy as np

from driftband.jit import inlined
from driftband.operators.calibration.methods import recent
from driftband.operators.calibration.methods.interface import Feedback, Series, Task
from driftband.operators.calibration.methods.recent import HEADER, NEXT, SIZE
from driftband.schemas.settings.calibration import MethodSettings

TAIL_SCORES = 20  # that a default window has beyond the highest level's quantile
MOST_RATE_RATIO = 4  # of a working miss rate to the promised one


def capacity(settings: MethodSettings, task: Task) -> int:
    return settings.window or max(recent.DEFAULT_WINDOW, recent.size_for_tail(task, TAIL_SCORES))


@inlined
def rings(row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores, weights and order."""
    length = (len(row) - HEADER) // recent.RANKED_RINGS
    return row[HEADER:][:length], row[HEADER + length :][:length], row[HEADER + 2 * length :]


@inlined
def remember(series: Series, feedback: Feedback) -> None:
    for side in range(len(series.window)):
        row, score = series.window[side], feedback.scores[side]
        scores, weights, order = rings(row)
        size, place = int(row[SIZE]), int(row[NEXT])
        # The gap that the new score fills starts where the dropped one stood, and slides to where it belongs.
        gap = size
        if size == len(scores):
            gap = 0
            while order[gap] != place:
                gap += 1
        size = min(size + 1, len(scores))
        while gap > 0 and scores[int(order[gap - 1])] > score:
            order[gap] = order[gap - 1]
            gap -= 1
        while gap < size - 1 and scores[int(order[gap + 1])] < score:
            order[gap] = order[gap + 1]
            gap += 1
        scores[place], weights[place], order[gap] = score, feedback.weight, place
        row[SIZE], row[NEXT] = size, (place + 1) % len(scores)


@inlined
def quantile(series: Series, track: int, miss_rate: float) -> float:
    """The `ceil((n + 1) * (1 - miss_rate))`-th smallest score; infinite past the last."""
    row, sign = recent.side_of(series, track)
    scores, _, order = rings(row)
    size = int(row[SIZE])
    rank = max(1, recent.conformal_rank(size, miss_rate))
    return math.inf if rank > size else sign * scores[int(order[rank - 1 if sign > 0 else size - rank])]


@inlined
def highest_rate(miss_rate: float) -> float:
    """How far a default step may raise a working miss rate. Ties would raise it to 1, a long way back."""
    return min(MOST_RATE_RATIO * miss_rate, (1 + miss_rate) / 2)
