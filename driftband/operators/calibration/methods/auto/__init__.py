"""The default method, which has no settings.

    radius = trust * (centre + spread) + (1 - trust) * steady + margin

`center` forecasts the score and `spread` how far off that will be; `steady` is a plain tracker to fall back
on; `blend` sets the trust by who has been scoring better; `guard` adds the margin that holds coverage.
"""

import math
from typing import NamedTuple

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import blend, center, guard, regression, spread, steady
from driftband.operators.calibration.methods.auto.common import Record, clip, record, toward
from driftband.operators.calibration.methods.interface import (
    Lesson,
    Memo,
    Plan,
    Request,
    Series,
    Task,
    register,
)
from driftband.schemas.settings.calibration import MethodSettings

YOUNG = 20  # labels for which a track only assumes a typical shape
STEP = 0.06  # of both inner trackers, in mean absolute errors, at a miss rate of 5%
EAGER_LABELS = 1000  # steps are larger while a track has learnt fewer
FIRST_REVIEW, REVIEW_EVERY = 12, 384  # the gap doubles up to this, which is more than the longest period

SHARED = record(
    # A restart keeps these.
    issued=np.int64,
    answered=np.int64,  # the number of the latest prediction whose label came
    pace=guard.PACE,
    largest=np.float64,  # score since the last review
    # It clears the rest.
    count=np.int64,
    slack=np.float64,  # the mean of the two sides' scores: minus the half width of the model's own band
    center=center.STATE,
    spread=spread.STATE,
)
KEPT = SHARED.fields["count"][1] // 8  # type: ignore[index]
TRACK = record(debt=np.float64, weights=(np.float64, spread.SIGNS), steady=steady.STATE, blend=blend.STATE)
MEMO = record(center=center.MEMO, spread=spread.MEMO, number=np.uint32)
FORECAST_RADIUS, STEADY_RADIUS, TRACK_MEMO = range(3)


class Auto(NamedTuple):
    risk: bool
    scratch: np.ndarray


def plan(settings: MethodSettings, task: Task) -> Plan:
    shared, per_track, memo = (layout.itemsize // 8 for layout in (SHARED, TRACK, MEMO))
    return Plan(Auto(task.risk, regression.scratch()), shared, per_track, memo, TRACK_MEMO)


@part
def issue(config: Auto, series: Series, memo: Memo, request: Request) -> float:
    shared, notes = series.shared.view(SHARED)[0], memo.shared.view(MEMO)[0]
    forecast = _forecast(shared, notes, request)
    middle = 0.0
    for index in range(len(memo.radii)):
        track, side = series.tracks[index].view(TRACK)[0], index & (series.sides - 1)
        radius = (-forecast if side else forecast) + shared.slack + spread.reach(track.weights, notes.spread)
        memo.tracks[index, FORECAST_RADIUS], memo.tracks[index, STEADY_RADIUS] = radius, track.steady.radius
        trust = blend.trust(track.blend)
        unit = 2 * (trust * spread.usual_error(shared.spread) + (1 - trust) * track.steady.unit)
        inner = trust * radius + (1 - trust) * track.steady.radius
        memo.radii[index] = inner + guard.margin(track.debt, unit, series.miss_rates[index], shared.pace)
        middle += trust * forecast + (1 - trust) * (-track.steady.mean if side else track.steady.mean)
    return middle / len(memo.radii)


@part
def _forecast(shared: Record, notes: Record, request: Request) -> float:
    """Write the notes that all tracks share, and return the centre."""
    shared.issued += 1
    notes.number = shared.issued
    ahead = np.int64(np.uint32(shared.issued - shared.answered))
    state, mine = shared.center, notes.center
    # A score that is no signed residual is forecast from its own past, as if it were the label.
    mine.value, mine.scale = (request.value, request.scale) if request.scale else (0.0, 1.0)
    mine.forecast = forecast = clip(center.forecast(state, mine, shared.count, ahead), center.LARGEST)
    mean, latest = center.gap(mine, state.medium) - forecast, center.gap(mine, state.label) - forecast
    known = shared.count > 0
    spread.read(shared.spread, notes.spread, shared.count, ahead, mean * known, latest * known)
    return forecast


@part
def learn(config: Auto, series: Series, memo: Memo, lesson: Lesson) -> None:
    shared, notes = series.shared.view(SHARED)[0], memo.shared.view(MEMO)[0]
    shared.answered, age = notes.number, series.ages[-1]
    guard.keep_pace(shared.pace, lesson.delay, age)
    first, last = lesson.scores[0], lesson.scores[series.sides - 1]
    shared.largest = max(shared.largest, abs(first), abs(last))
    residual, slack = (first, 0.0) if series.sides == 1 else ((first - last) / 2, (first + last) / 2)
    _observe(config, shared, notes, clip(residual, center.LARGEST), clip(slack, center.LARGEST), lesson.delay)
    for index in range(len(memo.radii)):
        _learn_track(config, series, memo, lesson, index, notes, shared.pace)
    reviews = age // FIRST_REVIEW
    if age % REVIEW_EVERY == 0 or (age < REVIEW_EVERY and age % FIRST_REVIEW == 0 == reviews & (reviews - 1)):
        _review(series, shared)


@part
def _observe(config: Auto, shared: Record, notes: Record, residual: float, slack: float, delay: int) -> None:
    """Teach the parts that all tracks share."""
    shared.count += 1
    state, count = shared.center, shared.count
    if count > delay:  # else its terms come from before the first label
        center.fit(state, notes.center, residual, spread.usual_error(shared.spread))
    if count % center.SOLVE_EVERY == 0:
        regression.solve(state.regression, center.RIDGE * delay, config.scratch)
    center.observe(state, notes.center, residual, count)
    shared.slack = toward(shared.slack, slack, center.BIAS, count)
    expected = notes.center.forecast if count > 2 * delay + center.SOLVE_EVERY else state.bias
    error = abs(residual - expected) + abs(slack - shared.slack)
    if count > delay:
        spread.remix(shared.spread, notes.spread, error, shared.pace.slowdown)
    spread.observe(shared.spread, error, count)


@part
def _learn_track(
    config: Auto, series: Series, memo: Memo, lesson: Lesson, index: int, notes: Record, pace: Record
) -> None:
    track, age, miss_rate = series.tracks[index].view(TRACK)[0], series.ages[index], series.miss_rates[index]
    score, loss = lesson.scores[index & (series.sides - 1)], lesson.losses[index]
    steady.observe(track.steady, score, age)
    if age - lesson.delay >= series.warmups[index]:
        track.debt = guard.owed(track.debt, loss, miss_rate, age, pace)
    taught = age - lesson.delay - YOUNG
    if taught <= 0:
        steady.start(track.steady, miss_rate)
        spread.start(track.weights, miss_rate)
        return
    forecast, plain = memo.tracks[index, FORECAST_RADIUS], memo.tracks[index, STEADY_RADIUS]
    step = STEP * math.sqrt(1 + EAGER_LABELS / age) * guard.rarity(miss_rate) / pace.slowdown
    # Each learns from its own misses. A risk is known only for the radius that was published.
    spread.learn(
        track.weights, notes.spread, step * ((loss if config.risk else score > forecast) - miss_rate)
    )
    steady.learn(track.steady, step * ((loss if config.risk else score > plain) - miss_rate), miss_rate)
    losses = blend.pinball(score, forecast, miss_rate), blend.pinball(score, plain, miss_rate)
    blend.learn(track.blend, losses[0], losses[1], taught, pace.slowdown)


@part
def _review(series: Series, shared: Record) -> None:
    """Start the forecast afresh if its usual error dwarfs every recent score.

    A wild label or a past regime then owns the running means, and might for thousands of labels.
    """
    largest, shared.largest = shared.largest, 0.0
    if spread.usual_error(shared.spread) > 2 * largest:
        for index in range(KEPT, len(series.shared)):
            series.shared[index] = 0.0
        for index in range(len(series.tracks)):
            track = series.tracks[index].view(TRACK)[0]
            steady.confine(track.steady, largest)
            blend.confine(track.blend, largest)


register(Auto, issue, learn)
