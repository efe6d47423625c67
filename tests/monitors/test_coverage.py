import numpy as np
import pytest

from driftband.operators.steps import NOT_PUBLISHED
from driftband.schemas.batches import Status
from tests.monitors.feed import feed, firing, judged, position, stored, watcher


def misses(*stretches, seed=0):
    """Each stretch is a length and a coverage."""
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.random(length) >= coverage for length, coverage in stretches])


def rows(loss, **columns):
    return judged(np.random.default_rng(9).normal(size=len(loss)), loss, **columns)


def alerts_on(labels, **settings):
    return feed(watcher(kinds=["coverage"], **settings), labels)


def test_a_million_labels_just_short_of_the_level_are_quiet():
    assert not alerts_on(rows(misses((1_000_000, 0.898))), false_pages_per_month=1e-3)


@pytest.mark.parametrize(("coverage", "most"), [(0.0, 30), (0.5, 100), (0.8, 1500), (0.85, 8000)])
def test_a_shortfall_fires_and_says_how_large_it_is(coverage, most):
    (alert,) = alerts_on(rows(misses((2000, 0.9), (10_000, coverage))))
    assert 2000 < position(alert) < 2000 + most
    assert (alert.cause, alert.figures["level"]) == ("intervals", 0.9)
    assert alert.figures["coverage"] == pytest.approx(coverage, abs=0.3 * (1 - coverage))


def test_a_wider_tolerance_accepts_more():
    assert not alerts_on(rows(misses((100_000, 0.82))), tolerance=1)


def test_hovering_a_restart_and_a_second_incident_fire_and_resolve_once_each():
    labels = rows(misses((2000, 0.9), (3000, 0.82), (50_000, 0.86), (8000, 0.9), (200, 0.4), (3000, 0.9)))
    monitors = watcher(kinds=["coverage"])
    alerts = feed(monitors, labels.take(slice(30_000)))
    assert len(alerts) == 1
    alerts += feed(watcher(snapshot=stored(monitors)), labels.take(slice(30_000, None)), first=30_000)
    assert [alert.state for alert in alerts] == ["firing", "resolved"] * 2
    assert alerts[0].alert_id == alerts[1].alert_id != alerts[2].alert_id == alerts[3].alert_id


@pytest.mark.parametrize("status", [Status.WARMUP, NOT_PUBLISHED])
def test_intervals_that_promised_nothing_do_not_count(status):
    assert not alerts_on(rows(np.ones(2000), status=status))


def test_misses_that_cluster_through_delay_are_quiet():
    clustered = np.repeat(misses((5000, 0.9)), 50)
    assert not alerts_on(rows(clustered, delay=50))
    assert alerts_on(rows(clustered))


def test_a_fractional_loss_is_held_to_the_level():
    assert not alerts_on(rows(np.full(20_000, 0.1)))
    (alert,) = alerts_on(rows(np.full(2000, 0.3)))
    assert alert.figures["coverage"] == pytest.approx(0.7)


def test_the_models_own_band_is_held_to_its_own_level():
    labels = rows(np.zeros(5000), band=~misses((5000, 0.8)))
    assert [alert.cause for alert in alerts_on(labels)] == ["band"]
    assert not alerts_on(labels, band_level=0.8)


def test_an_added_level_keeps_the_alerts_and_a_removed_one_resolves():
    monitors = watcher()
    (alert,) = feed(monitors, rows(np.ones(500)))
    monitors = watcher(levels=(0.5, 0.9), snapshot=stored(monitors))
    assert [new.figures["level"] for new in feed(monitors, rows(np.ones(500), levels=2), first=500)] == [0.5]
    monitors = watcher(levels=(0.5,), snapshot=stored(monitors))
    endings = feed(monitors, rows(np.ones(10)), first=1000)
    assert [(ending.state, ending.alert_id) for ending in endings] == [("resolved", alert.alert_id)]
    assert len(firing(monitors.open_alerts())) == 1
