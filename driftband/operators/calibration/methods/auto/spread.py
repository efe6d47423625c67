"""How far from the centre a track should reach.

The series forecasts the centre's absolute error, as a mix of several memories of it; every label says which
memory was nearer, so the mix settles quickly. Each track then regresses its own quantile on that forecast and
a few other signs, by gradient descent on the pinball loss, and so learns the tail's weight and its side.
"""

import math
from typing import NamedTuple

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import rhythm
from driftband.operators.calibration.methods.auto.common import (
    LARGEST_RATIO,
    SMALLEST,
    Record,
    clip,
    record,
    toward,
    typical_quantile,
)

# Memories of the error: three running means; its size at this phase of its own cycle; and its size going by how
# much it changes from label to label, which tells far sooner when forecasts overlap.
FAST, MEDIUM, SLOW, SEASONAL, CHANGING, MEMORIES = range(6)
RATES, SEASONAL_RATE, CHANGE_RATE = (0.4, 0.08, 0.001), 0.25, 0.04
FIRST_MIX = (0.06, 0.18, 0.46, 0.15, 0.15)
MIX_STEP, LEAST_SHARE = 0.08, 0.0004
LONGEST_PERIOD = 96  # the running means follow a longer cycle by themselves
USUAL_MEDIUM_SHARE = 0.2  # of the usual error; the rest is the slow mean

# Signs: the error's forecast; how far its slow mean is above that; how far the typical label is above or below the
# centre, as labels tend to fall back to it; how far the latest label is from the centre; the side on which recent
# errors fell; and how high the centre is among the labels.
EXPECTED, LULL, ABOVE, BELOW, MOVE, LEAN, LEVEL, SIGNS = range(8)
FIRST_LULL_SHARE = 0.15
# A sign's weight learns the faster, the larger the sign. These even out their sizes.
MOVE_SCALE, LEAN_SCALE, LEVEL_SCALE = 0.5, 3.0, 0.75
LEAN_RATE, DISTANCE_RATE = 0.1, 0.01
FURTHEST_LEVEL = 3.0  # in usual distances
# More labels fall just inside a radius than just outside, so a blur centred on it would push it outwards.
BLUR_SHIFT = 0.06  # in expected errors

STATE = record(
    errors=(np.float64, len(RATES)),
    latest=np.float64,  # error, with its sign
    lean=np.float64,  # the running mean of those
    changes=(np.float64, 2),  # a medium and a slow mean of the distance from one to the next
    distance=np.float64,  # the usual one between the centre and the labels' slow mean
    mix=(np.float32, MEMORIES),
    season=rhythm.layout(LONGEST_PERIOD),
)
MEMO = record(memories=(np.float32, MEMORIES), signs=(np.float32, SIGNS))


class Landmarks(NamedTuple):
    """Labels, measured from the centre."""

    latest: float
    typical: float  # for the hour, or of late
    mean: float  # over a long time


@part
def unrest(state: Record) -> float:
    return state.changes[0] / state.changes[1] if state.changes[1] > SMALLEST else 1.0


@part
def recall(state: Record, memo: Record, factor: float, count: int, ahead: int) -> None:
    """Fill in the memo's memories. `factor` is from `loudness`."""
    errors = state.errors
    seasonal = errors[SLOW] * rhythm.echo(state.season, count, ahead, 1.0)
    memories = errors[FAST], errors[MEDIUM], errors[SLOW], seasonal, errors[SLOW] * unrest(state)
    for memory in range(MEMORIES):
        memo.memories[memory] = factor * memories[memory]


@part
def read_signs(state: Record, memo: Record, factor: float, labels: Landmarks, count: int, ahead: int) -> None:
    signs, expected = memo.signs, expected_error(state, memo)
    if not count:
        for sign in range(SIGNS):
            signs[sign] = 0.0
        return
    signs[EXPECTED], signs[LULL] = expected, factor * state.errors[SLOW] - expected
    # Under a trend, or after a jump, the hour's usual label is far behind.
    typical = clip(labels.typical, LARGEST_RATIO * expected)
    signs[ABOVE], signs[BELOW] = max(typical, 0.0), max(-typical, 0.0)
    signs[MOVE] = MOVE_SCALE * abs(labels.latest)
    # Forecasts that overlap err together, which swells the lean but adds no evidence.
    signs[LEAN] = LEAN_SCALE * factor * state.lean / math.sqrt(max(ahead, 1))
    state.distance = toward(state.distance, abs(labels.mean), DISTANCE_RATE, count)
    signs[LEVEL] = LEVEL_SCALE * expected * clip(-labels.mean / max(state.distance, SMALLEST), FURTHEST_LEVEL)


@part
def expected_error(state: Record, memo: Record) -> float:
    """By today's mix, however old the memo."""
    expected = 0.0
    for memory in range(MEMORIES):
        expected += np.float64(state.mix[memory]) * memo.memories[memory]
    return expected


@part
def usual_error(state: Record) -> float:
    return USUAL_MEDIUM_SHARE * state.errors[MEDIUM] + (1 - USUAL_MEDIUM_SHARE) * state.errors[SLOW]


@part
def rescale(state: Record, factor: float) -> None:
    if factor != 1:
        state.lean *= factor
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
    state.latest, state.lean = signed, toward(state.lean, signed, LEAN_RATE, count)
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
    weights[EXPECTED], weights[LULL] = quantile, FIRST_LULL_SHARE * quantile


@part
def reach(weights: np.ndarray, memo: Record) -> float:
    total = 0.0
    for sign in range(SIGNS):
        total += np.float64(weights[sign]) * memo.signs[sign]
    return total


@part
def sign_length(memo: Record) -> float:
    squares = 0.0
    for sign in range(SIGNS):
        squares += np.float64(memo.signs[sign]) ** 2
    return math.sqrt(squares)


@part
def soft_miss(memo: Record, excess: float, stride: float) -> float:
    """A miss, blurred over one expected error around the radius. Near misses teach too, so weights jitter less.

    A miss moves the radius by `stride`. One that jumps across the blur would amplify rounding, so gets none.
    """
    expected = memo.signs[EXPECTED]
    return 0.5 + clip(excess / expected - BLUR_SHIFT, 0.5) if expected > stride else np.float64(excess > 0)


@part
def learn(weights: np.ndarray, memo: Record, length: float, move: float) -> None:
    """Take a step of size `move`, outwards if it is positive. `length` is that of the signs."""
    if length > 0:
        move /= length
        for sign in range(SIGNS):
            weights[sign] += move * memo.signs[sign]
        # More turbulence never narrows the interval.
        weights[LULL] = min(weights[LULL], weights[EXPECTED])
        for sign in (ABOVE, BELOW, MOVE):
            weights[sign] = max(weights[sign], 0.0)
