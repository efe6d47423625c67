"""Series with erratic delays, as (values, labels, due): label `i` is learnt just before row `due[i]`."""

import numpy as np
import polars as pl

from driftband.operators.calibration.bank import Bank
from driftband.operators.steps import Steps
from tests.calibration.driving import predictions, rule_for

ROWS = 30_000


def ahead_in_time(times, prices, horizon):
    """Each price predicts the first one that is at least `horizon` later."""
    due = np.searchsorted(times, times + horizon)
    due = due[due < len(times)]
    return prices[: len(due)], prices[due], due


def real_ticks(path, seconds):
    trades = pl.read_csv(path)
    return ahead_in_time(trades["timestamp"].to_numpy(), trades["value"].to_numpy(), 1000 * seconds)


def simulated_ticks(seed, seconds):
    random = np.random.default_rng(seed)
    sizes = np.minimum(random.pareto(1.1, ROWS) + 1, 600).astype(int)
    burst = np.repeat(np.arange(ROWS), sizes)[:ROWS]
    prices = 100 + 0.01 * (random.standard_t(4, ROWS).cumsum()[burst] + random.normal(0, 0.5, ROWS)).round()
    return ahead_in_time(random.exponential(2, ROWS).cumsum()[burst], prices, seconds)


def in_batches(size, seed=0):
    return np.zeros(ROWS), np.random.default_rng(seed).normal(size=ROWS), (np.arange(ROWS) // size + 1) * size


def late_start(rows, seed=0):
    """The first labels are learnt late, and the noise keeps changing afterwards."""
    values, labels, due = in_batches(1, seed)
    return values, labels * np.where(due % 4000 < 2000, 1, 4), np.maximum(due, rows)


def outage(rows, seed=0):
    """Labels are held up, and meanwhile they move out of every interval."""
    values, labels, due = in_batches(1, seed)
    held = (due > 3000) & (due < 3000 + rows)
    return values, labels + 6 * (due > 3000), np.where(held, 3000 + rows, due)


def bounds(method, values, labels, due, level=0.9):
    rows = np.arange(len(values), dtype=np.int32)
    order = np.argsort(np.append(rows, due - 0.5), kind="stable")
    row, bank = np.tile(rows, 2)[order], Bank(rule_for(method, level), 0)
    bank.open(np.arange(1))
    issued, _ = bank.advance(Steps(order >= len(rows), 0 * row, row, row, labels[row]), predictions(values))
    return issued.lower[:, 0], issued.upper[:, 0]


def judge(method, values, labels, due):
    """Interval scores, hits and widths at level 0.9, past the warm-up."""
    ready = np.arange(len(values)) >= due[18]
    lower, upper, labels = (column[ready] for column in (*bounds(method, values, labels, due), labels))
    outside = np.maximum(lower - labels, 0) + np.maximum(labels - upper, 0)
    return upper - lower + 20 * outside, outside == 0, upper - lower
