"""Series whose forecasts are hard to better, and the intervals that a risk desk would put around them.

That rival is filtered historical simulation: errors are divided by a scale for their hour of the day and by a
GJR-GARCH volatility, and the quantiles of the last 1,000 such ratios are scaled back.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.signal import lfilter

ROWS, BURN_IN, WINDOW = 5000, 1000, 1000
HORIZONS, LEVELS = (1, 24), (0.9, 0.99)
FIRST_LOAD_ROW, WEEK = 4000, 168
REFIT_EVERY, FITTED_ROWS, DEGREES = 500, 3000, 6
RIDGE = 20  # in variances of the change
HOURLY_RATE, HOURLY_RANGE = 0.02, (0.1, 10)  # of an hour's scale
# GJR-GARCH: the least variance, the weights of rises and of falls, and the memory.
FIRST_GARCH, GARCH_BOUNDS = (0.2, 0.7, 0.7, 0.9), ((0.002, 10), (0, 4), (0, 4), (0.3, 0.998))


class Series(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    delay: int
    times: np.ndarray  # of the labels


def earlier(numbers, steps):
    return pl.Series(numbers).shift(steps).to_numpy()


def regression_forecasts(loads, ahead):
    """Ridge regression of the change on 50 recent hours, two weeks of like hours, and the hour. Refitted weekly."""
    lags = np.union1d(ahead + np.arange(50), np.add.outer(24 * np.arange(2, 15), [-1, 0, 1]))
    hours = np.equal.outer(np.arange(len(loads)) % 24, np.arange(24)) * loads[:FIRST_LOAD_ROW].std()
    terms, last = np.column_stack([*(earlier(loads, lag) for lag in lags), hours]), earlier(loads, ahead)
    weeks = []
    for start in range(FIRST_LOAD_ROW, FIRST_LOAD_ROW + ROWS, WEEK):
        seen = slice(lags[-1], start - ahead + 1)
        changes, centred = (loads - last)[seen], terms - terms[seen].mean(axis=0)
        gram = centred[seen].T @ centred[seen] + RIDGE * changes.var() * np.eye(terms.shape[1])
        fitted = changes.mean() + centred @ np.linalg.solve(gram, centred[seen].T @ changes)
        weeks.append((last + fitted)[start : start + WEEK])
    return np.concatenate(weeks)[:ROWS]


def suite(data):
    """Four columns of a transformer's readings, and log returns under a forecast of zero."""
    transformer = pl.read_csv(data / "ett/ETTh1.csv", try_parse_dates=True, infer_schema_length=None)
    for ahead in HORIZONS:
        rows = transformer[FIRST_LOAD_ROW : FIRST_LOAD_ROW + ROWS]
        for name in ("OT", "HUFL", "MULL", "LUFL"):
            values = regression_forecasts(transformer[name].to_numpy(), ahead)
            yield Series(values, rows[name].to_numpy(), ahead, rows["date"].to_numpy())
        for path in sorted(data.glob("returns/*.csv")):
            prices = pl.read_csv(path, schema={"ts": pl.Datetime, "price": pl.Float64})
            rows = prices.with_columns(pl.col("price").log().diff(ahead) * 100).slice(max(HORIZONS), ROWS)
            yield Series(np.zeros(ROWS), rows["price"].to_numpy(), ahead, rows["ts"].to_numpy())


def hourly_scales(errors, series):
    frame = pl.DataFrame({"size": np.abs(errors), "hour": pl.Series(series.times).dt.hour()})
    a_day, size = frame["hour"].n_unique(), pl.col("size")
    of_the_hour = size.ewm_mean(alpha=HOURLY_RATE).shift(int(np.ceil(series.delay / a_day))).over("hour")
    overall = size.ewm_mean(alpha=HOURLY_RATE / a_day).shift(series.delay)
    return np.clip(np.nan_to_num(frame.select(of_the_hour / overall).to_numpy()[:, 0], nan=1), *HOURLY_RANGE)


def garch_variances(parameters, errors, ahead):
    least, up, down, memory = parameters
    news = errors**2 * np.where(errors > 0, up, down)
    return np.append(np.ones(ahead), least + lfilter([1 - memory], [1, -memory], news, zi=[memory])[0][:-ahead])


def volatilities(errors, ahead):
    """Fitted now and then by the likelihood of Student's t."""

    def surprise(parameters, seen):
        variances = garch_variances(parameters, seen, ahead)
        return (np.log(variances) + (DEGREES + 1) * np.log1p(seen**2 / variances / (DEGREES - 2))).mean()

    unit, parameters, found = errors[: BURN_IN - ahead].std(), FIRST_GARCH, np.empty(0)
    for start in range(BURN_IN, ROWS, REFIT_EVERY):
        seen = errors[max(start - FITTED_ROWS, 0) : start - ahead + 1] / unit
        parameters = minimize(surprise, parameters, (seen,), bounds=GARCH_BOUNDS).x
        found = np.append(found, garch_variances(parameters, errors / unit, ahead)[len(found) : start + REFIT_EVERY])
    return unit * np.sqrt(found)


def rival_bounds(series):
    """The lower and upper bounds at each level."""
    errors = series.labels - series.values
    scales = hourly_scales(errors, series)
    scales = scales * volatilities(errors / scales, series.delay)
    ratios = pl.Series(errors / scales).shift(series.delay)
    for level in LEVELS:
        tail = (int((WINDOW + 1) * (1 - level) / 2) - 1) / (WINDOW - 1)  # the conformal rank
        quantiles = (ratios.rolling_quantile(q, "linear", WINDOW, min_samples=200) for q in (tail, 1 - tail))
        yield [series.values + scales * quantile.to_numpy() for quantile in quantiles]
