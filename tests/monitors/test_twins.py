"""The kernels against slow, plain statements of the same formulas."""

import math
from datetime import datetime, time
from statistics import NormalDist
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from driftband.operators.monitors import LabelMonitor
from driftband.operators.monitors.quiet import ActiveTime
from driftband.schemas.batches import Clock
from driftband.schemas.settings.alerts import AlertSettings
from tests.monitors.feed import DAY, SECOND, START, feed, judged, position, stored, watcher
from tests.monitors.streams import HEALTHY

EDGES = [base * 2**octave for octave in range(12) for base in (1, 1.5)][:23]


def naive_bin(usual, error):
    distance = error - usual["center"]
    return 23 + int(np.sign(distance)) * sum(abs(distance) >= edge * usual["unit"] for edge in EDGES)


def best_run(ratios):
    """A CUSUM by its definition: the largest sum over the runs that end now."""
    return max(0.0, *(sum(ratios[start:]) for start in range(len(ratios))))


@pytest.mark.parametrize("kind", ["normal", "mostly ties", "sum of 10 steps"])
def test_scores_are_normal_quantiles_of_middle_ranks(kind):
    errors = HEALTHY[kind](np.random.default_rng(0), 3000)
    monitors = watcher()
    feed(monitors, judged(errors))
    usual = stored(monitors)["references"][0]
    learnt = errors[: usual["seen"]]
    weights = np.exp(-np.arange(len(learnt))[::-1] / 4096)
    counts = np.bincount([naive_bin(usual, error) for error in learnt], weights, 47)
    ranks = (0.15 + np.cumsum(counts) - counts / 2) / (counts.sum() + 0.3)
    assert usual["scores"] / 32 == pytest.approx([NormalDist().inv_cdf(rank) for rank in ranks], abs=0.03)
    assert usual["spread"] == pytest.approx(learnt.std(), rel=0.2)


@pytest.mark.parametrize("carry", [0.0, 0.5, 0.7])
def test_dependence_is_the_long_run_variance_of_an_autoregression(carry):
    errors = np.convolve(np.random.default_rng(1).normal(size=20_000), carry ** np.arange(100), "valid")
    monitors = watcher()
    feed(monitors, judged(errors))
    measured = stored(monitors)["references"][0]["dependence"]
    assert measured == pytest.approx((1 + carry) / (1 - carry), rel=0.2)


def test_drift_evidence_is_the_best_run_of_likelihood_ratios():
    errors = np.random.default_rng(2).uniform(-1, 1, 600)
    errors[500:] = errors[500:] ** 2 * 1.3 - 0.3
    monitors, ratios, peak = watcher(), [], 0.0
    feed(monitors, judged(errors[:15]))
    for row in range(15, len(errors)):
        usual = stored(monitors)["references"][0]
        feed(monitors, judged(errors[row : row + 1]), first=row)
        if usual["seen"] >= 64:
            score = usual["scores"][naive_bin(usual, errors[row])] / 32
            changed = NormalDist(0, 2.1), NormalDist(1.5), NormalDist(-1.5)
            odds = [law.pdf(score) / NormalDist().pdf(score) for law in changed]
            ratios.append(np.log(odds) / usual["dependence"])
            expected = [best_run(column[-150:].tolist()) for column in np.array(ratios).T]
            assert stored(monitors)["drifts"][0]["evidence"] == pytest.approx(expected, abs=1e-3)
            peak = max(peak, *expected)
    assert peak > 3


def test_coverage_evidence_is_the_best_run_of_likelihood_ratios():
    missed, delay, tolerated = np.random.default_rng(3).random(300) < 0.25, 10, 0.12
    monitors = watcher()
    feed(monitors, judged(np.zeros(300), missed, delay=delay))
    for test, factor in enumerate((1.4, 4.0)):
        odds = factor * tolerated / (1 - tolerated)
        rate = odds / (1 + odds)
        ratios = [math.log(rate / tolerated if miss else (1 - rate) / (1 - tolerated)) for miss in missed]
        evidence = stored(monitors)["coverages"][0, 0]["evidence"][test]
        assert evidence == pytest.approx(best_run(ratios) / delay, abs=1e-4)
        assert evidence > 0


@pytest.mark.parametrize("unevenness", [0.01, 1.0])
def test_silence_fires_at_the_limit_that_the_gaps_give(unevenness):
    gaps = 100 * np.random.default_rng(4).gamma(unevenness**-2, unevenness**2, 60)
    ts = START + (np.cumsum(gaps) * SECOND).astype(np.int64)
    monitor, nothing = LabelMonitor([AlertSettings()], [False]), np.empty(0, np.int32)
    monitor.open(np.arange(1))
    monitor.observe(np.zeros(60, np.int32), ts, np.zeros(60, bool), np.ones(60, bool), None, str)
    ticks = (Clock(START + second * SECOND, True) for second in range(10_000))
    first = next(alert for clock in ticks for alert in monitor.observe(*[nothing] * 4, clock, str))
    learnt, longest = gaps[2:-1], 0.0
    for gap in learnt:
        longest = max(gap, longest - gap / 300)
    by_chance = min(learnt.std(), learnt.mean()) * len(learnt) * (1e6 ** (1 / len(learnt)) - 1)
    assert position(first) == math.ceil(max(3 * longest, by_chance))


def test_active_time_counts_the_minutes_outside_quiet_hours():
    quiet = [
        {"start": "22:00", "end": "06:00", "days": ["fri", "sat"], "timezone": "Europe/Berlin"},
        {"start": "05:00", "end": "09:00", "timezone": "Europe/Berlin"},
    ]
    # These two weeks hold the change to summer time.
    minutes = START + 84 * DAY + 60 * SECOND * np.arange(14 * 1440)

    def is_quiet(ts):
        local = datetime.fromtimestamp(ts // SECOND, ZoneInfo("Europe/Berlin"))
        night = (local.weekday() in (4, 5) and local.hour >= 22) or (local.weekday() >= 5 and local.hour < 6)
        return night or time(5) <= local.time() < time(9)

    steps = np.diff(ActiveTime(AlertSettings(quiet=quiet).quiet)(minutes))
    assert steps.tolist() == [0 if is_quiet(ts) else 60 * SECOND for ts in minutes[:-1].tolist()]
