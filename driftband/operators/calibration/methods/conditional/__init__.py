"""`spci`, `kowcpi` and `hopcpt`: quantiles of past scores, each weighted by how alike its context is to today's.

They differ in the weights, which come from `forest`, `kernel` and `attention`. `cop` can take the same weighted
distributions as its hint.
"""

import math
from typing import NamedTuple

import numpy as np

from driftband.jit import inlined, part
from driftband.operators.calibration.methods import ranked, recent
from driftband.operators.calibration.methods.conditional import attention, examples, forest, kernel
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Request, Series, Task, register
from driftband.schemas.settings.calibration import CONDITIONAL_METHODS, MethodSettings

SPCI, KOWCPI, HOPCPT = range(3)
DEFAULT_WINDOW = 500
TAIL_EXAMPLES = 5.0  # a quantile with fewer effective examples beyond it leans on the whole window
UPPER_SHARES = (0.3, 0.7, 0.1, 0.9)  # of the miss rate, which `spci` tries besides a half
NARROWER = 0.9  # an uneven split must beat the even one by this much, or it only chases noise


class Conditional(NamedTuple):
    kind: int
    layout: examples.Layout
    weights: np.ndarray  # scratch space


def plan(settings: MethodSettings, task: Task) -> Plan:
    name, capacity = settings.estimator, settings.window or DEFAULT_WINDOW
    kind = CONDITIONAL_METHODS.index(name)
    dimensions = settings.lags + (kind == HOPCPT) + settings.features
    layout = examples.Layout(capacity, settings.lags, kind == HOPCPT, dimensions)
    own = {SPCI: forest.width(capacity), KOWCPI: 0, HOPCPT: dimensions}[kind]
    fixed = ("method.window", capacity), ("method.lags", settings.lags), ("method.features", settings.features)
    config = Conditional(kind, layout, np.zeros(capacity))
    return Plan(config, layout.width + own, memo_shared=dimensions, window=capacity, ranked=True, fixed=fixed)


@part
def _weigh(config: Conditional, known: examples.Examples, context: np.ndarray, weights: np.ndarray) -> None:
    for place in range(len(weights)):
        weights[place] = 0.0
    if config.kind == SPCI:
        forest.weigh(known, context, weights)
    elif config.kind == HOPCPT:
        attention.weigh(known, context, weights)
    elif known.size:
        kernel.weigh(known, context, weights)


@part
def weigh(config: Conditional, series: Series, memo: Memo, request: Request) -> tuple[np.ndarray, float]:
    """Note the context. Returns the examples' weights, which sum to 1, and their effective number."""
    known = examples.of(config.layout, series)
    examples.describe(config.layout, known, request, memo.shared)
    weights, total, squares = config.weights[: known.size], 0.0, 0.0
    _weigh(config, known, memo.shared, weights)
    for place in range(len(weights)):
        total += weights[place]
    for place in range(len(weights)):
        weights[place] = weights[place] / total if total > 0 else 1 / len(weights)
        squares += weights[place] ** 2
    return weights, 1 / squares if squares else 0.0


@part
def share_below(series: Series, track: int, weights: np.ndarray, radius: float) -> float:
    row, sign = recent.side_of(series, track)
    scores, share = ranked.rings(row)[0], 0.0
    for place in range(len(weights)):
        share += weights[place] * (sign * scores[place] <= radius)
    return share


@part
def _quantile(series: Series, track: int, weights: np.ndarray, effective: float, miss_rate: float) -> float:
    """The weighted conformal quantile, or the largest score. Today's prediction weighs as a typical example does."""
    row, sign = recent.side_of(series, track)
    (scores, _, order), size = ranked.rings(row), len(weights)
    if not size:
        return math.inf
    trust = min(effective * miss_rate / TAIL_EXAMPLES, 1.0)
    above = trust**2 / effective + (1 - trust**2) / size
    allowed, radius = miss_rate * (1 + above) * (1 + recent.ROUNDING), math.inf
    for rank in range(size):
        place = int(order[size - 1 - rank if sign > 0 else rank])
        radius, above = sign * scores[place], above + trust * weights[place] + (1 - trust) / size
        if above > allowed:
            break
    return radius


@inlined
def issue(config: Conditional, series: Series, memo: Memo, request: Request) -> float:
    weights, effective = weigh(config, series, memo, request)
    for track in range(len(memo.radii)):
        memo.radii[track] = _quantile(series, track, weights, effective, series.miss_rates[track])
    if config.kind == SPCI and series.mirrored:
        for track in range(0, len(memo.radii), 2):
            miss_rate, narrowest = 2 * series.miss_rates[track], NARROWER * (memo.radii[track] + memo.radii[track + 1])
            for share in UPPER_SHARES:
                if len(weights) * miss_rate * min(share, 1 - share) >= 1:
                    above = _quantile(series, track, weights, effective, share * miss_rate)
                    below = _quantile(series, track + 1, weights, effective, (1 - share) * miss_rate)
                    if above + below < narrowest:
                        memo.radii[track], memo.radii[track + 1], narrowest = above, below, above + below
    return 0.0


@inlined
def learn(config: Conditional, series: Series, memo: Memo, feedback: Feedback) -> None:
    newest = examples.remember(config.layout, series, memo.shared, feedback)
    known = examples.of(config.layout, series)
    if config.kind == SPCI:
        forest.learn(known, memo.shared, newest, series.ages[-1], config.weights)
    elif config.kind == HOPCPT:
        weights = config.weights[: known.size]
        _weigh(config, known, memo.shared, weights)
        attention.learn(known, memo.shared, newest, weights)


register(Conditional, issue, learn)
