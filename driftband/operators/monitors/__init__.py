"""Tests that raise and resolve alerts: `drift` and `coverage` by series, `anomaly` and `labels` by stream."""

from driftband.operators.monitors.labels import LabelMonitor
from driftband.operators.monitors.readings import ReadingMonitor
from driftband.operators.monitors.series import SeriesMonitors

__all__ = ["LabelMonitor", "ReadingMonitor", "SeriesMonitors"]
