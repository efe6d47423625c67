import numpy as np
import pytest

from tests.monitors.feed import SECOND, START, judged, observe, watcher
from tests.monitors.fleet import events, minutes, processor
from tests.monitors.streams import HEALTHY

SHARES = np.array([0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9])


def p_values(errors, **options):
    size = len(errors)
    return observe(watcher(**options), np.zeros(size, np.int32), START + SECOND * np.arange(size), judged(errors))[1]


@pytest.mark.parametrize("kind", HEALTHY)
def test_they_are_uniform_on_healthy_errors_and_cautious_on_ties(kind):
    found = p_values(HEALTHY[kind](np.random.default_rng(0), 200_000))[1_000:]
    ratios = (found[:, None] <= SHARES).mean(axis=0) / SHARES
    assert ratios.max() < 1.25
    if kind not in ("mostly ties", "98% zeros"):
        assert ratios[1:4].min() > 0.9 and ratios[4:].min() > 0.7 and ratios[0] > 0.25


def test_they_are_near_the_share_of_earlier_errors_as_far_from_the_median():
    errors = np.random.default_rng(1).standard_t(4, 1_500)
    distances = abs(errors - np.median(errors[:15]))
    naive = [(1 + (distances[:row] >= distances[row]).sum()) / (1 + row) for row in range(1_000, 1_500)]
    assert p_values(errors)[1_000:] == pytest.approx(naive, abs=0.03)


def test_the_far_tail_is_finer_than_one_over_the_history():
    errors = np.random.default_rng(2).normal(size=1_000)
    near, far, wild = (p_values(np.r_[errors, last])[-1] for last in (7, 20, 1e300))
    assert 1e-4 > near > far > wild > 0


def test_a_class_is_rare_only_when_its_probability_was_low():
    errors = np.random.default_rng(3).beta(4, 4, 20_000)
    assert p_values(np.r_[errors, 0.0], of_classes=True)[-1] == pytest.approx(1, abs=0.01)
    assert (p_values(errors, of_classes=True)[1_000:] < 0.05).mean() == pytest.approx(0.05, rel=0.2)


def test_each_outcome_has_one_after_the_first_few():
    readings = np.random.default_rng(4).normal(size=100)
    (outcomes,) = processor(True, level=[0.8, 0.9]).process(events("s", minutes(100), readings, 0 * readings)).outcomes
    low, high = outcomes.p_value.reshape(-1, 2).T
    assert np.isnan(low[:15]).all() and (low[15:] == high[15:]).all() and (low[15:] > 0).all()
