"""Series that learn from each other, so that a young one has bounds at once.

The pool keeps histograms of errors, each divided by a scale: a learnt mix of the usual error of predictions of
like size and of the series' own errors. How much those say depends on its age, so each *stage* has its own mix and
histograms, and a label teaches every stage that its series has reached.

Scaling suits series that differ, and only blurs small counts. So the interval moves towards the *plain* one, of the
first stage, by a share that is learnt too.

Histograms lag when all series turn at once, so each side has a *margin* that grows with its misses, as `aci` does. It
never narrows the interval: ties cover more than the level, and rightly so.

As a series matures, its own method takes over.
"""

import json
import math
from collections.abc import Sequence

import numpy as np

from driftband.jit import inlined, long_kernel, part
from driftband.operators.calibration import scores
from driftband.operators.calibration.layers import base, histogram, stretch
from driftband.operators.calibration.layers.base import (
    OK,
    WARMUP,
    Arrays,
    Batch,
    SeriesName,
    SharedLayer,
    Widths,
    width_of,
)
from driftband.operators.calibration.methods.auto import limits
from driftband.operators.calibration.methods.auto.common import LARGEST_RATIO, Record, record, toward
from driftband.operators.calibration.scores import Prediction, Scoring
from driftband.operators.calibration.state import BAND_LOWER, BAND_UPPER, ISSUED_AT, SCALE, VALUE, WEIGHT

STAGE_LABELS = (0, 1, 4, 12)  # that reach each stage
STAGES = len(STAGE_LABELS)
# Predictions within an octave share a cell, as do those 32 octaves apart. Then come zero's and the whole pool's.
SIZED_CELLS = 32
ZERO, WHOLE, CELLS = range(SIZED_CELLS, SIZED_CELLS + 3)
# A histogram forgets by being halved: when it is large, or else old and with enough labels for the highest level.
MOST_LABELS, HALF_LIFE_DELAYS, KEPT_TAIL_LABELS = 3000.0, 12.0, 15.0
# Rates of running means: a cell's usual error, a series' own two, and the pool's delay.
SIZE_RATE, FAST, SLOW, DELAY_RATE = 0.001, 0.3, 0.1, 0.05
# Steps fall with the root of the labels so far, plus a prior number, to a least step.
FIRST_MIX_STEP, MIX_PRIOR, MIX_STEP = 0.3, 10, 0.003
FIRST_SHARE, LEAST_SHARE, MOST_SHARE = 0.33, 0.01, 10.0  # of each of the three terms in the mix
FIRST_PLAIN_SHARE, PLAIN_PRIOR, PLAIN_STEP = 0.4, 100, 0.01
MOST_PLAIN_SHARE = 0.5  # the share is learnt on bounds before their rounding, and on counts it would overshoot
# In half widths. A margin's step is the gain over the delay, plus some labels to keep a small pool steady.
MARGIN_GAIN, MARGIN_PRIOR, MOST_MARGIN = 2.0, 100, 1.0
ROUNDING = 1e-9  # so that 20 * 0.05 is a whole label
TAIL_LABELS = 2.0  # a cell with fewer beyond its quantile gives way to the whole pool
# A series' own method takes over between these ages, in labels for each one that it may miss.
HANDOVER_START, HANDOVER_END = 3.0, 10.0

POOL = record(
    steps=np.float64,
    labels=np.int64,
    delay=np.float64,  # the labels that the pool usually learns while a prediction waits
    clock=np.float64,  # in delays
    floor=limits.STATE,
    fractions=np.bool_,  # some label was no whole number
    sizes=(np.float64, CELLS),  # the mean log of the errors that were not zero
    sized=(np.int64, CELLS),  # and their number
    shares=(np.float64, (STAGES, 3)),  # in the mix, less FIRST_SHARE
    mixed=(np.int64, STAGES),
    plain_share=np.float64,  # less FIRST_PLAIN_SHARE
    difference=np.float64,  # the usual one between the two intervals
    compared=np.int64,
    histograms=(histogram.STATE, (CELLS, STAGES)),
)
MEMBER = record(count=np.int64, fast=np.float64, slow=np.float64)  # means of its errors
MEMO = record(
    known=MEMBER,
    labels=np.int64,  # of the pool, when it was issued
    compared=np.bool_,  # the lowest level's reaches, and how much further the plain ones went
    up=np.float64,
    down=np.float64,
    toward_up=np.float64,
    toward_down=np.float64,
)


class Pools(SharedLayer):
    """A level's tracker is the margin of each side."""

    name = "pool"

    def __init__(self, levels: Sequence[float]) -> None:
        super().__init__(levels, Widths(width_of(POOL), 2, width_of(MEMBER), width_of(MEMO)))

    def key(self, name: SeriesName) -> str:
        return json.dumps(name[1:])

    def advance(self, batch: Batch) -> None:
        _advance(batch, self.arrays, self.row_of)


@inlined
def _frame(batch: Batch, ticket: int) -> tuple[float, float, int]:
    """Where a prediction's error is measured from, its unit, and its cell."""
    facts = batch.facts[ticket]
    prediction = Prediction(facts[VALUE], facts[BAND_LOWER], facts[BAND_UPPER], facts[SCALE], facts[WEIGHT])
    low, high, scale = scores.frame(batch.scoring, prediction)
    size = abs(low) if batch.scoring.shape == scores.Shape.RESIDUAL.value else scale
    if batch.scoring.shape == scores.Shape.BAND.value:
        size = high / 2 - low / 2
        scale = size if size > 0 else 1.0
    cell = math.floor(math.log2(size)) % SIZED_CELLS if size > 0 else ZERO
    return low / 2 + high / 2, scale, cell


@inlined
def _usual_error(pool: Record, cell: int) -> float:
    """The whole pool counts as one label of the cell."""
    return math.exp((pool.sized[cell] * pool.sizes[cell] + pool.sizes[WHOLE]) / (pool.sized[cell] + 1))


@inlined
def _scale_terms(pool: Record, usual: float, stage: int, known: Record) -> tuple[float, float, float]:
    """The terms of the mix, whose sum is the scale."""
    if not stage:
        return usual, 0.0, 0.0
    shares = pool.shares[stage]
    return (
        (FIRST_SHARE + shares[0]) * usual,
        (FIRST_SHARE + shares[1]) * known.fast,
        (FIRST_SHARE + shares[2]) * known.slow,
    )


@inlined
def _learn_mix(pool: Record, stage: int, terms: tuple[float, float, float], error: float) -> None:
    """A multiplicative gradient step on the likelihood of the error, taken as exponential."""
    pool.mixed[stage] += 1
    scale, shares = sum(terms), pool.shares[stage]
    step = max(MIX_STEP, FIRST_MIX_STEP / math.sqrt(pool.mixed[stage] + MIX_PRIOR)) * (
        min(abs(error) / scale, LARGEST_RATIO) - 1
    )
    for term in range(len(terms)):
        share = (FIRST_SHARE + shares[term]) * (1 + step * terms[term] / scale)
        shares[term] = min(max(share, LEAST_SHARE), MOST_SHARE) - FIRST_SHARE


@inlined
def _choose_histogram(pool: Record, cell: int, count: int, miss_rate: float) -> tuple[int, int]:
    """The most fitting histogram that has enough labels: its cell and stage, or -1."""
    for stage in range(STAGES - 1, -1, -1):
        if count >= STAGE_LABELS[stage]:
            if pool.histograms[cell, stage].total * miss_rate >= TAIL_LABELS:
                return cell, stage
            if (pool.histograms[WHOLE, stage].total + 1) * miss_rate >= 1 - ROUNDING:
                return WHOLE, stage
    return -1, -1


@inlined
def _reaches(
    scoring: Scoring, pool: Record, cell: int, member: Record, count: int, miss_rate: float
) -> tuple[float, float]:
    """Upwards and downwards, for a series with `count` labels. Not finite if the pool cannot tell."""
    chosen, stage = _choose_histogram(pool, cell, count, miss_rate)
    if stage < 0:
        return math.inf, math.inf
    errors, folded = pool.histograms[chosen, stage], scoring.form == scores.SYMMETRIC
    beyond = max((errors.total + 1) * miss_rate + ROUNDING - 1, 0.0)
    up = histogram.quantile(errors, beyond, 1, folded) if base.has_upper(scoring) else 0.0
    down = histogram.quantile(errors, beyond, 1 if folded else -1, folded) if base.has_lower(scoring) else 0.0
    scale = sum(_scale_terms(pool, _usual_error(pool, cell), stage, member))
    return scale * up, scale * down


@inlined
def _issue(batch: Batch, out: int, ticket: int, arrays: Arrays, row: int, member: Record) -> None:
    pool, memo, published = arrays.rows[row].view(POOL)[0], arrays.memos[ticket].view(MEMO)[0], arrays.published[ticket]
    memo.known.count, memo.known.fast, memo.known.slow = member.count, member.fast, member.slow
    memo.labels, memo.compared, scoring = pool.labels, False, batch.scoring
    base.clear_bounds(published)
    for level in range(len(batch.levels)):
        miss_rate = base.side_miss_rate(batch, level)
        own = (batch.facts[ticket, ISSUED_AT] * miss_rate - HANDOVER_START) / (HANDOVER_END - HANDOVER_START)
        own = max(own, 0.0) if batch.status[out, level] != WARMUP else 0.0
        if own >= 1 or (own and batch.status[out, level] != OK):
            continue
        origin, unit, cell = _frame(batch, ticket)
        up, down = _reaches(scoring, pool, cell, member, member.count, miss_rate)
        plain_up, plain_down = _reaches(scoring, pool, cell, member, 0, miss_rate)
        if not up + down < math.inf:
            continue
        if plain_up + plain_down < math.inf:
            toward_up, toward_down = plain_up - up, plain_down - down
            share = FIRST_PLAIN_SHARE + pool.plain_share
            up, down = up + share * toward_up, down + share * toward_down
            if not level:
                memo.compared, memo.up, memo.down = True, up, down
                memo.toward_up, memo.toward_down = toward_up, toward_down
        margins, half_width = arrays.trackers[row, level], abs(up + down) / 2
        lower = origin - unit * (down + margins[scoring.sides - 1] * half_width)
        upper = origin + unit * (up + margins[0] * half_width)
        if not pool.fractions and scoring.form != scores.SYMMETRIC:
            lower, upper = np.rint(lower), np.rint(upper)
        if own:
            lower += own * (batch.lower[out, level] - lower)
            upper += own * (batch.upper[out, level] - upper)
        # A young series' own limits rest on too few labels.
        batch.limits[out, 0], batch.limits[out, 1] = 0.0 if limits.is_zero(pool.floor) else -math.inf, math.inf
        base.set_bounds(batch, out, level, lower, upper)
        base.keep_bounds(batch, out, level, published)
    base.nest(batch, out)


@part
def _learn_plain_share(pool: Record, memo: Record, error: float, miss_rate: float) -> None:
    """A gradient step on the interval score, of a size that no one series can own."""
    slope = ((error > memo.up) - miss_rate) * memo.toward_up + ((-error > memo.down) - miss_rate) * memo.toward_down
    size = abs(memo.toward_up) + abs(memo.toward_down)
    if size > 0:
        pool.compared += 1
        pool.difference = stretch.usual_error(pool.difference, size, pool.compared)
        step = max(PLAIN_STEP, 1 / math.sqrt(pool.compared + PLAIN_PRIOR)) / max(pool.difference, size / LARGEST_RATIO)
        share = FIRST_PLAIN_SHARE + pool.plain_share + step * slope
        pool.plain_share = min(max(share, 0.0), MOST_PLAIN_SHARE) - FIRST_PLAIN_SHARE


@inlined
def _learn_margins(batch: Batch, label: float, pool: Record, margins: np.ndarray, published: np.ndarray) -> None:
    """What a series' own method issued counts as covered, so that no margin outlasts its cause."""
    step = MARGIN_GAIN / (pool.delay + MARGIN_PRIOR)
    for level in range(len(batch.levels)):
        for side in range(batch.scoring.sides):
            excess = (base.beyond(batch, label, published, level, side) > 0) - base.side_miss_rate(batch, level)
            margins[level, side] = min(max(margins[level, side] + step * excess, 0.0), MOST_MARGIN)


@inlined
def _count(pool: Record, errors: Record, number: int, fewest: float) -> None:
    histogram.add(errors, number)
    if errors.total >= fewest and (errors.total >= MOST_LABELS or pool.clock - errors.halved_at > HALF_LIFE_DELAYS):
        histogram.halve(errors, pool.clock)


@inlined
def _learn(batch: Batch, ticket: int, label: float, arrays: Arrays, row: int, member: Record) -> None:
    pool, memo = arrays.rows[row].view(POOL)[0], arrays.memos[ticket].view(MEMO)[0]
    pool.labels += 1
    pool.delay = toward(pool.delay, float(max(pool.labels - memo.labels, 1)), DELAY_RATE, pool.labels)
    pool.clock += 1 / pool.delay
    _learn_margins(batch, label, pool, arrays.trackers[row], arrays.published[ticket])
    origin, unit, cell = _frame(batch, ticket)
    error = scores.clipped((label - origin) / unit)
    limits.observe(pool.floor, label, 0)
    pool.fractions |= label != np.floor(label)
    for each in (cell, WHOLE):
        if error:
            pool.sized[each] += 1
            pool.sizes[each] = toward(pool.sizes[each], math.log(abs(error)), SIZE_RATE, pool.sized[each])
    if memo.compared:
        _learn_plain_share(pool, memo, error, base.side_miss_rate(batch, 0))
    member.count += 1
    member.fast = toward(member.fast, abs(error), FAST, member.count)
    member.slow = toward(member.slow, abs(error), SLOW, member.count)
    usual, fewest = _usual_error(pool, cell), KEPT_TAIL_LABELS / base.side_miss_rate(batch, len(batch.levels) - 1)
    for stage in range(STAGES):
        if memo.known.count >= STAGE_LABELS[stage]:
            terms = _scale_terms(pool, usual, stage, memo.known)
            number = histogram.bin_of(error / sum(terms))
            if stage:
                _learn_mix(pool, stage, terms, error)
            _count(pool, pool.histograms[cell, stage], number, fewest)
            _count(pool, pool.histograms[WHOLE, stage], number, fewest)


@long_kernel
def _advance(batch: Batch, arrays: Arrays, row_of: np.ndarray) -> None:
    out = 0
    for step in range(len(batch.learn)):
        slot, ticket = batch.slot[step], batch.ticket[step]
        row, member = row_of[slot], arrays.members[slot].view(MEMBER)[0]
        arrays.rows[row].view(POOL)[0].steps += 1
        if batch.learn[step]:
            _learn(batch, ticket, batch.label[step], arrays, row, member)
        else:
            _issue(batch, out, ticket, arrays, row, member)
            out += 1
