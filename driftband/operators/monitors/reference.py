"""What a series' errors usually look like: a slowly fading histogram, and how much they depend on each other.

Bins lie on both sides of a centre and double in width every two bins. An error is replaced by its *score*:
the standard normal quantile of its bin's middle rank. Scores are free of scale, bounded however heavy the
tails, and equal for ties.

New errors gather in a *block*, which joins the histogram only when no change is suspected.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from driftband.jit import part

SIDE = 23  # bins on each side of the central one
_BINS = 2 * SIDE + 1
_OPENING = 15  # errors that place the bins
_ANCHOR = 16  # the bin near which the largest usual errors are kept
_RARE = 0.002  # the share of errors that may lie beyond the usual
_UNSEEN = 0.15  # errors imagined beyond each end, which makes the bet on a new record fair
MEMORY = 4096
_LEAST = 64  # errors needed before any is judged

# A block is a quarter of the errors seen, within these limits, and so many times longer while a change is suspected.
_SHORTEST_BLOCK, _LONGEST_BLOCK, _SUSPECT_BLOCKS = 17, 128, 8
# The first distance from the centre, in units. It lies by the anchor, and is odd so that whole multiples of a tick keep
# away from the edges, where rounding would split them.
_FIRST_DISTANCE = 207.3
_HALF_OCTAVE_BIAS = 2 * 127 - 1  # float32's exponent bias in half-octaves, such that one unit begins bin 1

SCORE_STEP, _MOST_STEPS = 1 / 32, 127  # a score is kept as an int8 count of steps
_RANKS = np.array([NormalDist().cdf((step + 0.5) * SCORE_STEP) for step in range(-_MOST_STEPS, _MOST_STEPS)] + [1.0])
# The middle of each bin, in units: the edges are 1, 1.5, 2, 3, 4, 6 and so on.
_MIDDLES = np.array([0.0] + [(1.22, 1.72)[step % 2] * 2 ** (step // 2) for step in range(SIDE)])
_EDGES = np.array([0.0] + [(1.0, 1.5)[step % 2] * 2 ** (step // 2) for step in range(SIDE)])  # the inner ones
_LOG_WIDTHS = np.log([2 / 1.5, 1.5])  # of even and of odd bins
_TAIL_COUNT = 4.0  # errors, fewer than which say little of their share

_MOMENTS = 6
_COUNT, _POWER, _LAGGED, _SMOOTH_POWER, _SIZE_POWER, _SMOOTH_SIZE_POWER = range(_MOMENTS)
_MOST_CORRELATION = 0.98
# Runs are measured over about as many labels as a test will take to fire: the dependence times this, within limits.
_RUN_TO_DEPENDENCE, _SHORTEST_RUN, _LONGEST_RUN = 4, 8.0, 256.0
_CLUSTERING_WEIGHT = 4  # spells of large errors have a long tail, so clear signs of them count several times
# A young histogram is itself uncertain. With this many independent errors, its dependence counts double; its doubt
# is that excess times the second.
_YOUTH, _DOUBT = 20, 30

REFERENCE = np.dtype(
    [
        ("center", "f8"),
        ("unit", "f8"),
        ("seen", "i8"),
        ("dependence", "f4"),  # how many labels are worth one independent label
        ("doubt", "f4"),  # large when few or slowly wandering errors leave their true reach unknown
        ("smoothing", "f4"),
        ("last_score", "f4"),
        ("smooth_score", "f4"),
        ("smooth_size", "f4"),
        ("mean_size", "f4"),
        ("block_moments", "f4", _MOMENTS),
        ("reach", "i4"),  # the outermost bin of usual errors
        ("scores", "i1", _BINS),
        ("block", "u2", _BINS),
        ("counts", "f4", _BINS),
        ("total", "f4"),
        ("moments", "f4", _MOMENTS),
        ("bias", "f8"),  # mean and standard deviation of usual errors
        ("spread", "f8"),
        ("opening", "f8", _OPENING),
    ],
    align=True,
)


@part
def is_ready(usual: Any) -> bool:
    return usual.seen >= _LEAST


@part
def is_placed(usual: Any) -> bool:
    return usual.seen >= _OPENING


@part
def locate(usual: Any, error: float) -> int:
    """The error's bin, from -SIDE to SIDE."""
    distance = abs(error - usual.center)
    if distance == 0:
        return 0
    if usual.unit == 0:
        usual.unit = distance / _FIRST_DISTANCE
    # A float's exponent and first mantissa bit are its half-octave.
    half_octaves = int(np.float32(distance / usual.unit).view(np.int32) >> 22) - _HALF_OCTAVE_BIAS
    step = min(max(half_octaves, 0), SIDE)
    return step if error > usual.center else -step


@part
def open_with(usual: Any, error: float) -> None:
    """Keep one of the first errors, in order, and place the bins on the last."""
    place = usual.seen
    while place and usual.opening[place - 1] > error:
        usual.opening[place] = usual.opening[place - 1]
        place -= 1
    usual.opening[place] = error
    usual.seen += 1
    if usual.seen == _OPENING:
        usual.center, usual.unit = usual.opening[_OPENING // 2], 0.0
        usual.last_score = usual.smooth_score = usual.smooth_size = 0.0
        drop_block(usual)
        for index in range(_BINS):
            usual.counts[index] = 0.0
        for index in range(_MOMENTS):
            usual.moments[index] = 0.0
        for index in range(_OPENING):
            usual.block[SIDE + locate(usual, usual.opening[index])] += 1
        learn_block(usual)


@part
def note(usual: Any, step: int) -> float:
    """Add an error to the block, and return its score."""
    score = usual.scores[SIDE + step] * SCORE_STEP
    size = abs(score) - usual.mean_size
    usual.smooth_score += usual.smoothing * (score - usual.smooth_score)
    usual.smooth_size += usual.smoothing * (size - usual.smooth_size)
    moments = usual.block_moments
    if moments[_COUNT] < MEMORY:
        usual.block[SIDE + step] += 1
        # Smoothing divides the variance of independent values by this.
        gain = 2 / usual.smoothing - 1
        moments[_COUNT] += 1
        moments[_POWER] += score * score
        moments[_LAGGED] += score * usual.last_score
        moments[_SMOOTH_POWER] += gain * usual.smooth_score**2
        moments[_SIZE_POWER] += size * size
        moments[_SMOOTH_SIZE_POWER] += gain * usual.smooth_size**2
    usual.last_score = score
    return score


@part
def p_value(usual: Any, error: float, step: int, one_sided: bool, tied: bool) -> float:
    """The share of usual errors that lie as far from the centre; if `one_sided`, as far above it.

    Within a bin the share falls as a power of the distance. Past the last bin with a few errors it goes on falling as
    over that bin and the one before, which is right for a heavy tail and cautious for a light one. Errors that are
    `tied` may all lie at one point of their bin, and so get its whole share.
    """
    counts, ring, total = usual.counts, abs(step), float(usual.total)
    if one_sided and step <= 0:
        above = 0.0
        for index in range(SIDE + step, _BINS):
            above += counts[index]
        return min((above + 1) / (total + 1), 1.0)
    if error == usual.center or (ring == 0 and tied):
        return 1.0
    lower_side, distance = 0.0 if one_sided else 1.0, abs(error - usual.center) / usual.unit
    if ring == 0:
        return 1 - distance * counts[SIDE] / (total + 1)
    inner, outer, at = 0.0, 0.0, SIDE + 1
    while at > 1 and (at > ring or inner < _TAIL_COUNT):
        at -= 1
        inner, outer = inner + counts[SIDE + at] + lower_side * counts[SIDE - at], inner
    if at == ring and tied:
        return min((inner + 1) / (total + 1), 1.0)
    if at == ring and ring < SIDE:
        power = math.log((inner + 1) / (outer + 1)) / _LOG_WIDTHS[at % 2]
    else:
        before = inner + counts[SIDE + at - 1] + lower_side * counts[SIDE - at + 1]
        # Two bins are a doubling. No tail is taken to be heavier than Cauchy's.
        power = max(math.log2((before + 1) / (outer + 1)), 1.0)
    return max(min((inner + 1) / (total + 1) * (distance / _EDGES[at]) ** -power, 1.0), 1e-300)


@part
def is_due(usual: Any, suspect: bool) -> bool:
    """Whether the block should join the histogram now."""
    length = min(max(usual.seen // 4, _SHORTEST_BLOCK), _LONGEST_BLOCK)
    return usual.block_moments[_COUNT] >= (_SUSPECT_BLOCKS * length if suspect else length)


@part
def drop_block(usual: Any) -> None:
    for index in range(_BINS):
        usual.block[index] = 0
    for index in range(_MOMENTS):
        usual.block_moments[index] = 0.0


@part
def learn_block(usual: Any) -> None:
    kept = math.exp(-usual.block_moments[_COUNT] / MEMORY)
    total = 0.0
    for index in range(_BINS):
        # Flushing the faded keeps them out of slow subnormal arithmetic.
        count = usual.counts[index] * kept + usual.block[index]
        usual.counts[index] = count if count > 1e-3 else 0.0
        total += count
    for index in range(_MOMENTS):
        usual.moments[index] = usual.moments[index] * kept + usual.block_moments[index]
    usual.total = total
    usual.seen += int(usual.block_moments[_COUNT])
    drop_block(usual)
    _fit_bins(usual, total)
    _score_bins(usual, total)
    _measure_dependence(usual)
    shrunk_away = usual.reach == 0 and usual.unit > 0
    off_center = abs(usual.scores[SIDE]) * SCORE_STEP > 2  # standard deviations
    if shrunk_away or off_center:
        usual.seen = 0


@part
def _fit_bins(usual: Any, total: float) -> None:
    """Find the reach of usual errors, and double or halve the unit to keep it near the anchor."""
    counts = usual.counts
    reach, beyond = SIDE, counts[0] + counts[2 * SIDE]
    while reach and beyond <= _RARE * total:
        reach -= 1
        beyond += counts[SIDE - reach] + counts[SIDE + reach]
    move = -2 if reach > _ANCHOR + 2 else 2 if 0 < reach < _ANCHOR - 4 else 0
    if move:
        for sign in (-1, 1):
            for index in range(1, SIDE + 1):
                step = index if move < 0 else SIDE + 1 - index
                count, counts[SIDE + sign * step] = counts[SIDE + sign * step], 0.0
                counts[SIDE + sign * min(max(step + move, 0), SIDE)] += count
        usual.unit *= 2.0 if move < 0 else 0.5
    usual.reach = reach + move


@part
def _score_bins(usual: Any, total: float) -> None:
    below, steps = _UNSEEN, 0
    sizes = offsets = squares = 0.0
    for index in range(_BINS):
        count = usual.counts[index]
        while _RANKS[steps] * (total + 2 * _UNSEEN) < below + count / 2:
            steps += 1
        usual.scores[index] = steps - _MOST_STEPS
        below += count
        sizes += count * abs(steps - _MOST_STEPS)
        # Rare errors count as the largest usual one, so that one spike does not set the spread.
        middle = _MIDDLES[min(abs(index - SIDE), usual.reach)]
        offsets += count * (middle if index > SIDE else -middle)
        squares += count * middle * middle
    usual.mean_size = sizes * SCORE_STEP / total
    usual.bias = usual.center + usual.unit * offsets / total
    usual.spread = usual.unit * math.sqrt(max(squares / total - (offsets / total) ** 2, 0.0))


@part
def _measure_dependence(usual: Any) -> None:
    """The most by which runs of scores, or of their sizes, vary more than independent ones would."""
    moments = usual.moments
    # The small additions make a constant series read as independent.
    power, size_power = moments[_POWER] + 0.1, moments[_SIZE_POWER] + 0.1
    correlation = min(abs(moments[_LAGGED]) / power, _MOST_CORRELATION)
    noise = math.sqrt(1 / (moments[_COUNT] + 1))
    clustering = moments[_SMOOTH_SIZE_POWER] / size_power - 1
    # Each estimate is lowered by a few times its sampling noise, so that independent errors read as 1.
    dependence = max(
        1.0,
        (1 + correlation) / (1 - correlation) - 2 * noise,
        moments[_SMOOTH_POWER] / power - 4 * noise,
        1 + _CLUSTERING_WEIGHT * (clustering - 8 * noise),
    )
    smoothing = 1 / min(max(_RUN_TO_DEPENDENCE * dependence, _SHORTEST_RUN), _LONGEST_RUN)
    narrowing = math.sqrt(smoothing / max(usual.smoothing, smoothing))
    usual.smooth_score *= narrowing
    usual.smooth_size *= narrowing
    usual.smoothing = smoothing
    repetition = correlation if moments[_LAGGED] > 0 else 0.0
    youth = _YOUTH / (1 - repetition) / (moments[_COUNT] + 1)
    usual.doubt = _DOUBT * youth / (1 - repetition)
    usual.dependence = dependence * (1 + youth)
