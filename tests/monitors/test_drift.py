import json

import numpy as np
import pytest

from driftband.operators.monitors.incidents import EVICTED
from tests.monitors.feed import (
    DAY,
    HOUR,
    SECOND,
    START,
    feed,
    firing,
    judged,
    observe,
    position,
    stored,
    watcher,
)
from tests.monitors.streams import FAULTS, HEALTHY, RESTLESS


def noise(*stretches, seed=0):
    """Each stretch is a length and a standard deviation."""
    rng = np.random.default_rng(seed)
    return np.concatenate([size * rng.normal(size=length) for length, size in stretches])


def alerts_on(errors, gap=SECOND, **settings):
    return feed(watcher(**settings), judged(errors), gap=gap)


@pytest.mark.parametrize("kind", HEALTHY)
def test_healthy_errors_raise_about_one_warning_in_a_million_at_most(kind):
    rng = np.random.default_rng(1)
    runs = [alerts_on(HEALTHY[kind](rng, 10_000), false_pages_per_month=1e-3) for _ in range(200)]
    assert sum(bool(alerts) for alerts in runs) <= 4


def test_sensitivity_buys_false_alarms_within_its_budget():
    alerts = alerts_on(noise((1_000_000, 1)), false_alarms_per_million=1000)
    assert 20 < len(firing(alerts)) < 1000


@pytest.mark.parametrize(("fault", "most"), list(zip(FAULTS, (12, 28, 7, 18), strict=True)))
def test_faults_are_found_quickly_and_named(fault, most):
    change, cause = FAULTS[fault]
    firsts = []
    for seed in range(100):
        errors = noise((2300, 1), seed=seed)
        errors[2000:] = change(errors[2000:])
        firsts.append(alerts_on(errors, false_pages_per_month=1e-3)[0])
    assert np.median([position(alert) - 1999 for alert in firsts]) <= most
    assert np.mean([alert.cause == cause for alert in firsts]) >= 0.85
    assert np.median([abs(alert.since / 1000 - START / SECOND - 2000) for alert in firsts]) <= 3


def test_the_figures_give_the_size_of_the_change():
    (shifted,) = alerts_on(5 + np.r_[noise((2000, 2)), noise((100, 2)) + 20])
    assert "shifted up" in shifted.message
    assert shifted.figures["shift"] == pytest.approx(20, rel=0.3)
    assert shifted.figures["usual_size"] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("kind", HEALTHY | RESTLESS)
def test_a_broken_sensor_pages_in_a_large_fast_fleet(kind):
    fleet, rng = 100_000, np.random.default_rng(2)
    monitors = watcher(fleet)
    observe(monitors, np.arange(fleet), np.full(fleet, START), judged(np.zeros(fleet)))
    errors = (HEALTHY | RESTLESS)[kind](rng, 5000)
    feed(monitors, judged(errors), gap=SECOND // 100)
    broken = judged(np.full(100, 20 * abs(errors).max()))
    warning, page = feed(monitors, broken, first=5000, gap=SECOND // 100)
    assert (warning.severity, page.severity) == ("warning", "page")
    assert warning.alert_id != page.alert_id
    assert monitors.open_alerts() == [warning, page]


def test_two_incidents_each_fire_and_resolve_once_through_a_restart():
    errors = noise((2000, 1), (200, 3), (1000, 1), (200, 3), (1000, 1))
    monitors = watcher()
    alerts = feed(monitors, judged(errors[:2100]))
    monitors = watcher(snapshot=stored(monitors), tolerance=0.3, levels=(0.9, 0.99))
    alerts += feed(monitors, judged(errors[2100:], levels=2), first=2100)
    assert [alert.state for alert in alerts] == ["firing", "resolved"] * 2
    assert alerts[0].alert_id == alerts[1].alert_id != alerts[2].alert_id == alerts[3].alert_id
    assert 2200 < position(alerts[1]) < 2350
    assert "back to normal" in alerts[1].message


@pytest.mark.parametrize("size", [1.3, 1.45, 1.6])
def test_errors_hovering_at_the_threshold_do_not_flap(size):
    assert len(firing(alerts_on(noise((3000, 1), (200_000, size))))) <= 1


def test_a_new_normal_settles_and_is_watched_in_turn():
    alerts = alerts_on(noise((2000, 1), (4000, 5), (100, 20)))
    assert [alert.state for alert in alerts] == ["firing", "resolved", "firing"]
    assert "settled" in alerts[1].message
    assert 2900 <= position(alerts[1]) < 3200
    assert alerts[2].figures["usual_size"] == pytest.approx(5, rel=0.1)


def test_errors_that_keep_growing_do_not_settle():
    errors = np.r_[noise((2000, 1)), noise((3000, 3)) * np.exp(np.arange(3000) / 300)]
    assert [alert.state for alert in alerts_on(errors)] == ["firing"]


def test_a_model_that_improves_is_no_news_and_is_watched_at_its_new_size():
    assert not alerts_on(np.r_[noise((2000, 1)) + 10, noise((3000, 1))])
    (alert,) = alerts_on(noise((2000, 1), (60_000, 1e-6), (100, 1e-5)))
    assert 62_000 <= position(alert) < 62_020


@pytest.mark.parametrize("labels_a_day", [24, 288, 1440, 43_200])
def test_noisy_days_are_learnt_within_three(labels_a_day):
    gap, length = DAY // labels_a_day, max(8 * labels_a_day, 10_000)
    hours = np.arange(length) * gap % DAY / HOUR
    errors = noise((length, 1)) * np.where((hours > 8.5) & (hours < 20), 5, 1)
    errors[-100:] *= 100
    *early, last = firing(alerts_on(errors, gap))
    assert [position(alert, DAY) for alert in early] in ([], [0], [0, 1], [0, 1, 2])
    assert position(last, gap) >= length - 100


def test_one_spike_neither_fires_nor_blinds():
    for row in (0, 20, 1000):
        errors = noise((3000, 1), (100, 3))
        errors[row] = 1e30
        assert [3000 <= position(alert) < 3040 for alert in alerts_on(errors)] == [True]


def test_exact_predictions_that_start_to_err_fire():
    (alert,) = alerts_on(np.r_[np.zeros(1000), np.full(50, 0.1)])
    assert alert.figures["shift"] == pytest.approx(0.1)
    assert "ratio" not in alert.figures


@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1e6, 1e30])
def test_scale_changes_nothing(scale):
    errors = noise((2000, 1), (200, 2), (2000, 1))
    assert [a.alert_id for a in alerts_on(errors * scale)] == [a.alert_id for a in alerts_on(errors)] != []


def test_wild_errors_and_times_give_finite_figures():
    rng = np.random.default_rng(3)
    wild = [np.inf, -np.inf, np.nan, 1e308, -1e308, 5e-324, 0.0]
    errors = np.r_[noise((2000, 1e-300)), rng.choice(wild, 5000), noise((2000, 1))]
    ts = rng.integers(-(2**63) + 1, 2**63 - 1, len(errors))
    alerts = observe(watcher(), np.zeros(len(ts), np.int32), ts, judged(errors))[0]
    assert alerts
    for alert in alerts:
        json.dumps(alert.figures, allow_nan=False)
        assert "inf" not in alert.message
        assert "nan" not in alert.message


def test_batches_and_restarts_change_nothing():
    rng = np.random.default_rng(4)
    errors = noise((9000, 1), (900, 4), (9000, 1))
    rows = judged(errors, loss=abs(errors) > 1.7, band=abs(errors) < 1.7)
    slots, ts = rng.integers(0, 3, len(rows)), START + SECOND * np.arange(len(rows))
    whole = observe(watcher(3), slots, ts, rows)[0]
    monitors, pieces = watcher(3), []
    for cut in np.array_split(np.arange(len(rows)), 211):
        pieces += observe(monitors, slots[cut], ts[cut], rows.take(cut))[0]
        monitors = watcher(snapshot=stored(monitors, 3))
    assert pieces == whole
    assert {alert.cause for alert in whole} >= {"grew", "intervals", "band"}


def test_eviction_resolves_and_the_slot_starts_afresh():
    monitors = watcher()
    (alert,) = feed(monitors, judged(noise((2000, 1), (100, 5))))
    (ending,) = monitors.close(np.array([0]), START + DAY, EVICTED)
    assert (ending.state, ending.alert_id) == ("resolved", alert.alert_id)
    assert not feed(monitors, judged(noise((2000, 1000))))


def test_drift_can_be_switched_off():
    assert not alerts_on(noise((2000, 1), (100, 5)), kinds=["coverage"])


def test_a_series_takes_little_over_a_kilobyte():
    state = stored(watcher())
    assert sum(part.nbytes for part in state.values() if isinstance(part, np.ndarray)) < 1152
