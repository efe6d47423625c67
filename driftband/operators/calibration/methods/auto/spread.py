"""How far from the centre a track should reach: an online quantile regression on signs of turbulence.

The signs belong to the series. Each track weighs them for itself, by gradient descent on the pinball loss, so
it learns which memory suits the stream, and that spikes go only one way.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import rhythm
from driftband.operators.calibration.methods.auto.center import SMALLEST
from driftband.operators.calibration.methods.auto.common import Record, record, toward, typical_quantile

# The centre's mean absolute error over three memories, and at this phase of its cycle. Then how far the
# recent labels' mean is above or below the centre, and how far the latest label is from it.
FAST, MEDIUM, SLOW, SEASONAL, ABOVE, BELOW, MOVE, SIGNS = range(8)
RATES = (0.5, 0.1, 0.004)
FIRST_SHARES = (0.1, 0.3, 0.6)
DISTANCE_SHARE = 0.7  # sets how fast the last three weights learn
LONGEST_PERIOD = 48  # the running means follow a longer cycle by themselves

STATE = record(errors=(np.float64, len(RATES)), season=rhythm.layout(LONGEST_PERIOD, 3 * LONGEST_PERIOD))


@part
def read(state: Record, signs: np.ndarray, count: int, ahead: int, mean: float, latest: float) -> None:
    """Fill in the signs. `mean` and `latest` are labels, measured from the centre."""
    signs[FAST], signs[MEDIUM], signs[SLOW] = state.errors[FAST], state.errors[MEDIUM], state.errors[SLOW]
    signs[SEASONAL] = state.errors[SLOW] * rhythm.echo(state.season, count, ahead, 1.0)
    signs[ABOVE], signs[BELOW] = DISTANCE_SHARE * max(mean, 0.0), DISTANCE_SHARE * max(-mean, 0.0)
    signs[MOVE] = DISTANCE_SHARE * abs(latest)


@part
def usual_error(state: Record) -> float:
    return 0.2 * state.errors[MEDIUM] + 0.8 * state.errors[SLOW]


@part
def observe(state: Record, error: float, count: int) -> None:
    errors = state.errors
    for memory in range(len(RATES)):
        errors[memory] = toward(errors[memory], error, RATES[memory], count)
    relative = min(error / max(errors[SLOW], SMALLEST), 8.0)
    mark = error / errors[MEDIUM] - 1 if errors[MEDIUM] > SMALLEST else 0.0
    rhythm.remember(state.season, count - 1, relative, mark)


@part
def start(weights: np.ndarray, miss_rate: float) -> None:
    for memory in range(len(FIRST_SHARES)):
        weights[memory] = FIRST_SHARES[memory] * typical_quantile(miss_rate)


@part
def reach(weights: np.ndarray, signs: np.ndarray) -> float:
    total = 0.0
    for sign in range(SIGNS):
        total += weights[sign] * signs[sign]
    return total


@part
def learn(weights: np.ndarray, signs: np.ndarray, move: float) -> None:
    """Take a step of length `move`, outwards if it is positive."""
    squares = 0.0
    for sign in range(SIGNS):
        squares += np.float64(signs[sign]) ** 2
    if squares > 0:
        move /= math.sqrt(squares)
        for sign in range(SIGNS):
            weight = weights[sign] + move * signs[sign]
            # More turbulence never narrows the interval. One weight is free, for quantiles below the centre.
            weights[sign] = weight if sign == SLOW else max(weight, 0.0)
