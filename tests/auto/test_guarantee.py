"""The bound in docs/auto.md, against adversaries who see each interval before they choose its label."""

import math
from collections import deque

import numpy as np
import pytest

from driftband import Calibrator


def most_excess(delay):
    return 96 * (delay**0.4 + (delay - 1) / 50) + 8 * delay + 10


def just_outside(upper, row, random):
    return math.nextafter(upper, math.inf) + 1e-9 * abs(upper)


def far_outside(upper, row, random):
    return 3 * abs(upper) + 1


def lull_then_strike(upper, row, random):
    """Flat for long enough to bank credit and wipe the learnt scale."""
    return 0.0 if row % 2500 < 1500 else just_outside(upper, row, random)


def leap_between_scales(upper, row, random):
    return random.random() * 10.0 ** (40 * (row // 500 % 3 - 1))


def poison_then_strike(upper, row, random):
    return -1e100 if row % 700 == 0 else just_outside(upper, row, random)


def through_the_ceiling(upper, row, random):
    """Sits on a ceiling for long enough to have it believed, and then breaks it."""
    return float(row // 25) if row % 25 else just_outside(upper, row, random)


def worst_stretch(misses, miss_rate):
    """The most misses beyond the promised share in any run of consecutive labels."""
    excess = np.append(0, np.cumsum(np.array(misses) - miss_rate))
    return (excess - np.minimum.accumulate(excess)).max()


def play(adversary, level, delay, reach, rows=10_000):
    """Whether each published bound was missed, and how many were infinite."""
    calibrator, random = Calibrator(level=level, sides="upper"), np.random.default_rng(0)
    waiting, misses, unbounded = deque(), [], 0
    for row in range(rows):
        interval = calibrator.predict(0.0)
        if interval.status == "warmup":
            waiting.append(random.normal())
        else:
            # An infinite bound cannot be beaten, so the adversary gives nothing away.
            label = adversary(interval.upper, row, random) if interval.status == "ok" else 0.0
            waiting.append(min(label, reach))
            misses.append(waiting[-1] > interval.upper)
            unbounded += interval.status == "unbounded"
        if len(waiting) == delay:
            calibrator.update(waiting.popleft())
    return misses, unbounded


@pytest.mark.parametrize("delay", [1, 20])
@pytest.mark.parametrize("level", [0.8, 0.99])
@pytest.mark.parametrize(
    "adversary",
    [just_outside, far_outside, lull_then_strike, leap_between_scales, poison_then_strike, through_the_ceiling],
)
def test_no_stretch_has_too_many_misses(adversary, level, delay):
    misses, _ = play(adversary, level, delay, reach=1e140)
    assert any(misses)
    assert worst_stretch(misses, 1 - level) <= most_excess(delay)


def test_the_bound_is_nearly_reached():
    misses, unbounded = play(just_outside, 0.8, 1, reach=1e140)
    assert unbounded and worst_stretch(misses, 0.2) > 0.8 * most_excess(1)


@pytest.mark.parametrize("adversary", [just_outside, far_outside])
def test_a_bounded_adversary_is_met_with_finite_bounds(adversary):
    misses, unbounded = play(adversary, 0.9, 1, reach=1000.0)
    assert not unbounded and np.mean(misses) < 0.105
