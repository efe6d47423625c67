"""How far from the centre a track should reach.

The series forecasts the centre's absolute error, as a mix of several memories of it; every label says which
memory was nearer, so the mix settles quickly. Each track then regresses its own quantile on that forecast and
a few other signs, by gradient descent on the pinball loss, and so learns the tail's weight and its side.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import rhythm
from driftband.operators.calibration.methods.auto.center import SMALLEST
from driftband.operators.calibration.methods.auto.common import (
    LARGEST_RATIO,
    Record,
    clip,
    record,
    toward,
    typical_quantile,
)

# Memories of the error: three running means; its size at this phase of its own cycle; and its size going by how
# much it changes from label to label, which tells far sooner when forecasts overlap.
FAST, MEDIUM, SLOW, SEASONAL, CHANGING, MEMORIES = range(6)
RATES, SEASONAL_RATE, CHANGE_RATE = (0.4, 0.08, 0.002), 0.25, 0.04
FIRST_MIX = (0.06, 0.18, 0.46, 0.15, 0.15)
MIX_STEP, LEAST_SHARE = 0.08, 0.0004
LONGEST_PERIOD = 96  # the running means follow a longer cycle by themselves

# Signs: the error's forecast and slow mean, how far the recent labels' mean is above or below the centre,
# and how far the latest label is from it.
EXPECTED, USUAL, ABOVE, BELOW, MOVE, SIGNS = range(6)
FIRST_EXPECTED_SHARE = 0.85
DISTANCE_SHARE = 0.7  # sets how fast the last three weights learn

STATE = record(
    errors=(np.float64, len(RATES)),
    latest=np.float64,  # error, with its sign
    lean=np.float64,  # the running mean of those
    changes=(np.float64, 2),  # a medium and a slow mean of the distance from one to the next
    mix=(np.float64, MEMORIES),
    season=rhythm.layout(LONGEST_PERIOD, kept=LONGEST_PERIOD),
)
MEMO = record(memories=(np.float32, MEMORIES), signs=(np.float32, SIGNS))


@part
def unrest(state: Record) -> float:
    return state.changes[0] / state.changes[1] if state.changes[1] > SMALLEST else 1.0


@part
def read(state: Record, memo: Record, count: int, ahead: int, factor: float, mean: float, latest: float) -> None:
    """Fill in the memo. `factor` is from `loudness`. `mean` and `latest` are labels, measured from the centre."""
    errors, signs = state.errors, memo.signs
    seasonal = errors[SLOW] * rhythm.echo(state.season, count, ahead, 1.0)
    memories = errors[FAST], errors[MEDIUM], errors[SLOW], seasonal, errors[SLOW] * unrest(state)
    for memory in range(MEMORIES):
        memo.memories[memory] = factor * memories[memory]
    expected = expected_error(state, memo)
    signs[EXPECTED], signs[USUAL], signs[MOVE] = expected, factor * errors[SLOW], DISTANCE_SHARE * abs(latest)
    signs[ABOVE], signs[BELOW] = DISTANCE_SHARE * max(mean, 0.0), DISTANCE_SHARE * max(-mean, 0.0)


@part
def expected_error(state: Record, memo: Record) -> float:
    """By today's mix, however old the memo."""
    expected = 0.0
    for memory in range(MEMORIES):
        expected += state.mix[memory] * memo.memories[memory]
    return expected


@part
def usual_error(state: Record) -> float:
    return 0.2 * state.errors[MEDIUM] + 0.8 * state.errors[SLOW]


@part
def lean(state: Record) -> float:
    """From -1 when recent errors were all below the centre, to 1."""
    return clip(state.lean / max(state.errors[MEDIUM], SMALLEST), 1.0)


@part
def rescale(state: Record, factor: float) -> None:
    if factor != 1:
        for memory in range(len(RATES)):
            state.errors[memory] *= factor
        for memory in range(len(state.changes)):
            state.changes[memory] *= factor


@part
def remix(state: Record, memo: Record, error: float, expected: float, slowdown: float) -> None:
    """A multiplicative gradient step on the likelihood of the error, taken as exponential."""
    total = 0.0
    if expected > 0:
        step = MIX_STEP / math.sqrt(slowdown) * (min(error / expected, LARGEST_RATIO) - 1)
        for memory in range(MEMORIES):
            factor = 1 + step * (min(memo.memories[memory] / expected, LARGEST_RATIO) - 1)
            state.mix[memory] = state.mix[memory] * factor + MIX_STEP * LEAST_SHARE
            total += state.mix[memory]
        for memory in range(MEMORIES):
            state.mix[memory] /= total


@part
def observe(state: Record, signed: float, count: int) -> None:
    errors, error, change = state.errors, abs(signed), abs(signed - state.latest)
    state.latest, state.lean = signed, toward(state.lean, signed, RATES[MEDIUM], count)
    state.changes[0] = toward(state.changes[0], change, CHANGE_RATE, count)
    state.changes[1] = toward(state.changes[1], change, RATES[SLOW], count)
    if count == 1:
        for memory in range(MEMORIES):
            state.mix[memory] = FIRST_MIX[memory]
    for memory in range(len(RATES)):
        errors[memory] = toward(errors[memory], error, RATES[memory], count)
    ratio = min(error / max(errors[SLOW], SMALLEST), LARGEST_RATIO)
    # One error says little about its phase, so each cycle only amends the last.
    before = rhythm.echo(state.season, count - 1, 1, ratio)
    mark = error / errors[MEDIUM] - 1 if errors[MEDIUM] > SMALLEST else 0.0
    rhythm.remember(state.season, count - 1, before + SEASONAL_RATE * (ratio - before), mark)


@part
def start(weights: np.ndarray, miss_rate: float) -> None:
    quantile = typical_quantile(miss_rate)
    weights[EXPECTED], weights[USUAL] = FIRST_EXPECTED_SHARE * quantile, (1 - FIRST_EXPECTED_SHARE) * quantile


@part
def reach(weights: np.ndarray, memo: Record) -> float:
    total = 0.0
    for sign in range(SIGNS):
        total += weights[sign] * memo.signs[sign]
    return total


@part
def learn(weights: np.ndarray, memo: Record, move: float) -> None:
    """Take a step of length `move`, outwards if it is positive."""
    squares = 0.0
    for sign in range(SIGNS):
        squares += np.float64(memo.signs[sign]) ** 2
    if squares > 0:
        move /= math.sqrt(squares)
        for sign in range(SIGNS):
            weight = weights[sign] + move * memo.signs[sign]
            # More turbulence never narrows the interval. One weight is free, for quantiles below the centre.
            weights[sign] = weight if sign == USUAL else max(weight, 0.0)
