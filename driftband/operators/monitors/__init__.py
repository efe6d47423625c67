"""Sequential tests that raise and resolve alerts: `drift` and `coverage` by series, `labels` by stream."""

from driftband.operators.monitors.labels import LabelMonitor
from driftband.operators.monitors.series import SeriesMonitors

__all__ = ["LabelMonitor", "SeriesMonitors"]
