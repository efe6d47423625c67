"""What all of a series' tracks share: the forecast of a score's centre, and of its spread."""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import center, loudness, regression, spread
from driftband.operators.calibration.methods.auto.common import Record, clip, record, toward
from driftband.operators.calibration.methods.interface import Request

DISTANCE_RATE = 0.01
FURTHEST_LEVEL = 3.0  # in usual distances

STATE = record(
    count=np.int64,  # labels learnt
    distance=np.float64,  # the usual one between the centre and the labels' slow mean
    center=center.STATE,
    spread=spread.STATE,
    loudness=loudness.STATE,
)
MEMO = record(center=center.MEMO, spread=spread.MEMO, loudness=loudness.MEMO, half_width=np.float64)


@part
def forecast(state: Record, memo: Record, request: Request, ahead: int) -> float:
    """Fill in the memo, and return the centre. The label is `ahead` predictions after the latest known."""
    labels, notes = state.center, memo.center
    # A score that is no signed residual is forecast from its own past, as if it were the label.
    notes.value, notes.scale = (request.value, request.scale) if request.scale else (0.0, 1.0)
    memo.half_width = request.half_width
    middle = center.forecast(labels, notes, state.count, ahead)
    mean = latest = level = 0.0
    if state.count:
        mean, latest = center.gap(notes, labels.medium) - middle, center.gap(notes, labels.label) - middle
        above = middle - center.gap(notes, labels.slow)
        state.distance = toward(state.distance, abs(above), DISTANCE_RATE, state.count)
        level = clip(above / max(state.distance, center.SMALLEST), FURTHEST_LEVEL) / 2
    factor = loudness.read(state.loudness, memo.loudness, request, level, spread.lean(state.spread))
    spread.read(state.spread, memo.spread, state.count, ahead, factor, mean, latest)
    return middle


@part
def learn(state: Record, memo: Record, residual: float, delay: int, pace: Record, scratch: np.ndarray) -> None:
    residual = clip(residual, center.LARGEST)
    state.count += 1
    labels, count = state.center, state.count
    informed = count > delay  # else the memo is from before the first label
    # Forecasts from before the first fit are zero, and a large bias would pass for spread.
    fitted = count > 2 * delay + center.SOLVE_EVERY
    error = residual - (memo.center.forecast if fitted else toward(labels.bias, residual, center.BIAS, count))
    expected = spread.expected_error(state.spread, memo.spread)
    ratio = abs(error) / expected if fitted and expected > 0 else np.nan
    spread.rescale(state.spread, loudness.follow_band(state.loudness, memo.half_width))
    scale = loudness.learn(state.loudness, memo.loudness, memo.half_width, ratio, pace.slowdown, count)
    if informed:
        center.fit(labels, memo.center, residual, spread.usual_error(state.spread) * scale, delay)
        spread.remix(state.spread, memo.spread, abs(error), expected, pace.slowdown)
    if count % center.SOLVE_EVERY == 0:
        regression.solve(labels.regression, center.RIDGE * delay, scratch)
    center.observe(labels, memo.center, residual, count)
    spread.observe(state.spread, clip(error / scale, center.LARGEST), count)
