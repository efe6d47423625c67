"""What a prediction's circumstances say of the size of its error, as a factor on the spread.

    factor = exp(sum of gain * (clue - its mean))

Each gain is learnt, by Newton steps on the likelihood of the error taken as exponential. A clue that foretells
nothing gets a gain near 0, and costs little.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import calendar
from driftband.operators.calibration.methods.auto.calendar import CALENDARS, HOUR, WEEKDAY
from driftband.operators.calibration.methods.auto.center import SMALLEST
from driftband.operators.calibration.methods.auto.common import LARGEST_RATIO, Record, clip, record
from driftband.operators.calibration.methods.interface import Request

# Clues: the two calendars; the log of the model's own band's width; how far the centre is above the labels'
# slow mean; and the side on which recent errors fell. The first three are *scales*: errors are remembered
# with those divided out.
BAND, LEVEL, LEAN, CLUES = range(CALENDARS, CALENDARS + 4)
SCALES = LEVEL
FIRST_GAINS = (0.4, 0.4, 1.0, 0.0, 0.0)
PRIOR_EVIDENCE = (2.0, 2.0, 2.0, 100.0, 100.0)  # for the first gains, as a sum of squared clues
MEAN_RATE, EVIDENCE_RATE = 0.0025, 0.0005
PRIOR_LABELS = 20  # with clues of 0, from which their means start
NARROWEST_BAND = -5.0  # as a clue, so that a band of no width has one
LARGEST_SCALE, LARGEST_REST = 8.0, 1.5  # in the exponent

STATE = record(
    calendar=calendar.STATE,
    bands=np.float64,  # how many had a width
    means=(np.float32, CLUES),
    gains=(np.float32, CLUES),  # less FIRST_GAINS
    evidence=(np.float32, CLUES),
)
MEMO = record(
    level=np.float32,
    lean=np.float32,
    exponent=np.float32,  # of the factor that was issued
    cells=(np.uint8, CALENDARS),
    dated=np.bool_,
)
Clues = tuple[float, float, float, float, float]


@part
def gain(state: Record, clue: int) -> float:
    return FIRST_GAINS[clue] + state.gains[clue]


@part
def _clues(state: Record, memo: Record, half_width: float) -> Clues:
    """Less their means."""
    means, hour, weekday, band = state.means, 0.0, 0.0, 0.0
    if memo.dated:
        hour = state.calendar.loudness[memo.cells[HOUR]] - means[HOUR]
        weekday = state.calendar.loudness[memo.cells[WEEKDAY]] - means[WEEKDAY]
    if state.bands:
        band = max(math.log(max(half_width, SMALLEST)) - means[BAND], NARROWEST_BAND)
    return hour, weekday, band, np.float64(memo.level) - means[LEVEL], np.float64(memo.lean) - means[LEAN]


@part
def _exponents(state: Record, clues: Clues) -> tuple[float, float]:
    """That of the scales, and the whole."""
    scale = rest = 0.0
    for clue in range(SCALES):
        scale += gain(state, clue) * clues[clue]
    for clue in range(SCALES, CLUES):
        rest += gain(state, clue) * clues[clue]
    return clip(scale, LARGEST_SCALE), clip(scale, LARGEST_SCALE) + clip(rest, LARGEST_REST)


@part
def read(state: Record, memo: Record, request: Request, level: float, lean: float) -> float:
    """Fill in the memo, and return the factor."""
    memo.level, memo.lean, memo.dated = level, lean, not math.isnan(request.time)
    if memo.dated:
        calendar.locate(state.calendar, request.time, memo.cells[:])
    memo.exponent = _exponents(state, _clues(state, memo, request.half_width))[1]
    return math.exp(np.float64(memo.exponent))


@part
def follow_band(state: Record, half_width: float) -> float:
    """Move the mean width. Errors are remembered as under a band of that width, so they take the factor returned."""
    if half_width <= SMALLEST:
        return 1.0
    state.bands += 1
    moved = (math.log(half_width) - state.means[BAND]) * max(MEAN_RATE, 1 / state.bands)
    state.means[BAND] += moved
    return math.exp(clip(gain(state, BAND) * moved, LARGEST_SCALE)) if state.bands > 1 else 1.0


@part
def learn(state: Record, memo: Record, half_width: float, ratio: float, slowdown: float, count: int) -> float:
    """The error was `ratio` times its forecast; NaN teaches nothing. Returns the scales' factor for that error.

    The ratio is taken as today's state would have made it. Late labels would otherwise all push the same way.
    """
    clues = _clues(state, memo, half_width)
    scale, exponent = _exponents(state, clues)
    if not math.isnan(ratio):
        ratio *= math.exp(memo.exponent - exponent)
        for clue in range(0 if memo.dated else CALENDARS, CLUES):
            offset, weight, found = clues[clue], 1.0, gain(state, clue)
            if clue < CALENDARS:
                at_full_gain = min(ratio * math.exp((found - 1) * offset), LARGEST_RATIO)
                weight = calendar.learn(state.calendar, clue, memo.cells[clue], at_full_gain - 1)
            if clue != BAND:
                state.means[clue] += weight * max(MEAN_RATE, 1 / (count + PRIOR_LABELS)) * offset
            state.evidence[clue] += weight * (offset**2 - EVIDENCE_RATE * state.evidence[clue])
            slope = weight * (min(ratio, LARGEST_RATIO) - 1) * offset
            found += slope / (state.evidence[clue] + PRIOR_EVIDENCE[clue] * slowdown)
            state.gains[clue] = min(max(found, 0.0 if clue < SCALES else -1.0), 1.0) - FIRST_GAINS[clue]
    return math.exp(scale)
