"""Weighted conformal prediction over a sliding window, with the new prediction's weight at infinity."""

import math
from typing import NamedTuple

from driftband.jit import inlined
from driftband.operators.calibration.methods import ranked, recent
from driftband.operators.calibration.methods.interface import Feedback, Memo, Plan, Request, Series, Task, register
from driftband.operators.calibration.methods.recent import SIZE
from driftband.schemas.settings.calibration import MethodSettings


class Weighted(NamedTuple):
    decay: float


def plan(settings: MethodSettings, task: Task) -> Plan:
    return Plan(Weighted(settings.decay), window=ranked.capacity(settings, task), ranked=True)


@inlined
def issue(config: Weighted, series: Series, memo: Memo, request: Request) -> float:
    for track in range(len(memo.radii)):
        row, sign = recent.side_of(series, track)
        scores, weights, order = ranked.rings(row)
        size, total = int(row[SIZE]), request.weight
        for place in range(size):
            total += weights[place]
        allowed = series.miss_rates[track] * total * (1 + recent.ROUNDING)
        radius, above = math.inf, request.weight
        for rank in range(size if total > 0 else 0):
            if above > allowed:
                break
            place = int(order[size - 1 - rank if sign > 0 else rank])
            radius, above = sign * scores[place], above + weights[place]
        memo.radii[track] = radius
    return 0.0


@inlined
def learn(config: Weighted, series: Series, memo: Memo, feedback: Feedback) -> None:
    ranked.remember(series, feedback)
    for side in range(len(series.window) if config.decay < 1 else 0):
        weights = ranked.rings(series.window[side])[1]
        for place in range(len(weights)):
            weights[place] *= config.decay


register(Weighted, issue, learn)
