"""Forecasts a prediction's residual from what is known when it is issued.

The terms wait with the prediction and are regressed on its own residual, so the forecast is for the delay
that labels really have. Terms that compare the prediction with recent labels repair a stale or noisy model;
those made of residuals remove its bias and autocorrelation.
"""

import math

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto import regression, rhythm
from driftband.operators.calibration.methods.auto.common import SMALLEST, Record, clip, record, toward

FAST, MEDIUM, SLOW, BIAS, STRIDE = 0.4, 0.1, 0.008, 0.02, 0.02  # rates of running means
LONGEST_PERIOD = 336  # a week of half hours
SOLVE_EVERY = 8
RIDGE = 1.0  # in labels, for each step of delay: overlapping forecasts repeat each other's evidence
CALMER = 0.55  # residuals are searched for a season when their stride is below this share of the labels'
# A fit to noise only adds error, so fits are shrunk to the share of them that labels have borne out.
RECORD_RATE, PRIOR_FITS = 0.0005, 1.0  # the prior is that many right fits of one usual error
# In usual errors. An example's size is its error, or its terms' length over WILD_TERMS. Its weight falls in
# proportion to a size beyond WILD_ERROR, and to the square of one beyond ABSURD.
WILD_ERROR, WILD_TERMS, ABSURD = 2.0, 5.0, 20.0
BOLD_FIT = 4.0  # usual errors, beyond which a fit counts no more in the record
LARGEST = 1e30  # leaves room in a float32

STATE = record(
    label=np.float64,  # the latest, and its running means
    fast=np.float64,
    medium=np.float64,
    slow=np.float64,
    residual=np.float64,  # the latest, the one before, and their running mean
    residual_before=np.float64,
    bias=np.float64,
    label_stride=np.float64,  # the mean absolute change from one to the next
    residual_stride=np.float64,
    agreement=np.float64,  # discounted sums of fit * residual, and of fit ** 2
    boldness=np.float64,
    regression=regression.STATE,
    season=rhythm.layout(LONGEST_PERIOD),
)
MEMO = record(
    value=np.float64, scale=np.float64, forecast=np.float32, terms=(np.float32, regression.TERMS), fit=np.float32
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
def forecast(state: Record, memo: Record, typical: float, count: int, ahead: int) -> float:
    """`memo` comes with its `value` and `scale`. The label is `ahead` steps after the last of `count`.

    `typical` is the usual label for its hour where the calendar knows one, else the medium mean.
    """
    terms, latest = memo.terms, gap(memo, state.label)
    season = rhythm.echo(state.season, count, ahead, 0.0)
    if not _season_in_residuals(state):
        season = gap(memo, state.slow + season) - latest
    terms[0] = latest
    terms[1] = gap(memo, state.fast) - latest
    terms[2] = gap(memo, typical) - latest
    terms[3] = gap(memo, state.slow) - latest
    terms[4], terms[5], terms[6], terms[7] = state.bias, state.residual, season, state.residual_before
    fit = clip(regression.predict(state.regression, terms), LARGEST)
    memo.fit, memo.forecast = fit, fit * borne_out(state)
    return np.float64(memo.forecast)


@part
def fit(state: Record, memo: Record, residual: float, usual: float, delay: int) -> None:
    """Add an example, with Huber's weight: neither a wild residual nor wild terms can own the fit.

    `usual` is the forecast's usual error. The weight has no unit, so one ridge suits every scale.
    """
    squares = 0.0
    for term in range(regression.TERMS):
        squares += np.float64(memo.terms[term]) ** 2
    size = max(abs(residual - memo.forecast), WILD_ERROR * usual, math.sqrt(squares) / WILD_TERMS)
    variance = size * max(usual, size / ABSURD)
    if variance > SMALLEST:
        regression.add(state.regression, memo.terms, residual, 1 / variance)
    unit = max(usual, abs(residual - memo.forecast) / WILD_ERROR, abs(memo.fit) / BOLD_FIT)
    if unit > SMALLEST:
        fit = memo.fit / unit
        state.agreement += fit * residual / unit / delay - RECORD_RATE * state.agreement
        state.boldness += fit * fit / delay - RECORD_RATE * state.boldness


@part
def next_bias(state: Record, residual: float, count: int) -> float:
    return toward(state.bias, residual, BIAS, count)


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
    state.label, state.residual, state.residual_before = label, residual, state.residual
    state.fast = toward(state.fast, label, FAST, count)
    state.medium = toward(state.medium, label, MEDIUM, count)
    state.slow = toward(state.slow, label, SLOW, count)
    state.bias = next_bias(state, residual, count)
