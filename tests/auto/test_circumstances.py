"""What `auto` learns from the calendar, the model's band and the labels' limits, and what a crash does to it."""

import numpy as np
import polars as pl
import pytest

from driftband import Calibrator
from tests.auto.test_auto import START, covered, noise


def score(bands, labels, level):
    outside = np.maximum(bands.lower - labels, 0) + np.maximum(labels - bands.upper, 0)
    return (bands.upper - bands.lower + 2 / (1 - level) * outside)[1000:].mean()


@pytest.mark.parametrize(
    ("step", "is_loud"),
    [
        (3600, lambda times: times // 3600 % 24 == 9),
        (600, lambda times: times // 3600 % 24 == 9),
        (86_400, lambda times: times // 86_400 % 7 == 2),
        (60, lambda times: np.diff(times, prepend=START) > 600),
    ],
    ids=["an hour", "an hour of six labels", "a weekday", "after a gap"],
)
def test_a_loud_time_is_covered_though_readings_are_missing(step, is_loud):
    draws = np.random.default_rng(1).random(20_000)
    times = START + step * np.cumsum(1 + (draws < 0.2) + 30 * (draws < 0.03) * (step == 60))
    loud = is_loud(times)
    labels = noise(len(times)) * np.where(loud, 5, 1)
    hits = covered(Calibrator().run(0 * labels, labels, ts=times), labels)
    assert 0.83 < hits[loud].mean() < 0.93 and 0.89 < hits[~loud].mean() < 0.92
    assert covered(Calibrator().run(0 * labels, labels), labels)[loud].mean() < 0.75


def test_a_calendar_of_noise_costs_little():
    labels = noise(10_000)
    dated, undated = (Calibrator().run(0 * labels, labels, ts=ts) for ts in (START + 3600 * np.arange(10_000), None))
    assert score(dated, labels, 0.9) < 1.005 * score(undated, labels, 0.9)


def test_the_center_follows_the_hour_though_readings_are_missing():
    times = START + 3600 * np.cumsum(1 + (np.random.default_rng(1).random(6000) < 0.3))
    labels = 6 * (times // 3600 % 24 % 5 == 0) + noise(6000)
    dated, undated = (Calibrator().run(0 * labels, labels, ts=ts) for ts in (times, None))
    assert score(dated, labels, 0.9) < 1.15 * 4.125 < 0.7 * score(undated, labels, 0.9)


def test_hourly_labels_that_leave_their_usual_ones_behind_cost_little():
    labels = (50 + noise(6001)).cumsum()
    times = START + 3600 * np.arange(6000)
    assert score(Calibrator().run(labels[:-1] + 50, labels[1:], ts=times), labels[1:], 0.9) < 1.05 * 4.125


def test_opening_bars_are_breached_like_the_others(public_data):
    opening, missed = [], []
    for name in ("ibm", "spy"):
        bars = pl.read_csv(public_data / f"returns/hourly-{name}.csv", try_parse_dates=True)
        returns, times = np.diff(np.log(bars["price"].to_numpy())), bars["ts"][1:]
        missed += (~covered(Calibrator(level=0.99).run(0 * returns, returns, ts=times), returns))[199:].tolist()
        opening += (times.dt.hour() == 9)[199:].to_list()
    for bars in (np.array(opening), ~np.array(opening)):
        assert 0.005 < np.array(missed)[bars].mean() < 0.016


@pytest.mark.parametrize("seed", range(3))
def test_one_crash_leaves_no_lasting_width(seed):
    returns = noise(6023, seed)
    returns[2000] = -40
    labels = np.convolve(returns, np.ones(24), "valid")
    bands = Calibrator(level=0.99).run(0 * labels, labels, delay=24)
    assert np.median(bands.lower[2500:4000]) > 1.7 * -2.576 * 24**0.5


SIZES = np.exp(noise(12_000, 5))


@pytest.mark.parametrize("sides", ["both", "symmetric"])
def test_an_exact_band_is_scaled_to_another_level(sides):
    labels = SIZES * noise(12_000)
    bands = Calibrator(level=0.99, sides=sides).run(0 * labels, labels, lower=-1.28 * SIZES, upper=1.28 * SIZES)
    assert score(bands, labels, 0.99) < 1.06 * 5.78 * SIZES.mean()


def test_a_band_that_says_nothing_is_ignored():
    labels = noise(12_000)
    bands = Calibrator().run(0 * labels, labels, lower=-SIZES * (SIZES > 0.5), upper=SIZES * (SIZES > 0.5))
    assert score(bands, labels, 0.9) < 1.05 * 4.125


def test_counts_get_no_negative_bound():
    labels = np.random.default_rng(0).poisson(0.4, 2000).astype(float)
    bands = Calibrator().run(0.4 + 0.3 * noise(2000), labels)
    assert bands.lower[19:].min() == bands.center[19:].clip(max=0).min() == 0
    assert covered(bands, labels).mean() > 0.9


@pytest.mark.parametrize("sign", [1, -1])
def test_any_limit_that_is_often_hit_is_learnt_and_a_stray_label_forgotten(sign):
    labels = np.minimum(99.7, 98 + 3 * noise(3000))
    labels[1000] = 999
    bands = Calibrator().run(sign * (98 + noise(3000, 1).clip(max=1)), sign * labels)
    furthest = bands.upper if sign > 0 else -bands.lower
    assert furthest[100:1000].max() == furthest[1700:].max() == 99.7 < furthest[1001:1400].max()


def test_a_reading_that_falls_in_steps_is_not_held_up():
    labels = -(np.arange(6000) // 230) + 0.0
    bands = Calibrator(level=0.99).run(np.append(0, labels[:-1]), labels)
    assert covered(bands, labels).mean() > 0.99
