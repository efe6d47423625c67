"""Series that learn from each other, so that a young one has bounds at once.

The pool keeps histograms of errors, each divided by a scale: a learnt mix of the usual error of predictions of
like size and of the series' own errors. How much those say depends on its age, so each *stage* has its own mix and
histograms, and a label teaches every stage that its series has reached.

Scaling suits series that differ, and only blurs small counts. So the interval moves towards the *plain* one, of the
first stage, by a share that is learnt too. As a series matures its own method takes over.
"""

import json
import math
from collections.abc import Sequence

import numpy as np

from driftband.jit import inlined, long_kernel, part
from driftband.operators.calibration import scores
from driftband.operators.calibration.layers import base, stretch
from driftband.operators.calibration.layers.base import (
    OK,
    WARMUP,
    Arrays,
    Batch,
    SeriesName,
    SharedLayer,
    Widths,
    words,
)
from driftband.operators.calibration.methods.auto import limits
from driftband.operators.calibration.methods.auto.common import LARGEST_RATIO, Record, record, toward
from driftband.operators.calibration.scores import Prediction, Scoring
from driftband.operators.calibration.state import ISSUED_AT

STAGE_LABELS = (0, 1, 4, 12)  # that reach each stage
STAGES = len(STAGE_LABELS)
# Predictions within an octave share a cell, as do those 32 octaves apart. Then come zero's and the whole pool's.
SIZED_CELLS = 32
ZERO, WHOLE, CELLS = range(SIZED_CELLS, SIZED_CELLS + 3)
# Bins are logarithmic on each side of the one for zero.
BINS_AN_OCTAVE, SMALLEST, SIDE_BINS = 6, 2.0**-8, 120
BINS = 2 * SIDE_BINS + 1
MOST_LABELS = 3000.0  # a histogram that has so many is halved, to forget
SIZE_RATE, FAST, SLOW = 0.001, 0.3, 0.05  # rates of running means: a cell's usual error, and a series' own two
# Steps fall with the root of the labels so far, plus a prior number, to a least step.
FIRST_MIX_STEP, MIX_PRIOR, MIX_STEP = 0.3, 10, 0.003
FIRST_PLAIN_SHARE, PLAIN_PRIOR, PLAIN_STEP = 0.4, 100, 0.01
FIRST_SHARE, LEAST_SHARE, MOST_SHARE = 0.33, 0.01, 10.0
ROUNDING = 1e-9
TAIL_LABELS = 2.0  # a cell with fewer beyond its quantile gives way to the whole pool
# A series' own method takes over between these ages, in labels for each one that it may miss.
HANDOVER_START, HANDOVER_END = 3.0, 10.0

POOL = record(
    steps=np.float64,
    floor=limits.STATE,
    fractions=np.bool_,  # some label was no whole number
    sizes=(np.float64, CELLS),  # the mean log of the errors that were not zero
    sized=(np.int64, CELLS),  # and their number
    shares=(np.float64, (STAGES, 3)),  # in the mix, less FIRST_SHARE
    mixed=(np.int64, STAGES),
    plain_share=np.float64,  # less FIRST_PLAIN_SHARE
    difference=np.float64,  # the usual one between the two intervals
    compared=np.int64,
    totals=(np.float64, (CELLS, STAGES)),
    counts=(np.float32, (CELLS, STAGES, BINS)),
)
MEMBER = record(count=np.int64, fast=np.float64, slow=np.float64)  # means of its errors
MEMO = record(
    known=MEMBER,
    compared=np.bool_,  # the lowest level's reaches, and how much further the plain ones went
    up=np.float64,
    down=np.float64,
    toward_up=np.float64,
    toward_down=np.float64,
)


class Pools(SharedLayer):
    name = "pool"

    def __init__(self, levels: Sequence[float]) -> None:
        super().__init__(levels, Widths(words(POOL), 0, words(MEMBER), words(MEMO)))

    def key(self, name: SeriesName) -> str:
        return json.dumps(name[1:])

    def advance(self, batch: Batch) -> None:
        _advance(batch, self.arrays, self.row_of)


@inlined
def _frame(batch: Batch, ticket: int) -> tuple[float, float, int]:
    """Where a prediction's error is measured from, its unit, and its cell."""
    facts = batch.facts[ticket]
    prediction = Prediction(facts[0], facts[1], facts[2], facts[3], facts[4])
    low, high, scale = scores.frame(batch.scoring, prediction)
    size = abs(low) if batch.scoring.shape == scores.Shape.RESIDUAL.value else scale
    if batch.scoring.shape == scores.Shape.BAND.value:
        size = high / 2 - low / 2
        scale = size if size > 0 else 1.0
    cell = math.floor(math.log2(size)) % SIZED_CELLS if size > 0 else ZERO
    return low / 2 + high / 2, scale, cell


@inlined
def _memories(pool: Record, cell: int, stage: int, known: Record) -> tuple[float, float, float]:
    """The terms of the mix, whose sum is the scale."""
    usual = math.exp((pool.sized[cell] * pool.sizes[cell] + pool.sizes[WHOLE]) / (pool.sized[cell] + 1))
    if not stage:
        return usual, 0.0, 0.0
    shares = pool.shares[stage]
    return (
        (FIRST_SHARE + shares[0]) * usual,
        (FIRST_SHARE + shares[1]) * known.fast,
        (FIRST_SHARE + shares[2]) * known.slow,
    )


@inlined
def _remix(pool: Record, stage: int, memories: tuple[float, float, float], error: float) -> None:
    """A multiplicative gradient step on the likelihood of the error, taken as exponential."""
    pool.mixed[stage] += 1
    scale, shares = sum(memories), pool.shares[stage]
    step = max(MIX_STEP, FIRST_MIX_STEP / math.sqrt(pool.mixed[stage] + MIX_PRIOR)) * (
        min(abs(error) / scale, LARGEST_RATIO) - 1
    )
    for memory in range(len(memories)):
        share = (FIRST_SHARE + shares[memory]) * (1 + step * memories[memory] / scale)
        shares[memory] = min(max(share, LEAST_SHARE), MOST_SHARE) - FIRST_SHARE


@inlined
def _bin(error: float) -> int:
    if error == 0:
        return SIDE_BINS
    steps = min(max(BINS_AN_OCTAVE * math.log2(abs(error) / SMALLEST), 0.0), SIDE_BINS - 1)
    return SIDE_BINS + (1 + int(steps)) * (1 if error > 0 else -1)


@part
def _quantile(counts: np.ndarray, beyond: float, sign: int, folded: bool) -> float:
    """What no more than `beyond` errors exceed, once multiplied by `sign` or, if `folded`, made positive."""
    for number in range(SIDE_BINS, -1 if folded else -SIDE_BINS - 1, -1):
        count = counts[SIDE_BINS + sign * number] + (counts[SIDE_BINS - number] if folded and number else 0.0)
        if count > beyond:
            if number in (0, SIDE_BINS):
                return math.inf if number else 0.0
            steps = number - beyond / count if number > 0 else -number - 1 + beyond / count
            return math.copysign(SMALLEST * 2 ** (steps / BINS_AN_OCTAVE), number)
        beyond -= count
    return 0.0


@part
def _evidence(pool: Record, cell: int, count: int, miss_rate: float) -> tuple[int, int]:
    """The most fitting histogram that has enough labels: its cell and stage, or -1."""
    for stage in range(STAGES - 1, -1, -1):
        if count >= STAGE_LABELS[stage]:
            if pool.totals[cell, stage] * miss_rate >= TAIL_LABELS:
                return cell, stage
            if (pool.totals[WHOLE, stage] + 1) * miss_rate >= 1 - ROUNDING:
                return WHOLE, stage
    return -1, -1


@part
def _reaches(
    scoring: Scoring, pool: Record, cell: int, member: Record, count: int, miss_rate: float
) -> tuple[float, float]:
    """Upwards and downwards, for a series with `count` labels. Not finite if the pool cannot tell."""
    chosen, stage = _evidence(pool, cell, count, miss_rate)
    if stage < 0:
        return math.inf, math.inf
    scale, counts, folded = (
        sum(_memories(pool, cell, stage, member)),
        pool.counts[chosen, stage],
        scoring.form == scores.SYMMETRIC,
    )
    beyond = max((pool.totals[chosen, stage] + 1) * miss_rate + ROUNDING - 1, 0.0)
    up = _quantile(counts, beyond, 1, folded) if base.has_upper(scoring) else 0.0
    down = _quantile(counts, beyond, 1 if folded else -1, folded) if base.has_lower(scoring) else 0.0
    return scale * up, scale * down


@part
def _issue(batch: Batch, out: int, ticket: int, pool: Record, member: Record, memo: Record) -> None:
    scoring, (origin, unit, cell) = batch.scoring, _frame(batch, ticket)
    memo.known.count, memo.known.fast, memo.known.slow, memo.compared = member.count, member.fast, member.slow, False
    for level in range(len(batch.levels)):
        miss_rate = (1 - batch.levels[level]) / scoring.sides
        own = (batch.facts[ticket, ISSUED_AT] * miss_rate - HANDOVER_START) / (HANDOVER_END - HANDOVER_START)
        own = max(own, 0.0) if batch.status[out, level] != WARMUP else 0.0
        if own >= 1 or (own and batch.status[out, level] != OK):
            continue
        up, down = _reaches(scoring, pool, cell, member, member.count, miss_rate)
        plain_up, plain_down = _reaches(scoring, pool, cell, member, 0, miss_rate)
        if not up + down < math.inf:
            continue
        if plain_up + plain_down < math.inf:
            toward_up, toward_down = plain_up - up, plain_down - down
            share = FIRST_PLAIN_SHARE + pool.plain_share
            up, down = up + share * toward_up, down + share * toward_down
            if not level:
                memo.compared, memo.up, memo.down, memo.toward_up, memo.toward_down = (
                    True,
                    up,
                    down,
                    toward_up,
                    toward_down,
                )
        lower, upper = origin - unit * down, origin + unit * up
        if not pool.fractions and scoring.form != scores.SYMMETRIC:
            lower, upper = np.rint(lower), np.rint(upper)
        if own:
            lower += own * (batch.lower[out, level] - lower)
            upper += own * (batch.upper[out, level] - upper)
        # A young series' own limits rest on too few labels.
        batch.limits[out, 0], batch.limits[out, 1] = 0.0 if limits.is_zero(pool.floor) else -math.inf, math.inf
        base.set_bounds(batch, out, level, lower, upper)
    base.nest(batch, out)


@part
def _compare(pool: Record, memo: Record, error: float, miss_rate: float) -> None:
    """A gradient step on the interval score, of a size that no one series can own."""
    slope = ((error > memo.up) - miss_rate) * memo.toward_up + ((-error > memo.down) - miss_rate) * memo.toward_down
    size = abs(memo.toward_up) + abs(memo.toward_down)
    if size > 0:
        pool.compared += 1
        pool.difference = stretch.usual_error(pool.difference, size, pool.compared)
        step = max(PLAIN_STEP, 1 / math.sqrt(pool.compared + PLAIN_PRIOR)) / max(pool.difference, size / LARGEST_RATIO)
        pool.plain_share = min(max(FIRST_PLAIN_SHARE + pool.plain_share + step * slope, 0.0), 1.0) - FIRST_PLAIN_SHARE


@part
def _learn(batch: Batch, ticket: int, label: float, pool: Record, member: Record, memo: Record) -> None:
    origin, unit, cell = _frame(batch, ticket)
    error = scores.clipped((label - origin) / unit)
    limits.observe(pool.floor, label, 0)
    pool.fractions |= label != np.floor(label)
    for each in (cell, WHOLE):
        if error:
            pool.sized[each] += 1
            pool.sizes[each] = toward(pool.sizes[each], math.log(abs(error)), SIZE_RATE, pool.sized[each])
    if memo.compared:
        _compare(pool, memo, error, (1 - batch.levels[0]) / batch.scoring.sides)
    member.count += 1
    member.fast = toward(member.fast, abs(error), FAST, member.count)
    member.slow = toward(member.slow, abs(error), SLOW, member.count)
    for stage in range(STAGES):
        if memo.known.count >= STAGE_LABELS[stage]:
            memories = _memories(pool, cell, stage, memo.known)
            found = _bin(error / sum(memories))
            if stage:
                _remix(pool, stage, memories, error)
            _count(pool, cell, stage, found)
            _count(pool, WHOLE, stage, found)


@inlined
def _count(pool: Record, cell: int, stage: int, found: int) -> None:
    counts = pool.counts[cell, stage]
    counts[found] += 1
    pool.totals[cell, stage] += 1
    if pool.totals[cell, stage] >= MOST_LABELS:
        pool.totals[cell, stage] /= 2
        for number in range(BINS):
            counts[number] /= 2


@long_kernel
def _advance(batch: Batch, arrays: Arrays, row_of: np.ndarray) -> None:
    out = 0
    for step in range(len(batch.learn)):
        slot, ticket = batch.slot[step], batch.ticket[step]
        pool, member = arrays.rows[row_of[slot]].view(POOL)[0], arrays.members[slot].view(MEMBER)[0]
        memo = arrays.memos[ticket].view(MEMO)[0]
        pool.steps += 1
        if batch.learn[step]:
            _learn(batch, ticket, batch.label[step], pool, member, memo)
            continue
        _issue(batch, out, ticket, pool, member, memo)
        out += 1
