"""The default method, which has no settings.

    radius = trust * (centre + spread) + (1 - trust) * steady + margin

`outlook` forecasts a score's `center` and `spread`, which `loudness` scales; `steady` is a plain tracker to fall
back on; `blend` sets the trust by which has been scoring better; `guard` adds the margin that holds coverage;
`limits` stops bounds at a floor or ceiling.
"""

import math
from typing import NamedTuple

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import blend, guard, limits, outlook, regression, spread, steady
from driftband.operators.calibration.methods.auto.common import Record, clip, record
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Request, Series, Task, register
from driftband.schemas.settings.calibration import MethodSettings

YOUNG = 20  # labels for which a track only assumes a typical shape
# Steps are in mean absolute errors, and larger while a track is young. The spread's can end up small, as the
# outlook follows the scale for it; a larger one would only add noise.
STEADY_STEP, EAGER_LABELS = 0.06, 1000
SPREAD_STEP, FIRST_SPREAD_STEP, SETTLING_LABELS = 0.015, 0.125, 250
RISK_BOOST = 1.5  # the spread's step under risk control, in steady steps: a fractional loss pulls far less than a miss
EARLY_REVIEWS, REVIEW_EVERY = (12, 24, 48, 96, 192), 384  # more than the longest period
FURTHEST = 2.0  # that a forecast radius goes, in largest recent scores
LEAST_PROBABILITY = 1e-9

SHARED = record(
    outlook=outlook.STATE,  # first, for `review`
    pace=guard.PACE,
    issued=np.uint32,  # wraps around
    answered=np.uint32,  # the number of the prediction whose label came last
    largest=np.float64,  # score since the last review
    largest_before=np.float64,  # between the two last reviews
    floor=limits.STATE,
    ceiling=limits.STATE,  # of the negated labels
)
OUTLOOK_WIDTH = outlook.STATE.itemsize // 8
TRACK = record(guard=guard.STATE, weights=(np.float32, spread.SIGNS), steady=steady.STATE, blend=blend.STATE)
MEMO = record(outlook=outlook.MEMO, number=np.int64)
FORECAST_RADIUS, STEADY_RADIUS, TRACK_MEMO = range(3)


class Auto(NamedTuple):
    risk: bool
    classes: bool
    scratch: np.ndarray


def plan(settings: MethodSettings, task: Task) -> Plan:
    shared, per_track, memo = (layout.itemsize // 8 for layout in (SHARED, TRACK, MEMO))
    return Plan(Auto(task.risk, task.classes, regression.scratch()), shared, per_track, memo, TRACK_MEMO)


@part
def _surprise(score: float) -> float:
    """A class score on a log scale. Sets grow fastest near a radius of 1, so steps there must shrink."""
    return -math.log(max(1 - score, 0.0) + LEAST_PROBABILITY)


@part
def _class_radius(surprise: float) -> float:
    """The inverse, rounded up so that a tie is inside."""
    return 1 + 1.001 * LEAST_PROBABILITY - math.exp(min(-surprise, 1.0))


@part
def issue(config: Auto, series: Series, memo: Memo, request: Request) -> float:
    shared, notes = series.shared.view(SHARED)[0], memo.shared.view(MEMO)[0]
    notes.number = shared.issued = shared.issued + 1
    ahead = np.int64(np.uint32(shared.issued - shared.answered))
    forecast = outlook.forecast(shared.outlook, notes.outlook, request, ahead)
    furthest = FURTHEST * max(shared.largest, shared.largest_before)
    usual_error, centers = spread.usual_error(shared.outlook.spread), 0.0
    for index in range(len(memo.radii)):
        track, sign = series.tracks[index].view(TRACK)[0], -1 if index & (series.sides - 1) else 1
        radius = sign * forecast - request.half_width + spread.reach(track.weights, notes.outlook.spread)
        radius = clip(radius, furthest)
        memo.tracks[index, FORECAST_RADIUS], memo.tracks[index, STEADY_RADIUS] = radius, track.steady.radius
        trust = blend.trust(track.blend)
        unit = trust * usual_error + (1 - trust) * track.steady.unit
        radius = trust * radius + (1 - trust) * track.steady.radius
        radius += guard.margin(track.guard, unit, series.miss_rates[index], series.ages[index], shared.pace)
        memo.radii[index] = _class_radius(radius) if config.classes else radius
        centers += trust * clip(forecast, furthest) + (1 - trust) * sign * track.steady.mean
    if not config.classes:
        wait = series.warmups[-1]
        memo.limits[0] = 0.0 if limits.is_zero(shared.floor) else limits.floor(shared.floor, request.value, wait)
        memo.limits[1] = -limits.floor(shared.ceiling, -request.value, wait)
    return centers / len(memo.radii)


@part
def learn(config: Auto, series: Series, memo: Memo, feedback: Feedback) -> None:
    shared, notes = series.shared.view(SHARED)[0], memo.shared.view(MEMO)[0]
    shared.answered, pace, delay = notes.number, shared.pace, feedback.delay
    guard.keep_pace(pace, delay, series.ages[-1])
    first = _surprise(feedback.scores[0]) if config.classes else feedback.scores[0]
    last = feedback.scores[1] if series.sides == 2 else -first
    # A band's scores are measured from its ends, and the outlook's residual from its middle.
    residual = (first - last) / 2 if series.sides == 2 else first + notes.outlook.loudness.half_width
    outlook.learn(shared.outlook, notes.outlook, residual, delay, pace, config.scratch)
    limits.observe(shared.floor, feedback.label, series.warmups[-1])
    limits.observe(shared.ceiling, -feedback.label, series.warmups[-1])

    length = spread.sign_length(notes.outlook.spread)
    for index in range(len(memo.radii)):
        track, age, miss_rate = (series.tracks[index].view(TRACK)[0], series.ages[index], series.miss_rates[index])
        score, loss = last if index & (series.sides - 1) else first, feedback.losses[index]
        steady.observe(track.steady, score, age, delay)
        if age - delay >= series.warmups[index]:
            guard.owe(track.guard, loss, miss_rate, age, delay, pace)
        if age - delay <= YOUNG:
            steady.start(track.steady, miss_rate)
            spread.start(track.weights, miss_rate)
            continue
        forecast, plain = memo.tracks[index, FORECAST_RADIUS], memo.tracks[index, STEADY_RADIUS]
        slowdown = guard.slowdown(track.guard, pace)
        rarity = guard.rarity(miss_rate)
        steady_step = STEADY_STEP * math.sqrt(1 + EAGER_LABELS / age) * rarity / slowdown
        step = (SPREAD_STEP + FIRST_SPREAD_STEP / (1 + age / SETTLING_LABELS)) * math.sqrt(rarity) / slowdown
        # Each learns from its own misses. A risk is known only for the radius that was published.
        forecast_loss = loss if config.risk else spread.soft_miss(notes.outlook.spread, score - forecast, step * length)
        plain_loss = loss if config.risk else score > plain
        step = RISK_BOOST * steady_step if config.risk else step
        spread.learn(track.weights, notes.outlook.spread, length, step * (forecast_loss - miss_rate))
        steady.learn(track.steady, steady_step * (plain_loss - miss_rate), miss_rate)
        blend.learn(track.blend, score - forecast, score - plain, miss_rate, age - delay - YOUNG, slowdown)

    shared.largest = max(shared.largest, abs(first), abs(last))
    if series.ages[-1] % REVIEW_EVERY == 0 or series.ages[-1] in EARLY_REVIEWS:
        review(series, shared)


@part
def review(series: Series, shared: Record) -> None:
    """Start the outlook afresh if its usual error dwarfs every recent score.

    A wild label or a past regime then owns its running means, and might for thousands of labels.
    """
    largest, shared.largest = shared.largest, 0.0
    shared.largest_before = largest
    if spread.usual_error(shared.outlook.spread) > 2 * largest:
        for index in range(OUTLOOK_WIDTH):
            series.shared[index] = 0.0
        for index in range(len(series.tracks)):
            track = series.tracks[index].view(TRACK)[0]
            steady.confine(track.steady, largest)
            blend.confine(track.blend, largest)


register(Auto, issue, learn)
