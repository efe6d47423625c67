"""The outermost layer, which alone carries the guarantee: ACI with a step of 1.

Its state is the *debt*, the sum of `loss - miss rate`. The published radius is the inner one plus an
increasing function of the debt that reaches infinity, so in terms of the debt every score is bounded whatever
the data and the inner layers do. No loss is made by a radius issued at the limit, which gives `most_excess`.
"""

import math

from driftband.jit import part

# The debt's effect is `sinh(pressure)` units: linear at first, and exponential if the unit was far too small.
GENTLE, FIRM = 0.01, 0.1  # pressure for each miss owed, and for each one beyond TOLERATED
TOLERATED = 2.0
UNBOUNDED_PRESSURE = 12.0
# Ties can cover more than was promised for ever. Credit is capped so that it cannot pay for a later failure.
MOST_CREDIT = 5.0
# A young series aims at this share fewer misses, so that a short history is unlikely to end below the level.
CAUTION, CAUTIOUS_LABELS = 0.1, 1500.0


@part
def slowdown(delay: int) -> float:
    """What steps are divided by: `delay` labels push the same way before any sees the effect."""
    return delay**0.4 if delay > 1 else 1.0


@part
def owed(debt: float, loss: float, miss_rate: float, age: int, slower: float) -> float:
    aim = miss_rate * (1 - CAUTION * (1 - miss_rate) / (1 + (age / CAUTIOUS_LABELS) ** 2))
    return max(debt + loss - aim, -MOST_CREDIT * slower)


@part
def margin(debt: float, unit: float, slower: float) -> float:
    pressure = (GENTLE * debt + FIRM * max(debt - TOLERATED, 0.0)) / slower
    return unit * math.sinh(pressure) if pressure < UNBOUNDED_PRESSURE else math.inf
