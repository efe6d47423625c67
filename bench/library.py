"""The library against a plain numpy COP loop and MAPIE's ACI: `uv run --group bench bench/library.py`.

Every contestant issues a two-sided 90% interval and then learns its label. Times are CPU time, best of five.
"""

import time

import numpy as np
from mapie.regression import TimeSeriesRegressor
from sklearn.base import BaseEstimator, RegressorMixin

from driftband.operators.calibration import Calibrator

STEP, WINDOW, MISS_RATE = 0.05, 100, 0.05
COP = {"name": "cop", "step": STEP, "warmup": 0}


def numpy_loop(values, labels):
    """COP with one shared window, numpy's quickest calls for it, and Python floats for the rest."""
    residuals = labels - values
    above = below = up = down = 0.0
    uppers = []
    for now, (value, residual) in enumerate(zip(values.tolist(), residuals.tolist(), strict=True)):
        lower, upper = value - below, value + above
        uppers.append(upper if lower <= upper else (lower + upper) / 2)
        recent = residuals[max(0, now + 1 - WINDOW) : now + 1]
        rate = STEP * float(recent.max() - recent.min())
        up += rate * ((residual > above) - MISS_RATE)
        down += rate * ((-residual > below) - MISS_RATE)
        above, below = up, down
        if len(recent) == WINDOW:
            above -= rate / 2 * (int(np.count_nonzero(recent <= up)) / WINDOW - 1 + MISS_RATE)
            below -= rate / 2 * (int(np.count_nonzero(recent >= -down)) / WINDOW - 1 + MISS_RATE)
    return uppers


def on_arrays(values, labels):
    return Calibrator(method=COP).run(values, labels).upper


def one_at_a_time(values, labels):
    calibrator, uppers = Calibrator(method=COP), []
    for value, label in zip(values.tolist(), labels.tolist(), strict=True):
        uppers.append(calibrator.predict(value).upper)
        calibrator.update(label)
    return uppers


class Given(RegressorMixin, BaseEstimator):
    """A model that costs MAPIE nothing: its one feature is its prediction."""

    def fit(self, features, labels):
        self.n_features_in_ = self.fitted_ = 1
        return self

    def predict(self, features):
        return features[:, 0]


def mapie_aci(values, labels):
    features = values[:, None]
    aci = TimeSeriesRegressor(Given().fit(features, labels), method="aci", cv="prefit")
    aci.fit(features[:WINDOW], labels[:WINDOW])
    for now in range(len(labels)):
        row = slice(now, now + 1)
        aci.predict(features[row], confidence_level=0.9, allow_infinite_bounds=True)
        aci.adapt_conformal_inference(features[row], labels[row], gamma=0.005)


def series(pairs):
    random = np.random.default_rng(0)
    values = random.normal(size=pairs).cumsum()
    return values, values + random.normal(size=pairs)


def pairs_a_second(contestants):
    """The contestants take turns, so that a slow spell of the machine hits them all."""
    best = [0.0] * len(contestants)
    for _ in range(5):
        for index, (contestant, pairs) in enumerate(contestants):
            data = series(pairs)
            start = time.process_time()
            contestant(*data)
            best[index] = max(best[index], pairs / (time.process_time() - start))
    return best


def rows():
    """(what, target, measured)"""
    for ours in (on_arrays, one_at_a_time):
        np.testing.assert_allclose(ours(*series(2_000)), numpy_loop(*series(2_000)), atol=1e-9)
    arrays, single, loop, mapie = pairs_a_second(
        [(on_arrays, 1_000_000), (one_at_a_time, 100_000), (numpy_loop, 50_000), (mapie_aci, 300)]
    )

    def against(ours, rival):
        return f"{ours / rival:,.1f} times ({ours:,.0f} against {rival:,.0f} pairs a second)"

    return [
        ("Library, `cop`, on arrays", "50 times the numpy loop", against(arrays, loop)),
        ("Library, one value at a time", "3 times the numpy loop", against(single, loop)),
        ("Library, one value at a time", "100 times MAPIE", against(single, mapie)),
    ]


if __name__ == "__main__":
    for row in rows():
        print(*row, sep=" | ")
