"""What the methods that move a radius by `step * (err - miss rate)` share: their start and default step.

Their track state begins with the fields named here; their own follow from `FIELDS`.
"""

import math
from typing import Any

from driftband.jit import part
from driftband.operators.calibration.methods import recent
from driftband.operators.calibration.methods.interface import Lesson, Memo, Request, Series

# RADIUS is issued next. TRACKER is what the steps move. UNIT is the usual distance from score to radius.
# SURPRISE grows while distances dwarf UNIT. DEBT counts misses beyond the promised share.
RADIUS, TRACKER, UNIT, SURPRISE, DEBT, FIELDS = range(6)

OWN_STEP = 0.0  # in a config: no step was given
STEP_IN_UNITS = 0.1
UNIT_MEMORY = 30
TOLERATED_DEBT = 5.0
SETTLING_LABELS = 100


@part
def issue_radius(config: Any, series: Series, memo: Memo, request: Request) -> float:
    for track in range(len(memo.radii)):
        memo.radii[track] = series.tracks[track, RADIUS]
    return 0.0


@part
def slowdown(delay: int) -> float:
    """What a default step is divided by: `delay` labels push the same way before any sees the effect."""
    return math.sqrt(delay) + (delay - 1) / 20


@part
def start(series: Series, track: int, lesson: Lesson, step: float) -> bool:
    """While a track is young, set it to the window's quantile and return true. Not after a warm-up of 0."""
    age, warmup = series.ages[track], series.warmups[track]
    # With its own step it waits for enough scores that one spike is not the quantile.
    settled = max(warmup, SETTLING_LABELS) if step == OWN_STEP else warmup
    if warmup == 0 or age - lesson.delay >= settled:
        return False
    if age >= warmup:
        state = series.tracks[track]
        state[RADIUS] = state[TRACKER] = recent.starting_radius(series, track)
        state[UNIT] = abs(state[RADIUS] - recent.mean(series, track))
    return True


@part
def own_step(series: Series, track: int, memo: Memo, lesson: Lesson, pace: float) -> float:
    """The step when none is given: `pace` times a share of the usual distance from score to radius.

    Unlike the window's range, that distance is not zero on flat data unless the radius is already right.
    """
    state, miss_rate = series.tracks[track], series.miss_rates[track]
    excess, slower = lesson.losses[track] - miss_rate, slowdown(lesson.delay)
    distance = abs(lesson.scores[track & (series.sides - 1)] - memo.radii[track])
    unit = state[UNIT] if state[UNIT] > 0 or distance == math.inf else distance
    step = pace * STEP_IN_UNITS * unit / slower

    # A spike or two barely count; a lasting change of scale is believed faster and faster.
    believable = 4 * unit * (1 + state[SURPRISE])
    state[SURPRISE] = min(2 * state[SURPRISE] + 1, 1e30) if distance > believable else 0.8 * state[SURPRISE]
    if distance < math.inf:
        state[UNIT] = unit + (min(distance, believable) - unit) / UNIT_MEMORY

    # A step that varies weighs some misses less than others, so misses are also counted, and paid back.
    tolerated = TOLERATED_DEBT * slower
    owed = state[DEBT] / tolerated
    state[DEBT] = max(state[DEBT] + excess, -tolerated)
    if owed > 1:
        return min(step * owed, max(step, unit / slower)) if excess > 0 else step / owed**2

    # A radius left far above every recent score would take thousands of small steps to come back.
    low, high = recent.extremes(series, track)
    stranded = state[TRACKER] - high - 2 * (high - low)
    if excess < 0 and stranded > 0:
        return max(step, 0.02 * stranded / (miss_rate * slower))
    return step
