"""Issuing one interval and learning one label, for any method and score."""

import math

import numpy as np

from driftband.jit import inlined, prefetch
from driftband.operators.calibration import classes, scores
from driftband.operators.calibration.methods import interface
from driftband.operators.calibration.methods.interface import LARGEST, Feedback, Memo, Request, Series
from driftband.operators.calibration.scores import Prediction, Scoring
from driftband.operators.calibration.state import (
    BAND_LOWER,
    BAND_UPPER,
    CEILING,
    CENTER,
    FLOOR,
    ISSUED_AT,
    LOWER,
    SCALE,
    STATUS,
    UPPER,
    VALUE,
    WEIGHT,
    KernelState,
    Tickets,
)
from driftband.operators.steps import NOT_PUBLISHED
from driftband.schemas.batches import Status

OK, WARMUP, UNBOUNDED = int(Status.OK), int(Status.WARMUP), int(Status.UNBOUNDED)
_NUMBERS_A_CACHE_LINE = 8


@inlined
def series_at(state: KernelState, slot: int) -> Series:
    states, goals = state.states, state.goals
    return Series(
        states.shared[slot],
        states.tracks[slot],
        states.window[slot],
        states.ages[slot],
        goals.miss_rates,
        goals.warmups,
        state.scoring.sides,
        state.scoring.mirrored,
    )


@inlined
def memo_at(tickets: Tickets, ticket: int) -> Memo:
    limits = tickets.facts[ticket, FLOOR : CEILING + 1]
    return Memo(tickets.radii[ticket], tickets.memo_shared[ticket], tickets.memo_tracks[ticket], limits)


@inlined
def prefetch_ticket(tickets: Tickets, ticket: int) -> None:
    prefetch(tickets.facts[ticket], 0)
    prefetch(tickets.published[ticket], 0)
    prefetch(tickets.radii[ticket], 0)
    prefetch(tickets.memo_tracks[ticket], 0)
    for start in range(0, tickets.memo_shared.shape[1], _NUMBERS_A_CACHE_LINE):
        prefetch(tickets.memo_shared[ticket], start)


@inlined
def publish(
    scoring: Scoring, radii: np.ndarray, limits: np.ndarray, prediction: Prediction, published: np.ndarray
) -> None:
    """Turn radii into nested bounds. A level marked as in warm-up takes those of the level above it, or none."""
    lower, upper = math.inf, -math.inf
    for level in range(len(published)):
        first = level * scoring.sides
        if published[level, STATUS] == WARMUP:
            continue
        low, high = scores.bounds_of(scoring, prediction, radii[first], radii[first + scoring.sides - 1])
        lower, upper = min(lower, scores.limited(low, limits)), max(upper, scores.limited(high, limits))
        unbounded = (lower == -math.inf and scoring.form != scores.UPPER) or (
            upper == math.inf and scoring.form != scores.LOWER
        )
        published[level, LOWER] = min(max(lower, scoring.floor), scoring.ceiling)
        published[level, UPPER] = min(max(upper, scoring.floor), scoring.ceiling)
        published[level, STATUS] = UNBOUNDED if unbounded else OK
    lower, upper = scoring.floor, scoring.ceiling
    for level in range(len(published) - 1, -1, -1):
        if published[level, STATUS] == WARMUP:
            published[level, LOWER], published[level, UPPER] = lower, upper
        lower, upper = published[level, LOWER], published[level, UPPER]


@inlined
def issue(
    state: KernelState, slot: int, ticket: int, prediction: Prediction, time: float, features: np.ndarray
) -> None:
    """Fill in a ticket."""
    scoring, series, memo = state.scoring, series_at(state, slot), memo_at(state.tickets, ticket)
    weight = min(prediction.weight, LARGEST) if prediction.weight >= 0 else 1.0
    scale = scores.frame(scoring, prediction)[2] if scoring.signed else 0.0
    scale = -scale if scoring.form == scores.LOWER else scale
    request = Request(prediction.value, scale, weight, scores.half_width(scoring, prediction), time, features)
    facts, published = state.tickets.facts[ticket], state.tickets.published[ticket]
    facts[FLOOR], facts[CEILING] = -math.inf, math.inf
    center = request.value + request.scale * interface.issue(state.config, series, memo, request)
    facts[VALUE], facts[BAND_LOWER], facts[BAND_UPPER], facts[SCALE], _ = prediction
    facts[WEIGHT], facts[ISSUED_AT] = weight, series.ages[-1]
    center = scores.limited(center if abs(center) < math.inf else prediction.value, memo.limits)
    facts[CENTER] = min(max(center, scoring.floor), scoring.ceiling)
    for level in range(len(published)):
        first = level * scoring.sides
        published[level, STATUS] = WARMUP if series.ages[first] < series.warmups[first] else OK
    publish(scoring, memo.radii, memo.limits, prediction, published)


@inlined
def prediction_at(tickets: Tickets, ticket: int) -> Prediction:
    facts = tickets.facts[ticket]
    return Prediction(facts[VALUE], facts[BAND_LOWER], facts[BAND_UPPER], facts[SCALE], facts[WEIGHT])


@inlined
def loss_of(
    scoring: Scoring, prediction: Prediction, score: float, radius: float, cut_off: float, table: np.ndarray
) -> float:
    """`cut_off` is the label's distance beyond a learnt limit on this side."""
    if scoring.loss >= scores.FALSE_NEGATIVES:
        return classes.judge(scoring.loss, radius, table, np.bool_(False))[1]
    if radius == math.inf:
        return 0.0
    if scoring.loss == scores.MISS:
        return score > radius or cut_off > 0
    return min(max((score - radius) * scores.frame(scoring, prediction)[2], cut_off, 0.0) / scoring.cap, 1.0)


@inlined
def learn(state: KernelState, slot: int, ticket: int, label: float, table: np.ndarray) -> int:
    """Teach a series the label of a ticket, and return the delay. Only the risks of class sets need a `table`."""
    scoring, series, memo = state.scoring, series_at(state, slot), memo_at(state.tickets, ticket)
    facts, losses = state.tickets.facts[ticket], state.goals.losses
    prediction = prediction_at(state.tickets, ticket)
    by_side, cut_off = scores.scores_of(scoring, prediction, label), scores.beyond(scoring, memo.limits, label)
    for track in range(len(losses)):
        level, side = track >> (scoring.sides - 1), track & (scoring.sides - 1)  # divmod, for one side or two
        if state.tickets.published[ticket, level, STATUS] == NOT_PUBLISHED:
            losses[track] = series.miss_rates[track]
        else:
            losses[track] = loss_of(scoring, prediction, by_side[side], memo.radii[track], cut_off[side], table)
        series.ages[track] += 1
    series.ages[-1] += 1
    delay = max(1, series.ages[-1] - int(facts[ISSUED_AT]))
    interface.learn(state.config, series, memo, Feedback(by_side, losses, delay, prediction.weight, label))
    return delay
