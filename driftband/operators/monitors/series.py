"""The `coverage` alert of each series: a CUSUM on the losses of its published intervals."""

from collections.abc import Callable

import numpy as np

from driftband.jit import kernel
from driftband.operators.arrays import grown
from driftband.operators.monitors.incidents import Incidents, Name
from driftband.operators.steps import Judged
from driftband.schemas.notices import Alert
from driftband.schemas.settings.alerts import AlertSettings


@kernel
def _watch(state: np.ndarray, slots: np.ndarray, excess: np.ndarray) -> np.ndarray:
    changes = np.zeros(len(slots), np.int8)
    for row in range(len(slots)):
        series = state[slots[row]]
        series[0] = min(max(series[0] + excess[row], 0.0), 20.0)
        if series[0] == (0.0 if series[1] else 20.0):
            series[1] = 1 - series[1]
            changes[row] = 1 if series[1] else -1
    return changes


class SeriesMonitors:
    def __init__(
        self, settings: AlertSettings, levels: tuple[float, ...], snapshot: dict | None = None
    ) -> None:
        self._level = levels[0]
        self._state = snapshot["state"].copy() if snapshot else np.zeros((0, 2))
        self._incidents = Incidents(snapshot["incidents"] if snapshot else None)

    def open(self, slots: np.ndarray) -> None:
        self._state = grown(self._state, int(slots.max(initial=-1)) + 1)
        self._state[slots] = 0

    def observe(
        self, slots: np.ndarray, ts: np.ndarray, judged: Judged, name_of: Callable[[int], Name]
    ) -> list[Alert]:
        excess = np.where(judged.status[:, 0] == 0, judged.loss[:, 0] - 2 * (1 - self._level), 0.0)
        changes = _watch(self._state, slots, excess)
        alerts = []
        for row in np.flatnonzero(changes).tolist():
            slot, time = int(slots[row]), int(ts[row])
            if changes[row] > 0:
                text = {"kind": "coverage", "severity": "warning", "message": "Coverage is below its level."}
                alerts.append(self._incidents.fire(slot, "coverage", name_of(slot), time, 0, **text))
            else:
                alerts.append(self._incidents.resolve(slot, "coverage", time, "Coverage has recovered."))
        return alerts

    def close(self, slots: np.ndarray, ts: int, name_of: Callable[[int], Name]) -> list[Alert]:
        return self._incidents.close(slots, ts)

    def open_alerts(self) -> list[Alert]:
        return list(self._incidents.alerts())

    def snapshot(self) -> dict:
        return {"state": self._state.copy(), "incidents": self._incidents.snapshot()}
