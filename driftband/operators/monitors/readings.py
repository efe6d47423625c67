"""The `anomaly` alert of many streams."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from driftband.jit import lean_kernel, long_kernel
from driftband.operators.arrays import grown
from driftband.operators.monitors import wording
from driftband.operators.monitors.anomaly import (
    ANOMALY,
    DISORDERED,
    ORDINARY,
    RESTLESS,
    accept,
    is_restless,
    watch_reading,
)
from driftband.operators.monitors.budget import QUIET, warning_evidence
from driftband.operators.monitors.extremes import EXTREMES
from driftband.operators.monitors.incidents import ACKNOWLEDGED, Incidents
from driftband.schemas.notices import Alert
from driftband.schemas.settings.alerts import AlertSettings
from driftband.schemas.settings.base import nanoseconds

_RULES = np.dtype(
    [
        ("warning", "f8"),
        ("false_pages", "f8"),
        ("settle_labels", "f8"),
        ("settle_ns", "f8"),
        ("sensitivity", "f8"),
        ("forecast", "?"),  # the predictions are our own
        ("watched", "i8"),  # streams
    ],
    align=True,
)


@long_kernel
def _watch(start: int, rows: tuple, state: tuple, all_rules: np.ndarray) -> int:
    """Stop at the first row that changes an alarm, so that the caller can describe it from the state."""
    slots, times, values, is_label, standings = rows
    watches, extremes, patterns = state
    for row in range(start, len(slots)):
        if is_label[row] and not math.isnan(values[row]):
            slot = slots[row]
            watch, rules = watches[slot], all_rules[patterns[slot]]
            rules.watched += watch.readings == 0
            alarm = watch.alarm
            standing = watch_reading(watch, extremes[slot], values[row], times[row], rules)
            # Only our forecasts go by the order in which readings arrive.
            standing = ORDINARY if standing == DISORDERED and not rules.forecast else standing
            standings[row] = standing + RESTLESS * is_restless(watch)
            if watch.alarm != alarm:
                return row
    return len(slots)


@lean_kernel
def _accept(slot: int, state: tuple, all_rules: np.ndarray) -> None:
    watches, extremes, patterns = state
    accept(watches[slot], extremes[slot], all_rules[patterns[slot]])


class ReadingMonitor:
    def __init__(self, settings: Sequence[AlertSettings], forecast: Sequence[bool]) -> None:
        """Both are by pattern. `forecast` says whether its predictions are made from its readings."""
        rules = [
            (
                warning_evidence(own.false_alarms_per_million),
                own.false_pages_per_month,
                own.settle_labels,
                nanoseconds(own.settle_time),
                own.anomaly_sensitivity,
                ours,
                0,
            )
            for own, ours in zip(settings, forecast, strict=True)
        ]
        self._rules = np.array(rules, _RULES)
        self._watches, self._extremes = np.zeros(0, ANOMALY), np.zeros(0, EXTREMES)
        self._patterns = np.zeros(0, np.int32)
        self._incidents = Incidents(lambda slot, kind: kind in settings[self._patterns[slot]].kinds)

    def open(self, slots: np.ndarray, patterns: np.ndarray | int = 0) -> None:
        """These slots start afresh."""
        size = int(slots.max(initial=-1)) + 1
        self._watches, self._extremes = grown(self._watches, size), grown(self._extremes, size)
        self._patterns = grown(self._patterns, size)
        self._count(slots, -1)
        self._watches[slots], self._patterns[slots] = 0, patterns
        self._extremes[slots] = 0

    def observe(
        self, slots: np.ndarray, ts: np.ndarray, values: np.ndarray, is_label: np.ndarray, name_of: Callable[[int], str]
    ) -> tuple[list[Alert], np.ndarray]:
        """Also returns each row's standing, for the tests of its series."""
        alerts = self._incidents.retire(int(ts[0])) if len(ts) else []
        standings = np.zeros(len(slots), np.int8)
        # One layout and one set of types, so that the kernel is compiled once.
        rows = (*map(np.ascontiguousarray, (slots, ts, values, is_label), ("i4", "i8", "f8", "?")), standings)
        row = -1
        while (row := _watch(row + 1, rows, self._state, self._rules)) < len(slots):
            slot = int(slots[row])
            watch, name = self._watches[slot], (name_of(slot), None, None)
            find = partial(wording.anomaly, watch, self._extremes[slot])
            alarm, serial = int(watch["alarm"]), int(watch["readings"])
            alerts += self._incidents.update(slot, "anomaly", alarm, int(ts[row]), name, serial, find)
        return alerts, standings

    def acknowledge(self, slots: np.ndarray, ts: int) -> list[Alert]:
        for slot in slots[self._watches["alarm"][slots] != QUIET].tolist():
            _accept(slot, self._state, self._rules)
        return self._incidents.close(slots.tolist(), ts, ACKNOWLEDGED)

    def close(self, slots: np.ndarray, ts: int, why: str) -> list[Alert]:
        self.open(slots)
        return self._incidents.close(slots.tolist(), ts, why)

    def open_alerts(self) -> list[Alert]:
        return self._incidents.alerts()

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
