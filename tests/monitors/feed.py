"""Feeds made-up errors and records straight to the monitors."""

import numpy as np

from driftband.operators.monitors import SeriesMonitors
from driftband.operators.steps import Judged
from driftband.schemas.settings.alerts import AlertSettings

SECOND = 1_000_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
START = 1_704_067_200 * SECOND  # Monday, 1 January 2024, at midnight UTC


def judged(errors, loss=0.0, band=-1, delay=1, status=0, levels=1):
    def column(values, kind):
        return np.broadcast_to(values, len(errors)).astype(kind)

    def by_level(values, kind):
        return np.repeat(column(values, kind)[:, None], levels, axis=1)

    zeros, losses = by_level(0, float), by_level(loss, float)
    return Judged(
        value=column(0, float),
        lower=zeros,
        upper=zeros,
        status=by_level(status, np.int8),
        covered=losses == 0,
        loss=losses,
        error=column(errors, float),
        band_covered=column(band, np.int8),
        delay=column(delay, np.int32),
    )


def name_of(slot):
    return str(slot), None, None


def watcher(series=1, levels=(0.9,), snapshot=None, of_classes=False, **settings):
    monitors = SeriesMonitors(AlertSettings(**settings), levels, of_classes)
    monitors.open(slots := np.arange(len(snapshot["drifts"]) if snapshot else series))
    if snapshot:
        monitors.restore(slots, snapshot)
    return monitors


def stored(monitors, series=1):
    return monitors.snapshot(np.arange(series))


def observe(monitors, slots, ts, rows):
    """The alerts and the p-values, for labels that are all different and ordinary."""
    return monitors.observe(slots, ts, np.arange(len(ts)), np.zeros(len(ts), np.int8), rows, name_of)


def feed(monitors, rows, first=0, gap=SECOND, slot=0):
    """Label number `first` comes at `START + first * gap`."""
    times = START + gap * np.arange(first, first + len(rows))
    return observe(monitors, np.full(len(rows), slot, np.int32), times, rows)[0]


def position(alert, gap=SECOND):
    return (alert.ts * 1_000_000 - START) // gap


def firing(alerts):
    return [alert for alert in alerts if alert.state == "firing"]
