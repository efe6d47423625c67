"""What a prediction's circumstances say of the size of its error, as a factor on the spread.

    factor = exp(sum of gain * (clue - its mean))

The clues are the calendar's loudness for the hour and for the weekday, and the log of the width of the model's own
band. Each gain is learnt, by Newton steps on the likelihood of the error taken as exponential. A clue that foretells
nothing gets a gain near 0, and costs little. Errors are remembered with the factor divided out.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import calendar
from driftband.operators.calibration.methods.auto.calendar import CALENDARS, HOUR, WEEKDAY
from driftband.operators.calibration.methods.auto.common import LARGEST_RATIO, SMALLEST, Record, clip, record
from driftband.operators.calibration.methods.interface import Request

BAND, CLUES = CALENDARS, CALENDARS + 1
FIRST_GAINS = (0.4, 0.4, 1.0)
PRIOR_EVIDENCE = 2.0  # for the first gains, as a sum of squared clues
MEAN_RATE, EVIDENCE_RATE = 0.0025, 0.0005
PRIOR_LABELS = 20  # with clues of 0, from which their means start
NARROWEST_BAND = -5.0  # as a clue, so that a band of no width has one
LARGEST_EXPONENT = 8.0

STATE = record(
    calendar=calendar.STATE,
    bands=np.float64,  # how many had a width
    means=(np.float32, CLUES),
    gains=(np.float32, CLUES),  # less FIRST_GAINS
    evidence=(np.float32, CLUES),
)
MEMO = record(half_width=np.float64, factor=np.float32, cells=(np.uint8, CALENDARS), dated=np.bool_)
Clues = tuple[float, float, float]


@part
def gain(state: Record, clue: int) -> float:
    return FIRST_GAINS[clue] + state.gains[clue]


@part
def _clues(state: Record, memo: Record) -> Clues:
    """Less their means."""
    means, hour, weekday, band = state.means, 0.0, 0.0, 0.0
    if memo.dated:
        hour = state.calendar.loudness[memo.cells[HOUR]] - means[HOUR]
        weekday = state.calendar.loudness[memo.cells[WEEKDAY]] - means[WEEKDAY]
    if state.bands:
        band = max(math.log(max(memo.half_width, SMALLEST)) - means[BAND], NARROWEST_BAND)
    return hour, weekday, band


@part
def _factor(state: Record, clues: Clues) -> float:
    exponent = 0.0
    for clue in range(CLUES):
        exponent += gain(state, clue) * clues[clue]
    return math.exp(clip(exponent, LARGEST_EXPONENT))


@part
def read(state: Record, memo: Record, request: Request) -> float:
    """Fill in the memo, and return the factor."""
    memo.half_width, memo.dated = request.half_width, not math.isnan(request.time)
    if memo.dated:
        calendar.locate(state.calendar, request.time, memo.cells[:])
    memo.factor = factor = _factor(state, _clues(state, memo))
    return factor


@part
def follow_band(state: Record, half_width: float) -> float:
    """Move the mean width. Errors are remembered as under a band of that width, so they take the factor returned."""
    if half_width <= SMALLEST:
        return 1.0
    state.bands += 1
    moved = (math.log(half_width) - state.means[BAND]) * max(MEAN_RATE, 1 / state.bands)
    state.means[BAND] += moved
    return math.exp(clip(gain(state, BAND) * moved, LARGEST_EXPONENT)) if state.bands > 1 else 1.0


@part
def _learn_gain(state: Record, clue: int, offset: float, ratio: float, weight: float, slowdown: float) -> None:
    state.evidence[clue] += weight * (offset**2 - EVIDENCE_RATE * state.evidence[clue])
    slope = weight * (min(ratio, LARGEST_RATIO) - 1) * offset
    found = gain(state, clue) + slope / (state.evidence[clue] + PRIOR_EVIDENCE * slowdown)
    state.gains[clue] = min(max(found, 0.0), 1.0) - FIRST_GAINS[clue]


@part
def learn(state: Record, memo: Record, ratio: float, slowdown: float, count: int) -> float:
    """The error was `ratio` times its forecast; NaN teaches nothing. Returns today's factor for that error.

    The ratio is taken as today's state would have made it. Late labels would otherwise all push the same way.
    """
    clues = _clues(state, memo)
    factor = _factor(state, clues)
    if math.isnan(ratio):
        return factor
    ratio *= memo.factor / factor
    for clue in range(CALENDARS if memo.dated else 0):
        at_full_gain = min(ratio * math.exp((gain(state, clue) - 1) * clues[clue]), LARGEST_RATIO)
        weight = calendar.learn_loudness(state.calendar, clue, memo.cells[clue], at_full_gain - 1)
        state.means[clue] += weight * max(MEAN_RATE, 1 / (count + PRIOR_LABELS)) * clues[clue]
        _learn_gain(state, clue, clues[clue], ratio, weight, slowdown)
    if state.bands:
        _learn_gain(state, BAND, clues[BAND], ratio, 1.0, slowdown)
    return factor
