"""The window of a series' latest scores.

Each row of `Series.window` is a header and a ring of scores; `ranked` adds to it. Mirrored sides share a row.
"""

import math

import numpy as np

from driftband.jit import inlined, part
from driftband.operators.calibration.methods.interface import Feedback, Series, Task

# The header: how many scores there are, the place of the next one, and the least and greatest.
SIZE, NEXT, LOW, HIGH, HEADER = range(5)
DEFAULT_WINDOW = 100
RANKED_RINGS = 3  # scores, weights and order
# Slack for rounding. Without it 20 * 0.95 has the ceiling 20. Dividing by a small miss rate errs by more.
ROUNDING, QUOTIENT_ROUNDING = 1e-9, 1e-6
# A linear congruential step between pivots. Taken in order, a trend would cost one pass a score.
_PIVOT_FACTOR, _PIVOT_OFFSET = 31, 17


def size_for_tail(task: Task, tail: int) -> int:
    """The window that has `tail` scores beyond the highest level's quantile."""
    return math.ceil(tail / task.miss_rates.min() - QUOTIENT_ROUNDING)


def width(capacity: int, ranked: bool) -> int:
    return HEADER + capacity * (RANKED_RINGS if ranked else 1) if capacity else 0


def resized(rows: np.ndarray, capacity: int, ranked: bool) -> np.ndarray:
    """The same windows at another capacity, keeping the newest scores."""
    before = (rows.shape[-1] - HEADER) // (RANKED_RINGS if ranked else 1)
    after = np.zeros((*rows.shape[:-1], width(capacity, ranked)))
    for old, new in zip(rows.reshape(-1, rows.shape[-1]), after.reshape(-1, after.shape[-1]), strict=True):
        size = min(int(old[SIZE]), capacity)
        if size:
            places = HEADER + (int(old[NEXT]) - size + np.arange(size)) % before
            scores = old[places]
            new[: HEADER + size] = size, size % capacity, scores.min(), scores.max(), *scores
            if ranked:
                new[HEADER + capacity :][:size] = old[places + before]
                new[HEADER + 2 * capacity :][:size] = scores.argsort()
    return after


@inlined
def remember(series: Series, feedback: Feedback) -> None:
    for side in range(len(series.window)):
        row, score = series.window[side], feedback.scores[side]
        capacity, size, place = len(row) - HEADER, int(row[SIZE]), int(row[NEXT])
        dropped = row[HEADER + place]
        row[HEADER + place] = score
        row[NEXT] = place + 1 if place + 1 < capacity else 0
        row[SIZE] = min(size + 1, capacity)
        low, high = min(row[LOW], score), max(row[HIGH], score)
        if size == 0 or (size == capacity and dropped != score and (dropped <= low or dropped >= high)):
            low = high = score
            for index in range(size):
                low, high = min(low, row[HEADER + index]), max(high, row[HEADER + index])
        row[LOW], row[HIGH] = low, high


@inlined
def side_of(series: Series, track: int) -> tuple[np.ndarray, float]:
    """A track's row of the window, and the sign that turns its entries into the track's scores."""
    side = track & (series.sides - 1)
    return series.window[0 if series.mirrored else side], -1.0 if series.mirrored and side else 1.0


@inlined
def extremes(series: Series, track: int) -> tuple[float, float]:
    row, sign = side_of(series, track)
    return (row[LOW], row[HIGH]) if sign > 0 else (-row[HIGH], -row[LOW])


@inlined
def spread(series: Series, track: int) -> float:
    row = side_of(series, track)[0]
    return row[HIGH] - row[LOW]


@inlined
def conformal_rank(size: int, miss_rate: float) -> int:
    """Which smallest of `size` scores a new one exceeds at `miss_rate` at most. It may be `size + 1`."""
    return math.ceil((size + 1) * (1 - miss_rate) - ROUNDING)


@part
def kth_largest(scores: np.ndarray, sign: float, wanted: int) -> float:
    """Quickselect without a copy: the answer stays strictly between two scores that close in on it."""
    low, high, start = -math.inf, math.inf, 0
    while True:
        while not low < sign * scores[start] < high:
            start = start + 1 if start + 1 < len(scores) else 0
        pivot, above, equal = sign * scores[start], 0, 0
        for index in range(len(scores)):
            above += sign * scores[index] > pivot
            equal += sign * scores[index] == pivot
        if above >= wanted:
            low = pivot
        elif above + equal < wanted:
            high = pivot
        else:
            return pivot
        start = (start * _PIVOT_FACTOR + _PIVOT_OFFSET) % len(scores)


@inlined
def quantile(series: Series, track: int, miss_rate: float) -> float:
    """The window's conformal quantile, or its largest score if it is too short for one."""
    row, sign = side_of(series, track)
    size = int(row[SIZE])
    rank = max(1, min(conformal_rank(size, miss_rate), size))
    return kth_largest(row[HEADER : HEADER + size], sign, size + 1 - rank)
