"""What all of a series' tracks share: the forecast of a score's centre, and of its spread."""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import calendar, center, loudness, regression, spread
from driftband.operators.calibration.methods.auto.calendar import HOUR
from driftband.operators.calibration.methods.auto.common import Record, clip, record
from driftband.operators.calibration.methods.interface import Request

STATE = record(
    count=np.int64,  # labels learnt
    center=center.STATE,
    spread=spread.STATE,
    loudness=loudness.STATE,
)
MEMO = record(center=center.MEMO, spread=spread.MEMO, loudness=loudness.MEMO)


@part
def forecast(state: Record, memo: Record, request: Request, ahead: int) -> float:
    """Fill in the memo, and return the centre. The label is `ahead` predictions after the latest known."""
    labels, notes, count = state.center, memo.center, state.count
    # A score that is no signed residual is forecast from its own past, as if it were the label.
    notes.value, notes.scale = (request.value, request.scale) if request.scale else (0.0, 1.0)
    factor, typical = loudness.read(state.loudness, memo.loudness, request), labels.medium
    if memo.loudness.dated:
        typical = calendar.usual_label(state.loudness.calendar, memo.loudness.cells[HOUR], typical)
    middle = center.forecast(labels, notes, typical, count, ahead)
    spread.recall(state.spread, memo.spread, factor, count, ahead)
    landmarks = spread.Landmarks(
        latest=center.gap(notes, labels.label) - middle,
        typical=center.gap(notes, typical) - middle,
        mean=center.gap(notes, labels.slow) - middle,
    )
    spread.read_signs(state.spread, memo.spread, factor, landmarks, count, ahead)
    return middle


@part
def learn(state: Record, memo: Record, residual: float, delay: int, pace: Record, scratch: np.ndarray) -> None:
    residual = clip(residual, center.LARGEST)
    state.count += 1
    labels, count = state.center, state.count
    informed = count > delay  # else the memo is from before the first label
    # Forecasts from before the first fit are zero, and a large bias would pass for spread.
    fitted = count > 2 * delay + center.SOLVE_EVERY
    error = residual - (memo.center.forecast if fitted else center.next_bias(labels, residual, count))
    expected = spread.expected_error(state.spread, memo.spread)
    ratio = abs(error) / expected if fitted and expected > 0 else np.nan
    spread.rescale(state.spread, loudness.follow_band(state.loudness, memo.loudness.half_width))
    factor = loudness.learn(state.loudness, memo.loudness, ratio, pace.slowdown, count)
    if informed:
        center.fit(labels, memo.center, residual, spread.usual_error(state.spread) * factor, delay)
        spread.remix(state.spread, memo.spread, abs(error), expected, pace.slowdown)
    if count % center.SOLVE_EVERY == 0:
        regression.solve(labels.regression, center.RIDGE * delay, scratch)
    center.observe(labels, memo.center, residual, count)
    if memo.loudness.dated:
        calendar.learn_label(state.loudness.calendar, memo.loudness.cells[HOUR], labels.label)
    spread.observe(state.spread, clip(error / factor, center.LARGEST), count)
