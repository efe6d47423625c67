"""Finds the period of a sequence, and recalls what it did at this phase of earlier cycles.

The period is the lag with the highest discounted autocorrelation. That is computed on *marks*, values clipped
and rounded to a byte, so an outlier has one vote and a block of labels takes a few vector instructions a lag.
"""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, clip, record

BLOCK = 64  # labels between searches
SHORTEST = 4
MOST_CYCLES = 8
RATE = 0.08  # a block's weight in a lag's correlation
LOYALTY = 1.15  # the lead that a lag needs to replace the period
SMOOTH_LAGS = 16  # a shorter lag must beat half of itself, or it only shows that the sequence is smooth
LARGEST_MARK, MARK_STEPS = 5.0, 4.0  # BLOCK * (5 * 4) ** 2 fits in an int16


def layout(longest: int) -> np.dtype:
    return record(
        period=np.int32,  # 0 until one is found
        values=(np.float32, longest),  # a ring
        correlations=(np.int16, longest + 1),  # by lag
        marks=(np.int8, longest + BLOCK),  # oldest first; the last BLOCK are being filled
    )


@part
def _search(marks: np.ndarray, correlations: np.ndarray, period: int) -> int:
    longest = len(correlations) - 1
    block, best, highest = marks[longest:], 0, 0.0
    for lag in range(SHORTEST // 2, longest + 1):
        earlier, total = marks[longest - lag :], np.int32(0)
        for index in range(BLOCK):
            total = np.int32(total + block[index] * earlier[index])
        correlations[lag] += np.int16(RATE * (total - correlations[lag]))
        height = correlations[lag] - (max(correlations[lag // 2], 0) if lag < SMOOTH_LAGS else 0)
        merit = height * (LOYALTY if lag == period else 1.0)
        if lag >= SHORTEST and merit > highest:
            best, highest = lag, merit
    for index in range(longest):
        marks[index] = marks[index + BLOCK]
    return best


@part
def remember(rhythm: Record, index: int, value: float, mark: float) -> None:
    """Take value number `index`. `mark` is what should repeat, with a mean near 0 and a size near 1."""
    rhythm.values[index % len(rhythm.values)] = value
    rhythm.marks[len(rhythm.marks) - BLOCK + index % BLOCK] = np.rint(clip(mark, LARGEST_MARK) * MARK_STEPS)
    if index % BLOCK == BLOCK - 1:
        rhythm.period = _search(rhythm.marks[:], rhythm.correlations[:], rhythm.period)


@part
def echo(rhythm: Record, count: int, ahead: int, otherwise: float) -> float:
    """The mean of earlier cycles at the phase that comes `ahead` steps after the last of `count` values."""
    if rhythm.period == 0:
        return otherwise
    kept, back = len(rhythm.values), -ahead % rhythm.period
    total, cycles = 0.0, 0
    while cycles < MOST_CYCLES and back < min(kept, count):
        total += rhythm.values[(count - 1 - back) % kept]
        cycles, back = cycles + 1, back + rhythm.period
    return total / cycles if cycles else otherwise
