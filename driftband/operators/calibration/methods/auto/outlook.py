"""What all of a series' tracks share: the forecast of a score's centre, and of its spread."""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import center, regression, spread
from driftband.operators.calibration.methods.auto.common import Record, clip, record, toward
from driftband.operators.calibration.methods.interface import Request

STATE = record(
    count=np.int64,  # labels learnt
    slack=np.float64,  # the mean of the two sides' scores: minus the half width of the model's own band
    center=center.STATE,
    spread=spread.STATE,
)
MEMO = record(center=center.MEMO, spread=spread.MEMO)


@part
def forecast(state: Record, memo: Record, request: Request, ahead: int) -> float:
    """Fill in the memo, and return the centre. The label is `ahead` predictions after the latest known."""
    labels, notes = state.center, memo.center
    # A score that is no signed residual is forecast from its own past, as if it were the label.
    notes.value, notes.scale = (request.value, request.scale) if request.scale else (0.0, 1.0)
    notes.forecast = middle = clip(center.forecast(labels, notes, state.count, ahead), center.LARGEST)
    mean = latest = 0.0
    if state.count:
        mean, latest = center.gap(notes, labels.medium) - middle, center.gap(notes, labels.label) - middle
    spread.read(state.spread, memo.spread, state.count, ahead, mean, latest)
    return middle


@part
def learn(
    state: Record, memo: Record, residual: float, slack: float, delay: int, pace: Record, scratch: np.ndarray
) -> None:
    residual, slack = clip(residual, center.LARGEST), clip(slack, center.LARGEST)
    state.count += 1
    labels, count = state.center, state.count
    informed = count > delay  # else the memo is from before the first label
    if informed:
        center.fit(labels, memo.center, residual, spread.usual_error(state.spread))
    if count % center.SOLVE_EVERY == 0:
        regression.solve(labels.regression, center.RIDGE * delay, scratch)
    center.observe(labels, memo.center, residual, count)
    state.slack = toward(state.slack, slack, center.BIAS, count)

    # Forecasts from before the first fit are zero, and a large bias would pass for spread.
    expected = memo.center.forecast if count > 2 * delay + center.SOLVE_EVERY else labels.bias
    error = abs(residual - expected) + abs(slack - state.slack)
    if informed:
        spread.remix(state.spread, memo.spread, error, pace.slowdown)
    spread.observe(state.spread, error, count)
