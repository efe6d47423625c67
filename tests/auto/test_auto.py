"""What `auto` learns. What every method must do is in tests/calibration."""

import re
from pathlib import Path

import numpy as np
import pytest

from driftband import Calibrator
from tests.auto import naive

ROWS = 6000
TIME = np.arange(ROWS)
START = 1_700_000_000


def noise(rows=ROWS, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def covered(bands, labels):
    return (bands.lower <= labels) & (labels <= bands.upper)


def around_zero(labels, delay=1, **settings):
    return Calibrator(**settings).run(np.zeros(len(labels)), labels, delay)


def interval_score(values, labels, delay=1, method="auto"):
    bands = Calibrator(method=method).run(values, labels, delay)
    outside = np.maximum(bands.lower - labels, 0) + np.maximum(labels - bands.upper, 0)
    return (bands.upper - bands.lower + 20 * outside)[500:].mean()


def test_it_is_the_default():
    np.testing.assert_array_equal(around_zero(noise(300)).upper, around_zero(noise(300), method="auto").upper)


@pytest.mark.parametrize(("delay", "level"), [(1, 0.9), (7, 0.98)])
@pytest.mark.parametrize("model", ["stale", "good"])
@pytest.mark.parametrize("dated", [False, True])
def test_equals_its_naive_twin(model, delay, level, dated):
    time = TIME[:1700]
    times = START + 3600 * (time + 14 * (time // 10)) if dated else None
    errors = noise(1700) * np.where(time % 24 < 12, 3, 1) + 4 * (time % 31 < 3)
    errors[800] = 1e5
    values = 20 * noise(1700, 1) if model == "good" else np.roll(errors, 9)
    labels = values + errors if model == "good" else errors
    bands = Calibrator(level=level).run(values, labels, delay, ts=times)
    lower, upper, restarts = naive.bounds(values, labels, time + delay, level, times)
    assert restarts == 1
    np.testing.assert_allclose(bands.lower[110:], lower[110:], rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(bands.upper[110:], upper[110:], rtol=1e-5, atol=1e-5)


GOOD_MODEL = 20 + 5 * noise(seed=1)
SMOOTH = np.convolve(noise(ROWS + 199, 2), 0.95 ** np.arange(200), "valid")
SQUARE = 30.0 * (TIME % 288 < 100) + noise()
# name: (values, labels, delay), where what cannot be forecast is standard normal noise
FORECASTABLE = {
    "nothing": (GOOD_MODEL, GOOD_MODEL + noise(), 1),
    "a large bias": (GOOD_MODEL, GOOD_MODEL + 1e4 + noise(), 10),
    "autocorrelation": (GOOD_MODEL, GOOD_MODEL + SMOOTH, 1),
    "a season that the model lacks": (GOOD_MODEL, GOOD_MODEL + 3 * (TIME % 24 < 6) + noise(), 10),
    "a stale model": (np.roll(SMOOTH, 24), SMOOTH, 1),
    "a model that echoes noise": (np.roll(noise(), 1), noise(), 1),
}


@pytest.mark.parametrize("case", FORECASTABLE)
def test_it_nears_the_score_of_pure_noise(case):
    best_possible = 4.125
    assert interval_score(*FORECASTABLE[case]) < 1.15 * best_possible


def test_it_sees_a_long_cycle_coming():
    series = (np.roll(SQUARE, 10), SQUARE, 10)
    assert interval_score(*series) < 0.4 * interval_score(*series, method="cop")


def test_the_center_is_the_corrected_forecast():
    bands = Calibrator().run(GOOD_MODEL, GOOD_MODEL + 7 + noise())
    assert np.abs(bands.center - GOOD_MODEL - 7)[200:].mean() < 0.15


@pytest.mark.parametrize("chance", [0.08, 0.3])
def test_it_loses_little_on_ticks_that_mostly_repeat(chance):
    moves = np.sign(noise()) * (np.random.default_rng(1).random(ROWS) < chance)
    prices = 100 + 0.01 * moves.cumsum()
    best_possible = 0.01 * min(20 * chance, 2)
    assert interval_score(prices[:-1], prices[1:]) < 1.12 * best_possible


@pytest.mark.parametrize("labels_a_day", [24, 96, 288, 1440])
def test_day_and_night_are_both_covered(labels_a_day):
    day = np.arange(20_000) % labels_a_day < labels_a_day / 2
    labels = noise(20_000) * np.where(day, 5, 1)
    bands = around_zero(labels)
    hits, widths = covered(bands, labels), bands.upper - bands.lower
    assert 0.865 < hits[day].mean() < 0.94 and 0.865 < hits[~day].mean() < 0.94
    assert np.median(widths[day]) > 3.5 * np.median(widths[~day])


def test_exact_predictions_get_no_width_and_then_recover():
    labels = np.append(np.zeros(1000), 0.1 * np.sign(noise(1000)))
    bands = around_zero(labels)
    hits, widths = covered(bands, labels), bands.upper - bands.lower
    assert hits[:1000].all() and not widths[19:1000].any()
    assert hits[1000:].mean() > 0.89 and np.median(widths[1000:]) == pytest.approx(0.2, rel=0.2)


def test_forecasting_resumes_after_a_wild_label():
    labels = SMOOTH.copy()
    labels[1000] = 1e200
    bands = around_zero(labels)
    widths = bands.upper - bands.lower
    assert widths[1005:].max() < 20
    assert np.median(widths[2000:]) == pytest.approx(3.3, rel=0.1)


def test_young_series_cover_under_an_erratic_delay():
    random, hits = np.random.default_rng(0), []
    for _ in range(40):
        calibrator, labels, waiting = Calibrator(), random.normal(size=400), []
        for row, label in enumerate(labels):
            interval = calibrator.predict(0.0, id=row)
            waiting.append(row)
            if row >= 100:
                assert interval.status == "ok"
                hits.append(interval.lower <= label <= interval.upper)
            if random.random() < 0.2:
                for known in random.permutation(waiting).tolist():
                    calibrator.update(labels[known], id=known)
                waiting.clear()
    assert 0.9 < np.mean(hits) < 0.92


SIZES = np.random.default_rng(3).uniform(0.5, 3, ROWS)


@pytest.mark.parametrize(
    ("sides", "given"),
    [
        *((sides, {}) for sides in ("symmetric", "upper", "lower")),
        *((sides, {"scale": SIZES}) for sides in ("both", "lower")),
        *((sides, {"lower": -3 * SIZES, "upper": SIZES}) for sides in ("both", "symmetric")),
    ],
)
def test_every_score_is_covered_and_forecast(sides, given):
    labels, reach = SMOOTH * given.get("scale", 1), {}
    for method in ("cop", "auto"):
        bands = Calibrator(method=method, sides=sides).run(np.zeros(ROWS), labels, **given)
        reach[method] = (labels - bands.lower if sides == "lower" else bands.upper - labels)[500:].mean()
    assert covered(bands, labels)[500:].mean() == pytest.approx(0.9, abs=0.01)
    assert reach["auto"] < 0.9 * reach["cop"]


def test_class_sets_follow_a_model_that_is_sometimes_overconfident():
    random, sizes = np.random.default_rng(0), {}
    probs = random.dirichlet(np.full(30, 0.3), 3000)
    labels = [str(random.choice(30, p=row)) for row in probs]
    probs **= np.where(TIME[:3000, None] % 400 < 200, 3, 1)
    probs /= probs.sum(axis=1, keepdims=True)
    for method in ("cop", "auto"):
        calibrator, hits, sizes[method] = Calibrator(method=method), [], 0
        for row, label in zip(probs.tolist(), labels, strict=True):
            sizes[method] += len(calibrator.predict(probs=dict(enumerate(row))).classes)
            hits.append(calibrator.update(label))
    assert np.mean(hits) == pytest.approx(0.9, abs=0.012)
    assert sizes["auto"] < sizes["cop"]


@pytest.mark.parametrize("score", [0.0, 0.3, 1.0])
def test_a_class_score_that_never_changes_is_covered(score):
    calibrator = Calibrator()
    for _ in range(1000):
        assert calibrator.predict(probs={"a": 1 - score, "b": score}).status != "unbounded"
        assert calibrator.update("a")


@pytest.mark.parametrize("cap", [0.1, 1, 5])
def test_a_risk_is_held(cap):
    bands = around_zero(noise(), 5, risk={"loss": "miss-distance", "cap": cap})
    distances = np.maximum(bands.lower - noise(), 0) + np.maximum(noise() - bands.upper, 0)
    assert np.minimum(distances / cap, 1)[500:].mean() == pytest.approx(0.1, abs=0.006)


def test_a_series_takes_under_5_kb():
    calibrator = Calibrator()
    calibrator.predict(0.0)
    assert sum(array.nbytes for array in calibrator.snapshot()["store"]["states"].values()) <= 4600


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs/auto.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})
