"""Forecasts a prediction's residual from what is known when it is issued.

The terms wait with the prediction and are regressed on its own residual, so the forecast is for the delay
that labels really have. Terms that compare the prediction with recent labels repair a stale or noisy model;
those made of residuals remove its bias and autocorrelation.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import regression, rhythm
from driftband.operators.calibration.methods.auto.common import Record, clip, record, toward

FAST, MEDIUM, SLOW, BIAS, STRIDE = 0.4, 0.1, 0.008, 0.02, 0.02  # rates of running means
LONGEST_PERIOD = 336  # a week of half hours
SOLVE_EVERY = 8
RIDGE = 2.0  # in labels, for each step of delay: overlapping forecasts repeat each other's evidence
CALMER = 0.55  # residuals are searched for a season when their stride is below this share of the labels'
# A fit to noise only adds error, so fits are shrunk to the share of them that labels have borne out.
RECORD_RATE, PRIOR_FITS = 0.0005, 2.0  # the prior is that many right fits of one usual error
LARGEST = 1e30  # leaves room in a float32
SMALLEST = 1e-60

STATE = record(
    label=np.float64,  # the latest, and its running means
    fast=np.float64,
    medium=np.float64,
    slow=np.float64,
    residual=np.float64,  # the latest, and its running mean
    bias=np.float64,
    label_stride=np.float64,  # the mean absolute change from one to the next
    residual_stride=np.float64,
    agreement=np.float64,  # discounted sums of fit * residual, and of fit ** 2
    boldness=np.float64,
    regression=regression.STATE,
    season=rhythm.layout(LONGEST_PERIOD, kept=LONGEST_PERIOD),
)
MEMO = record(
    value=np.float64, scale=np.float64, forecast=np.float64, terms=(np.float32, regression.TERMS), fit=np.float32
)


@part
def _season_in_residuals(state: Record) -> bool:
    """A good model leaves a season clearer in its residuals; a naive one, in the labels themselves."""
    return state.residual_stride < CALMER * state.label_stride


@part
def gap(memo: Record, label: float) -> float:
    """The residual that this label would have."""
    return clip((label - memo.value) / memo.scale, LARGEST)


@part
def borne_out(state: Record) -> float:
    return min(max((state.agreement + PRIOR_FITS) / (state.boldness + PRIOR_FITS), 0.0), 1.0)


@part
def forecast(state: Record, memo: Record, count: int, ahead: int) -> float:
    """`memo` comes with its `value` and `scale`. The label is `ahead` steps after the last of `count`."""
    terms, latest = memo.terms, gap(memo, state.label)
    season = rhythm.echo(state.season, count, ahead, 0.0)
    if not _season_in_residuals(state):
        season = gap(memo, state.slow + season) - latest
    terms[0] = latest
    terms[1] = gap(memo, state.fast) - latest
    terms[2] = gap(memo, state.medium) - latest
    terms[3] = gap(memo, state.slow) - latest
    terms[4], terms[5], terms[6] = state.bias, state.residual, season
    fit = clip(regression.predict(state.regression, terms), LARGEST)
    memo.fit, memo.forecast = fit, fit * borne_out(state)
    return memo.forecast


@part
def fit(state: Record, memo: Record, residual: float, usual: float, delay: int) -> None:
    """Add an example, with Huber's weight: neither a wild residual nor wild terms can own the fit.

    `usual` is the forecast's usual error. The weight has no unit, so one ridge suits every scale.
    """
    squares = 0.0
    for term in range(regression.TERMS):
        squares += np.float64(memo.terms[term]) ** 2
    size = max(abs(residual - memo.forecast), 2 * usual, 0.2 * math.sqrt(squares))
    variance = size * max(usual, 0.05 * size)
    if variance > SMALLEST:
        regression.add(state.regression, memo.terms, residual, 1 / variance)
    unit = max(usual, abs(residual - memo.forecast) / 2, abs(memo.fit) / 4)
    if unit > SMALLEST:
        fit = memo.fit / unit
        state.agreement += fit * residual / unit / delay - RECORD_RATE * state.agreement
        state.boldness += fit * fit / delay - RECORD_RATE * state.boldness


@part
def observe(state: Record, memo: Record, residual: float, count: int) -> None:
    label = clip(memo.value + memo.scale * residual, LARGEST)
    if count == 1:
        state.label = state.fast = state.slow = label
        state.residual = state.bias = residual
    label_change = clip((label - state.label) / memo.scale, LARGEST)
    state.label_stride = toward(state.label_stride, abs(label_change), STRIDE, count)
    state.residual_stride = toward(state.residual_stride, abs(residual - state.residual), STRIDE, count)
    # The search is given changes, which a trend does not correlate as it does levels.
    if _season_in_residuals(state):
        swing, change, stride = residual - state.bias, residual - state.residual, state.residual_stride
    else:
        swing, change, stride = label - state.slow, (label - state.fast) / memo.scale, state.label_stride
    rhythm.remember(state.season, count - 1, swing, change / max(stride, SMALLEST))
    state.label, state.residual = label, residual
    state.fast = toward(state.fast, label, FAST, count)
    state.medium = toward(state.medium, label, MEDIUM, count)
    state.slow = toward(state.slow, label, SLOW, count)
    state.bias = toward(state.bias, residual, BIAS, count)
