"""Many predictions issued from one state, and then judged at once, must not blow up the width."""

import numpy as np
import pytest

from tests.auto import bursts, naive


def assert_as_sharp_as_cop(series):
    (scores, hits, widths), (cop_scores, _, cop_widths) = (bursts.judge(method, *series) for method in ("auto", "cop"))
    assert hits.mean() >= 0.89
    assert scores.mean() <= 1.1 * cop_scores.mean()
    assert widths.mean() <= 1.25 * cop_widths.mean()
    assert widths.max() <= 5 * cop_widths.max()


@pytest.mark.parametrize("seconds", [1, 10])
@pytest.mark.parametrize("stock", ["aig", "bac", "ibm"])
def test_real_ticks_with_a_horizon_in_time(public_data, stock, seconds):
    assert_as_sharp_as_cop(bursts.real_ticks(public_data / f"ticks/{stock}.csv", seconds))


@pytest.mark.parametrize("seconds", [1, 10])
@pytest.mark.parametrize("seed", range(4))
def test_bursts_settled_by_one_label(seed, seconds):
    assert_as_sharp_as_cop(bursts.simulated_ticks(seed, seconds))


@pytest.mark.parametrize(
    ("make", "rows"),
    [(bursts.in_batches, 1000), (bursts.in_batches, 5000), (bursts.late_start, 5000), (bursts.outage, 300)],
)
def test_labels_that_are_held_up(make, rows):
    assert_as_sharp_as_cop(make(rows))


def test_equals_its_naive_twin_in_bursts():
    values, labels, due = (column[:3000] for column in bursts.simulated_ticks(0, 1))
    labels = labels + np.random.default_rng(0).normal(0, 0.002, 3000)  # rounding would decide ties
    found, wanted = bursts.bounds("auto", values, labels, due), naive.bounds(values, labels, due, 0.9)
    for ours, theirs in zip(found, wanted[:2], strict=True):
        np.testing.assert_allclose(ours[due[110] :], theirs[due[110] :], atol=1e-5)
