"""The library, beside a plain numpy COP loop and MAPIE's ACI: `uv run --group bench bench/library.py`.

Every contestant issues a 90% interval or class set, and then learns its label. Times are CPU time, the best of a few.
"""

import time

import numpy as np
import polars as pl
from mapie.regression import TimeSeriesRegressor
from sklearn.base import BaseEstimator, RegressorMixin

from driftband import Calibrator, FrameCalibrator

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


def classified(pairs, classes):
    random, names = np.random.default_rng(0), [f"class-{number}" for number in range(classes)]
    chances = random.dirichlet(np.ones(classes), pairs)
    labels = (chances.cumsum(axis=1)[:, :-1] < random.random((pairs, 1))).sum(axis=1)
    return [dict(zip(names, row, strict=True)) for row in chances.tolist()], [names[label] for label in labels]


def class_sets(predictions, labels):
    calibrator = Calibrator()
    for probs, label in zip(predictions, labels, strict=True):
        calibrator.predict(probs=probs)
        calibrator.update(label)


def frames(streams, rows_each):
    """As pandas and as polars: an hour after another, each with a row for every stream."""
    values, labels = series(streams * rows_each)
    hours, numbers = np.divmod(np.arange(len(values)), streams)
    ts = (np.datetime64("2026-01-01T00") + hours).astype("datetime64[us]")
    frame = pl.DataFrame({"stream": numbers, "ts": ts, "prediction": values, "label": labels})
    frame = frame.with_columns(stream=pl.format("sensor-{}", "stream"))
    return frame.to_pandas(), frame


def on_a_frame(frame):
    FrameCalibrator().run(frame)


def by_default(values, labels):
    Calibrator().run(values, labels)


def pairs_a_second(*contestants, turns=3):
    """Each is a function and its arguments. They take turns, so that a slow spell of the machine hits them all."""
    best = [0.0] * len(contestants)
    for function, *data in contestants:
        function(*(part[: 2 * WINDOW] for part in data))  # compiles
    for _ in range(turns):
        for index, (function, *data) in enumerate(contestants):
            start = time.process_time()
            function(*data)
            best[index] = max(best[index], len(data[0]) / (time.process_time() - start))
    return best


def interval_rows():
    for ours in (on_arrays, one_at_a_time):
        np.testing.assert_allclose(ours(*series(2_000)), numpy_loop(*series(2_000)), atol=1e-9)
    sizes = {on_arrays: 1_000_000, one_at_a_time: 100_000, numpy_loop: 20_000, mapie_aci: 300}
    arrays, single, loop, mapie = pairs_a_second(*((function, *series(pairs)) for function, pairs in sizes.items()))
    yield "Library, `cop` on arrays", f"{arrays:,.0f} pairs/s, {arrays / loop:,.0f} times a numpy loop"
    yield (
        "Library, `cop` one value at a time",
        f"{single:,.0f} pairs/s, {single / loop:,.1f} times a numpy loop and {single / mapie:,.0f} times MAPIE's ACI",
    )


def class_rows():
    few, many = pairs_a_second(*((class_sets, *classified(20_000, classes)) for classes in (3, 30)))
    yield "Library, class sets one at a time", f"{1e6 / few:.1f} µs a pair with 3 classes, {1e6 / many:.1f} µs with 30"


def frame_rows():
    for streams, rows_each, turns in ((10_000, 50, 3), (10_000, 500, 1), (100_000, 50, 1)):
        on_frames = [(on_a_frame, frame) for frame in frames(streams, rows_each)]
        plain, in_pandas, in_polars = pairs_a_second((by_default, *series(1_000_000)), *on_frames, turns=turns)
        yield (
            f"Library, a frame of {streams:,} streams with {rows_each} rows each",
            f"{in_pandas:,.0f} rows/s in pandas and {in_polars:,.0f} in polars; one series in arrays, {plain:,.0f}",
        )


def rows():
    """(what, measured)"""
    yield from interval_rows()
    yield from class_rows()
    yield from frame_rows()


if __name__ == "__main__":
    for row in rows():
        print(*row, sep=" | ")
