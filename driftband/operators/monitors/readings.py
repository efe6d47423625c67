"""The `anomaly` alert of many streams."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from driftband.jit import lean_kernel, long_kernel
from driftband.operators.arrays import grown
from driftband.operators.monitors import anomaly, wording
from driftband.operators.monitors.anomaly import ANOMALY, DISORDERED, ORDINARY, RESTLESS, is_restless, watch_reading
from driftband.operators.monitors.budget import QUIET
from driftband.operators.monitors.extremes import EXTREMES
from driftband.operators.monitors.incidents import ACKNOWLEDGED
from driftband.operators.monitors.monitor import Monitor, kernel_rules
from driftband.schemas.notices import Alert
from driftband.schemas.settings.alerts import AlertSettings


@long_kernel
def _watch(start: int, rows: tuple, state: tuple, all_rules: np.ndarray) -> int:
    """Returns the first row that changes an alarm."""
    slots, times, values, is_label, flags = rows
    watches, extremes, patterns = state
    for row in range(start, len(slots)):
        if is_label[row] and not math.isnan(values[row]):
            slot = slots[row]
            watch, rules = watches[slot], all_rules[patterns[slot]]
            rules.watched += watch.readings == 0
            alarm = watch.alarm
            flag = watch_reading(watch, extremes[slot], values[row], times[row], rules)
            # Only our forecasts go by the order in which readings arrive.
            flag = ORDINARY if flag == DISORDERED and not rules.forecast else flag
            flags[row] = flag + RESTLESS * is_restless(watch)
            if watch.alarm != alarm:
                return row
    return len(slots)


@lean_kernel
def _accept(slot: int, state: tuple, all_rules: np.ndarray) -> None:
    watches, extremes, patterns = state
    anomaly.accept(watches[slot], extremes[slot], all_rules[patterns[slot]])


class ReadingMonitor(Monitor):
    def __init__(self, settings: Sequence[AlertSettings], forecast: Sequence[bool]) -> None:
        """Both are by pattern. `forecast` says whether its predictions are made from its readings."""
        super().__init__(lambda slot, kind: kind in settings[self._patterns[slot]].kinds)
        self._rules = kernel_rules(settings, forecast=bool)
        self._rules["forecast"] = forecast
        self._watches, self._extremes = np.zeros(0, ANOMALY), np.zeros(0, EXTREMES)
        self._patterns = np.zeros(0, np.int32)

    def open(self, slots: np.ndarray, patterns: np.ndarray | int = 0) -> None:
        size = int(slots.max(initial=-1)) + 1
        self._watches, self._extremes = grown(self._watches, size), grown(self._extremes, size)
        self._patterns = grown(self._patterns, size)
        self._count(slots, -1)
        self._watches[slots], self._extremes[slots], self._patterns[slots] = 0, 0, patterns

    def observe(
        self, slots: np.ndarray, ts: np.ndarray, values: np.ndarray, is_label: np.ndarray, name_of: Callable[[int], str]
    ) -> tuple[list[Alert], np.ndarray]:
        """Also returns each row's flag, for the tests of its series."""
        alerts = self._incidents.retire(int(ts[0])) if len(ts) else []
        flags = np.zeros(len(slots), np.int8)
        rows = (*map(np.ascontiguousarray, (slots, ts, values, is_label), ("i4", "i8", "f8", "?")), flags)
        row = -1
        while (row := _watch(row + 1, rows, self._state, self._rules)) < len(slots):
            slot = int(slots[row])
            watch, name = self._watches[slot], (name_of(slot), None, None)
            find = partial(wording.anomaly, watch, self._extremes[slot])
            alarm, serial = int(watch["alarm"]), int(watch["readings"])
            alerts += self._incidents.update(slot, "anomaly", alarm, int(ts[row]), name, serial, find)
        return alerts, flags

    def acknowledge(self, slots: np.ndarray, ts: int) -> list[Alert]:
        for slot in slots[self._watches["alarm"][slots] != QUIET].tolist():
            _accept(slot, self._state, self._rules)
        return self._incidents.close(slots.tolist(), ts, ACKNOWLEDGED)

    def snapshot(self, slots: np.ndarray) -> dict:
        return {
            "watches": self._watches.take(slots),
            "extremes": self._extremes.take(slots),
            "incidents": self._incidents.snapshot(slots),
        }

    def restore(self, slots: np.ndarray, snapshot: dict) -> None:
        """Fill these slots, just opened, with a snapshot's rows."""
        self._watches[slots], self._extremes[slots] = snapshot["watches"], snapshot["extremes"]
        self._count(slots, 1)
        self._incidents.restore(slots, snapshot["incidents"])

    @property
    def _state(self) -> tuple[np.ndarray, ...]:
        return self._watches, self._extremes, self._patterns

    def _count(self, slots: np.ndarray, sign: int) -> None:
        np.add.at(self._rules["watched"], self._patterns[slots[self._watches["readings"][slots] > 0]], sign)
