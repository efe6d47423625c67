"""How far a stream's readings usually go, seen in five *views*, and so the limits beyond which one is odd.

Each view has two *tails*; the lower is negated, so that both are maxima. A tail keeps the highest value of each
block of readings, so that one excursion counts once, and of those the eight highest, its *peaks*. They fade.
A limit lies beyond all of:

- the lowest peak, by three times the others' mean excess over it, which is the scale of an exponential tail;
- the highest peak, by a thirtieth of the range, since a bare record is no news;
- what white noise as rough as the stream would reach, since noise sets records for ever.
"""

import math
from typing import Any

import numpy as np

from driftband.jit import part
from driftband.operators.monitors.timing import HOUR_NS

# The reading; its mean over a few and over many; its change; and its distance from the usual for the hour.
READING, FAST, SLOW, CHANGE, DAILY = range(5)
VIEWS = 5
TAILS = 2 * VIEWS
_SPANS = np.array([1.0, 8.0, 64.0, 1.0, 4.0])  # readings in each view's exponential mean
# The variance of each view of unit white noise.
_NOISE_GAINS = np.where(np.arange(VIEWS) == CHANGE, 2, 1 / (2 * _SPANS - 1))
# A change rests on two readings, either of which may be the odd one.
_CAUTION = np.where(np.arange(VIEWS) == CHANGE, 1.5, 1.0)

BLOCK, _PEAKS = 32, 8
OPENING = 4 * BLOCK  # readings before any is judged; their blocks are half as long
MEMORY = 8_192  # readings
_EXCESSES, _RANGE_SHARE = 3.0, 1 / 30
_NOISE_REACH = 4.7  # standard deviations: about once in a million
_ROUGHNESS_TO_NOISE = math.sqrt(math.pi) / 2  # from the mean size of a change, for normal noise
_DAYS = 7  # in the mean for each hour
_STRAY = 8  # times the range of the third peaks

EXTREMES = np.dtype(
    [
        ("seen", "i8"),
        ("in_block", "i8"),
        ("views", "f8", VIEWS),
        ("limits", "f8", TAILS),
        ("block", "f8", TAILS),
        ("centers", "f8", VIEWS),
        ("roughness", "f8"),
        ("variance", "f8", 2),  # of the reading, and of what its hour leaves unexplained
        ("resolution", "f8"),  # the smallest change
        ("hour", "i8"),
        ("hour_sum", "f8"),
        ("hour_count", "f8"),
        ("by_hour", "f8", 24),
        ("days", "i1", 24),
        # An excursion that has been reported may be repeated for some blocks without another report.
        ("allowed_for", "i4", TAILS),
        ("allowed", "f8", TAILS),
        ("peaks", "f8", (TAILS, _PEAKS)),
    ],
    align=True,
)


@part
def start(usual: Any, reading: float) -> None:
    usual.seen = usual.in_block = 0
    usual.roughness = usual.variance[0] = usual.variance[1] = usual.hour_sum = usual.hour_count = 0.0
    usual.resolution = math.inf
    for view in range(VIEWS):
        usual.views[view] = usual.centers[view] = reading if view < CHANGE else 0.0
    for hour in range(24):
        usual.days[hour] = 0
    for tail in range(TAILS):
        usual.limits[tail], usual.block[tail], usual.allowed_for[tail] = math.inf, -math.inf, 0
        for rank in range(_PEAKS):
            usual.peaks[tail, rank] = -math.inf


@part
def hour_of(ts: int) -> int:
    return ts // HOUR_NS % 24


@part
def lowest(usual: Any, view: int) -> float:
    return -usual.peaks[2 * view, 0]


@part
def highest(usual: Any, view: int) -> float:
    return usual.peaks[2 * view + 1, 0]


@part
def look(usual: Any, reading: float, change: float, ts: int, passing: bool) -> int:
    """Return the first tail that this reading takes beyond its limit, or -1. A `passing` one moves no mean."""
    hour, odd = hour_of(ts), -1
    unexplained = reading - usual.by_hour[hour] if usual.days[hour] >= 2 else 0.0
    for view in range(VIEWS - 1, -1, -1):
        value = change if view == CHANGE else unexplained if view == DAILY else reading
        if _SPANS[view] > 1:
            value = usual.views[view] + (value - usual.views[view]) / min(_SPANS[view], usual.seen + 1)
        if _SPANS[view] == 1 or not passing:
            usual.views[view] = value
        for tail, height in ((2 * view, -value), (2 * view + 1, value)):
            # A mean of too few readings goes further than it ever will again.
            if 2 * (usual.seen + 1) >= _SPANS[view]:
                usual.block[tail] = max(usual.block[tail], height)
            odd = tail if height > usual.limits[tail] else odd
    return odd


@part
def learn_reading(usual: Any, ts: int) -> bool:
    """Take the reading last looked at as usual. True when it completes a block."""
    usual.seen += 1
    usual.in_block += 1
    reading, size, share = usual.views[READING], abs(usual.views[CHANGE]), 1 / min(usual.seen, MEMORY)
    for view in range(VIEWS):
        usual.centers[view] += share * (usual.views[view] - usual.centers[view])
    usual.roughness += share * (size - usual.roughness)
    usual.resolution = min(usual.resolution, size if size > 0 else math.inf)
    hour = hour_of(ts)
    if hour != usual.hour and usual.hour_count:
        usual.days[usual.hour] = min(usual.days[usual.hour] + 1, _DAYS)
        mean = usual.hour_sum / usual.hour_count
        usual.by_hour[usual.hour] += (mean - usual.by_hour[usual.hour]) / usual.days[usual.hour]
        usual.hour_sum = usual.hour_count = 0.0
    usual.hour = hour
    usual.hour_sum += reading
    usual.hour_count += 1
    if usual.days[hour] >= 2:
        usual.variance[0] += share * ((reading - usual.centers[READING]) ** 2 - usual.variance[0])
        usual.variance[1] += share * ((reading - usual.by_hour[hour]) ** 2 - usual.variance[1])
    return usual.in_block >= (BLOCK if usual.seen > OPENING else BLOCK // 2)


@part
def learn_block(usual: Any, sensitivity: float) -> None:
    usual.in_block = 0
    for tail in range(TAILS):
        value, usual.block[tail] = usual.block[tail], -math.inf
        usual.allowed_for[tail] = max(usual.allowed_for[tail] - 1, 0)
        if value == -math.inf:
            continue
        carried, base = value, usual.peaks[tail, _PEAKS - 1]
        for rank in range(_PEAKS):
            peak, floor = usual.peaks[tail, rank], max(base, value) if rank < _PEAKS - 1 else value
            if peak > floor:
                peak -= (peak - floor) * (BLOCK / MEMORY)
            usual.peaks[tail, rank], carried = max(peak, carried), min(peak, carried)
    if usual.seen >= OPENING:
        for tail in range(TAILS):
            usual.limits[tail] = _limit(usual, tail, sensitivity)


@part
def _limit(usual: Any, tail: int, sensitivity: float) -> float:
    view = tail // 2
    if usual.peaks[tail, _PEAKS - 1] == -math.inf or (view == DAILY and not _has_daily_cycle(usual)):
        return math.inf
    caution, base, excess = _CAUTION[view] / sensitivity, usual.peaks[tail, _PEAKS - 1], 0.0
    for rank in range(_PEAKS - 1):
        excess += (usual.peaks[tail, rank] - base) / (_PEAKS - 1)
    # The peaks of a coarse sensor are equal, and say nothing of the next value up.
    excess = max(excess, usual.resolution / 2 / math.sqrt(_SPANS[view]))
    record = max(usual.peaks[tail, 0], usual.allowed[tail] if usual.allowed_for[tail] else -math.inf)
    width = max(record + usual.peaks[tail ^ 1, 0], highest(usual, READING) - lowest(usual, READING))
    # The roughness and the centre of a short history are themselves uncertain.
    reach = _NOISE_REACH * (1 + 2 / math.sqrt(usual.seen)) / math.sqrt(math.sqrt(sensitivity))
    noise = _ROUGHNESS_TO_NOISE * usual.roughness * math.sqrt(_NOISE_GAINS[view] + 2 / usual.seen)
    return max(
        base + caution * _EXCESSES * excess,
        record + caution * _RANGE_SHARE * width,
        (usual.centers[view] if tail % 2 else -usual.centers[view]) + reach * noise,
    )


@part
def _has_daily_cycle(usual: Any) -> bool:
    """Whether the hour explains half of the variance, and not by a trend, which leaves every hour's mean behind."""
    unexplained, behind = usual.variance[1], usual.centers[DAILY]
    return usual.days[usual.hour] > 2 and 2 * unexplained < usual.variance[0] and 2 * behind**2 < unexplained


@part
def excuse_block(usual: Any, readings: int, learn: bool) -> None:
    """Allow this block's excursions for so many readings. Unless `learn`, they become no peaks.

    A near one may be the stream's own long tail, though, and counts as having reached the limit.
    """
    for tail in range(TAILS):
        value, limit = usual.block[tail], usual.limits[tail]
        if value > limit:
            repeated = usual.allowed_for[tail] > 0
            if readings:
                usual.allowed[tail], usual.allowed_for[tail] = value, min(readings // BLOCK, 2**30)
            center = usual.centers[tail // 2] if tail % 2 else -usual.centers[tail // 2]
            if not learn:
                near = value - limit < limit - center
                usual.block[tail] = limit if readings and (near or repeated) else usual.peaks[tail, 0]


@part
def has_stray(usual: Any) -> bool:
    """Whether the highest or lowest reading is so far from the rest that it would blind the limits."""
    others = usual.peaks[0, 2] + usual.peaks[1, 2]
    return others > 0 and highest(usual, READING) - lowest(usual, READING) > _STRAY * others
