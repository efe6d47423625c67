"""A histogram of signed errors. It has a bin for zero, and logarithmic bins on each side of that."""

import math

import numpy as np

from driftband.jit import inlined, part
from driftband.operators.calibration.methods.auto.common import Record, record

# Errors are in units of their expected size, so the bins reach from 1/256 of that to 4,096 times it.
BINS_AN_OCTAVE, SMALLEST, SIDE_BINS = 6, 2.0**-8, 120
BINS = 2 * SIDE_BINS + 1

STATE = record(
    total=np.float64,
    halved_at=np.float64,  # by its owner's clock
    extent=np.int64,  # no error has been more bins than this from zero's, so a search can start there
    counts=(np.float32, BINS),
)


@inlined
def bin_of(error: float) -> int:
    """Counted from zero's, with the error's sign."""
    if error == 0:
        return 0
    steps = min(max(BINS_AN_OCTAVE * math.log2(abs(error) / SMALLEST), 0.0), SIDE_BINS - 1)
    return (1 + int(steps)) * (1 if error > 0 else -1)


@inlined
def add(state: Record, number: int) -> None:
    state.counts[SIDE_BINS + number] += 1
    state.total, state.extent = state.total + 1, max(state.extent, abs(number))


@part
def halve(state: Record, now: float) -> None:
    state.total, state.halved_at = state.total / 2, now
    for place in range(BINS):
        state.counts[place] /= 2


@part
def quantile(state: Record, beyond: float, sign: int, folded: bool) -> float:
    """What no more than `beyond` errors exceed, once multiplied by `sign` or, if `folded`, made positive."""
    counts = state.counts
    for number in range(state.extent, -1 if folded else -state.extent - 1, -1):
        count = counts[SIDE_BINS + sign * number] + (counts[SIDE_BINS - number] if folded and number else 0.0)
        if count > beyond:
            if number in (0, SIDE_BINS):
                return math.inf if number else 0.0
            steps = number - beyond / count if number > 0 else -number - 1 + beyond / count
            return math.copysign(SMALLEST * 2 ** (steps / BINS_AN_OCTAVE), number)
        beyond -= count
    return 0.0
