"""The `labels` alert of each stream: many labels in a row have matched no prediction."""

from collections.abc import Callable

import numpy as np

from driftband.jit import kernel
from driftband.operators.arrays import grown
from driftband.operators.monitors.incidents import Incidents
from driftband.schemas.batches import Clock
from driftband.schemas.notices import Alert
from driftband.schemas.settings.alerts import AlertSettings

_LONG_RUN = 100


@kernel
def _watch(runs: np.ndarray, slots: np.ndarray, is_label: np.ndarray, matched: np.ndarray) -> np.ndarray:
    changes = np.zeros(len(slots), np.int8)
    for row in range(len(slots)):
        slot = slots[row]
        if matched[row]:
            changes[row] = -(runs[slot] >= _LONG_RUN)
            runs[slot] = 0
        elif is_label[row]:
            runs[slot] += 1
            changes[row] = runs[slot] == _LONG_RUN
    return changes


class LabelMonitor:
    def __init__(self, settings: AlertSettings, snapshot: dict | None = None) -> None:
        self._runs = snapshot["runs"].copy() if snapshot else np.zeros(0, np.int64)
        self._incidents = Incidents(snapshot["incidents"] if snapshot else None)

    def open(self, slots: np.ndarray) -> None:
        self._runs = grown(self._runs, int(slots.max(initial=-1)) + 1)
        self._runs[slots] = 0

    def observe(
        self,
        slots: np.ndarray,
        ts: np.ndarray,
        is_label: np.ndarray,
        matched: np.ndarray,
        clock: Clock | None,
        name_of: Callable[[int], str],
    ) -> list[Alert]:
        changes = _watch(self._runs, slots, is_label, matched)
        alerts = []
        for row in np.flatnonzero(changes).tolist():
            slot, time = int(slots[row]), int(ts[row])
            if changes[row] > 0:
                text = {"kind": "labels", "severity": "warning", "message": "Labels match no prediction."}
                name = (name_of(slot), None, None)
                alerts.append(self._incidents.fire(slot, "labels", name, time, 0, **text))
            else:
                alerts.append(self._incidents.resolve(slot, "labels", time, "Labels match again."))
        return alerts

    def close(self, slots: np.ndarray, ts: int, name_of: Callable[[int], str]) -> list[Alert]:
        return self._incidents.close(slots, ts)

    def open_alerts(self) -> list[Alert]:
        return list(self._incidents.alerts())

    def snapshot(self) -> dict:
        return {"runs": self._runs.copy(), "incidents": self._incidents.snapshot()}
