"""What the methods that move a radius by `step * (err - miss rate)` share: their start and default step.

Their track state begins with the fields named here; their own follow from `FIELDS`.
"""

import math
from typing import Any

from driftband.jit import inlined
from driftband.operators.calibration.methods import recent
from driftband.operators.calibration.methods.interface import Feedback, Memo, Request, Series, Task
from driftband.schemas.settings.calibration import MethodSettings

# RADIUS is issued next. TRACKER is what the steps move. UNIT is the usual distance from score to radius.
# SURPRISE grows while distances dwarf UNIT. DEBT counts misses beyond the promised share.
# MIDDLE is a running mean of the scores.
RADIUS, TRACKER, UNIT, SURPRISE, DEBT, MIDDLE, FIELDS = range(7)

OWN_STEP = 0.0  # in a config: no step was given
STEP_IN_UNITS = 0.1  # the default step: after a miss, the radius rises by about this share of UNIT
UNIT_MEMORY = 30  # labels over which UNIT is a running mean
TOLERATED_DEBT = 5.0  # misses beyond the promised share that chance alone gives; more are paid back
SETTLING_LABELS = 100  # enough that one spike is not the quantile; also the memory of MIDDLE
REQUANTILE_EVERY = 16  # labels, while a track is young
LONG_DELAY = 20  # beyond about this, steps shrink in proportion to the delay
BELIEVABLE_UNITS = 4.0  # a greater distance is taken for a spike
# SURPRISE doubles with each such distance in a row, up to a bound that keeps it finite, and otherwise keeps a share of
# itself. Beyond LASTING_SURPRISE there was more than one.
LASTING_SURPRISE, MOST_SURPRISE, SURPRISE_KEPT = 2.0, 1e30, 0.8
DEEP_DEBT = 3.0  # in tolerated debts; beyond this, each miss enlarges UNIT
STRANDED_RANGES, RETURN_SHARE = 2.0, 0.02  # how far above the window is stranded; the way back that a label covers
FASTEST_PACE = 2.0  # in default steps: the most that a decaying step starts at
DECAY_POWER = -0.6  # of the age. Between -1 and -1/2, steps sum to infinity and their squares do not


def capacity(settings: MethodSettings, task: Task) -> int:
    """Left out, 100; with no step either, also long enough to start from the level's quantile."""
    needed = 0 if settings.step else recent.size_for_tail(task, 1)
    return settings.window or max(recent.DEFAULT_WINDOW, needed)


@inlined
def issue_radius(config: Any, series: Series, memo: Memo, request: Request) -> float:
    for track in range(len(memo.radii)):
        memo.radii[track] = series.tracks[track, RADIUS]
    return 0.0


@inlined
def score_of(series: Series, track: int, feedback: Feedback) -> float:
    return feedback.scores[track & (series.sides - 1)]


@inlined
def slowdown(delay: int) -> float:
    """What a default step is divided by: `delay` labels push the same way before any sees the effect."""
    return math.sqrt(delay) + (delay - 1) / LONG_DELAY


@inlined
def start(series: Series, track: int, feedback: Feedback, step: float) -> bool:
    """While a track is young, set it to the window's quantile and return true. Not after a warm-up of 0."""
    age, warmup = series.ages[track], series.warmups[track]
    settled = max(warmup, SETTLING_LABELS) if step == OWN_STEP else warmup
    if warmup == 0 or age - feedback.delay >= settled:
        return False
    # Finding a quantile costs ten times as much as a step, and a covered label seldom moves it.
    if age >= warmup and ((age - warmup) % REQUANTILE_EVERY == 0 or feedback.losses[track] > 0):
        state = series.tracks[track]
        state[RADIUS] = state[TRACKER] = recent.quantile(series, track, series.miss_rates[track])
        state[MIDDLE] = recent.quantile(series, track, 0.5)
        state[UNIT] = abs(state[RADIUS] - state[MIDDLE])
    return True


@inlined
def own_step(series: Series, track: int, memo: Memo, feedback: Feedback, pace: float) -> float:
    """The step when none is given: `pace` times a share of the usual distance from score to radius.

    Unlike the window's range, that distance is not zero on flat data unless the radius is already right.
    """
    state, miss_rate = series.tracks[track], series.miss_rates[track]
    excess, slower = feedback.losses[track] - miss_rate, slowdown(feedback.delay)
    distance = abs(score_of(series, track, feedback) - memo.radii[track])
    unit = state[UNIT] if state[UNIT] > 0 or distance == math.inf else distance
    step = pace * STEP_IN_UNITS * unit / slower

    # A step that varies weighs some misses less than others, so misses are also counted, and paid back.
    tolerated = TOLERATED_DEBT * slower
    owed = state[DEBT] / tolerated
    state[DEBT] = max(state[DEBT] + excess, -tolerated)

    # A spike or two barely count. A lasting change is believed ever faster, and at once if misses pile up.
    believable = BELIEVABLE_UNITS * unit * (1 + state[SURPRISE])
    taken = distance if owed > 1 and state[SURPRISE] > LASTING_SURPRISE else min(distance, believable)
    state[SURPRISE] = (
        min(2 * state[SURPRISE] + 1, MOST_SURPRISE) if distance > believable else SURPRISE_KEPT * state[SURPRISE]
    )
    if distance < math.inf:
        state[UNIT] = unit + (taken - unit) / UNIT_MEMORY
    if owed > DEEP_DEBT:
        # A step in proportion to the distance would only ever close in on rising scores, never pass them.
        state[UNIT] = max(state[UNIT], unit * (1 + max(excess, 0.0) / (UNIT_MEMORY * slower)))
    if owed > 1:
        return min(step * owed, max(step, unit / slower)) if excess > 0 else step / owed**2

    # A radius left far above every recent score would take thousands of small steps to come back.
    low, high = recent.extremes(series, track)
    stranded = state[TRACKER] - high - STRANDED_RANGES * (high - low)
    if excess < 0 and stranded > 0:
        return max(step, RETURN_SHARE * stranded / miss_rate)
    return step


@inlined
def decayed_step(series: Series, track: int, memo: Memo, feedback: Feedback, pace: float) -> float:
    """`own_step` for a pace that falls with age. Once that has slowed it enough, the delay need not."""
    return own_step(series, track, memo, feedback, min(pace * slowdown(feedback.delay), FASTEST_PACE))


@inlined
def range_step(series: Series, track: int, memo: Memo, feedback: Feedback, step: float) -> float:
    return step * recent.spread(series, track) if step else own_step(series, track, memo, feedback, 1.0)


@inlined
def scale_of(series: Series, track: int) -> float:
    """UNIT for terms that add to the radius. Uncapped, the two could drive each other up."""
    return min(series.tracks[track, UNIT], recent.spread(series, track))


@inlined
def in_units(distance: float, unit: float, most: float) -> float:
    return min(max(distance / unit, -most), most) if unit > 0 else 0.0


@inlined
def deviation(series: Series, track: int, feedback: Feedback) -> float:
    """The score's distance from the running mean, in units and with spikes cut short. Moves the mean."""
    state = series.tracks[track]
    distance = in_units(score_of(series, track, feedback) - state[MIDDLE], state[UNIT], BELIEVABLE_UNITS)
    low, high = recent.extremes(series, track)
    state[MIDDLE] = min(max(state[MIDDLE] + distance * state[UNIT] / SETTLING_LABELS, low), high)
    return distance
