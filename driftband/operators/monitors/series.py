"""The `drift` and `coverage` alerts of the series in one bank."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from driftband.jit import long_kernel
from driftband.operators.arrays import grown, with_fields
from driftband.operators.monitors import wording
from driftband.operators.monitors.anomaly import DEAD, DISORDERED, RESTING, RESTLESS
from driftband.operators.monitors.budget import EXCUSED, QUIET
from driftband.operators.monitors.coverage import COVERAGE, targets, watch_coverage
from driftband.operators.monitors.drift import DAYS_NEEDED, DRIFT, label_gap, watch_drift
from driftband.operators.monitors.incidents import ACKNOWLEDGED, Name
from driftband.operators.monitors.monitor import Monitor, kernel_rules
from driftband.operators.monitors.reference import REFERENCE, is_ready
from driftband.operators.steps import NOT_PUBLISHED, Judged
from driftband.schemas.batches import Status
from driftband.schemas.notices import Alert
from driftband.schemas.settings.alerts import AlertSettings

_WARMUP = int(Status.WARMUP)
_UNMEASURED_DEPENDENCE = 8.0  # cautious, for a series too young to have shown its own
_LONGEST_RECOVERY = 256  # labels, by which the default method has unlearnt a dead sensor


@long_kernel
def _watch(start: int, rows: tuple, state: tuple, levels: np.ndarray, all_rules: np.ndarray) -> int:
    """Returns the first row that changes an alarm."""
    slots, times, errors, losses, statuses, band_covered, delays, labels, flags, p_values = rows
    references, drifts, coverages, last_labels = state
    rules, band = all_rules[0], len(levels) - 1
    for row in range(start, len(slots)):
        slot, ts = slots[row], times[row]
        usual, drift = references[slot], drifts[slot]
        if drift.labels == 0:
            rules.watched += 1
            drift.first_ts = drift.last_ts = ts
        drift.labels += 1
        alarm, flag, drift.restless = drift.alarm, flags[row] % RESTLESS, flags[row] >= RESTLESS
        # One label that judges several predictions, as in a join by time, is one piece of evidence.
        repeated, last_labels[slot] = labels[row] == last_labels[slot], labels[row]
        if not math.isnan(errors[row]):
            p_values[row] = watch_drift(drift, usual, errors[row], max(flag, DISORDERED * repeated), ts, rules)
        changed = drift.alarm != alarm
        # Intervals fitted to a dead sensor miss for a while once it is mended, which is no new fault.
        telling = flag <= RESTING and drift.recovery == 0
        drift.recovery = min(drift.recovery + 1, _LONGEST_RECOVERY) if flag == DEAD else max(drift.recovery - 1, 0)
        measured = usual.dependence if is_ready(usual) else _UNMEASURED_DEPENDENCE
        for level in range(band + 1):
            if level == band:
                counts, loss, dependence = band_covered[row] >= 0, 1.0 - band_covered[row], measured
            else:
                counts = statuses[row, level] != _WARMUP and statuses[row, level] != NOT_PUBLISHED
                # Intervals issued before any of their labels came back tend to miss together.
                loss, dependence = losses[row, level], max(measured, delays[row])
            if counts and telling:
                watch = coverages[slot, level]
                alarm = watch.alarm
                watch_coverage(watch, levels[level], loss, dependence, ts, label_gap(drift), rules)
                changed |= watch.alarm != alarm
        drift.last_ts = ts
        if changed:
            return row
    return len(slots)


class SeriesMonitors(Monitor):
    def __init__(self, settings: AlertSettings, levels: tuple[float, ...], of_classes: bool = False) -> None:
        """A class's error, unlike a number's, is odd only when it is high."""
        band_level = settings.band_level or min(levels, key=lambda level: abs(level - 0.9))
        self._levels = [*levels, band_level]
        self._topics = [*(f"coverage {level}" for level in levels), f"coverage band {band_level}"]
        self._targets = targets(self._levels, settings.tolerance)
        self._rules = kernel_rules([settings], one_sided=bool)
        self._rules["one_sided"] = of_classes
        self._references = np.zeros(0, REFERENCE)
        self._drifts = np.zeros(0, DRIFT)
        self._coverages = np.zeros((0, len(self._topics)), COVERAGE)
        self._last_labels = np.zeros(0, np.int32)  # within one call
        watched = {topic for topic in ["drift", *self._topics] if topic.split()[0] in settings.kinds}
        super().__init__(lambda _, topic: topic in watched)

    def open(self, slots: np.ndarray) -> None:
        size = int(slots.max(initial=-1)) + 1
        self._references, self._drifts = grown(self._references, size), grown(self._drifts, size)
        self._coverages, self._last_labels = grown(self._coverages, size), grown(self._last_labels, size)
        self._rules["watched"] -= np.count_nonzero(self._drifts["labels"][slots])
        self._references[slots] = self._drifts[slots] = self._coverages[slots] = 0

    def observe(
        self,
        slots: np.ndarray,
        ts: np.ndarray,
        labels: np.ndarray,
        flags: np.ndarray,
        judged: Judged,
        name_of: Callable[[int], Name],
    ) -> tuple[list[Alert], np.ndarray]:
        """Take one row for each prediction judged, with its label's time, row in the batch and flag.

        Also returns the p-values.
        """
        p_values, self._last_labels[slots] = np.full(len(slots), math.nan), -1
        alerts = self._incidents.retire(int(ts[0])) if len(ts) else []
        columns = slots, ts, judged.error, judged.loss, judged.status, judged.band_covered, judged.delay
        kinds = "i4", "i8", "f8", "f8", "i1", "i1", "i4", "i4", "i1", "f8"
        rows = tuple(map(np.ascontiguousarray, (*columns, labels, flags, p_values), kinds))
        state = self._references, self._drifts, self._coverages, self._last_labels
        row = -1
        while (row := _watch(row + 1, rows, state, self._targets, self._rules)) < len(slots):
            slot = int(slots[row])
            alerts += self._announce(slot, int(ts[row]), name_of(slot))
        return alerts, p_values

    def _announce(self, slot: int, ts: int, name: Name) -> list[Alert]:
        drift = self._drifts[slot]
        tests = [("drift", drift, partial(wording.drift, drift, self._references[slot]))]
        for topic, level, watch in zip(self._topics, self._levels, self._coverages[slot], strict=True):
            tests.append((topic, watch, partial(wording.coverage, watch, level, topic == self._topics[-1])))
        return [
            alert
            for topic, test, find in tests
            for alert in self._incidents.update(slot, topic, int(test["alarm"]), ts, name, int(drift["labels"]), find)
        ]

    def acknowledge(self, slots: np.ndarray, ts: int) -> list[Alert]:
        """Drifted errors become the reference. Low coverage raises nothing more until it has recovered."""
        drifted = slots[self._drifts["alarm"][slots] != QUIET]
        self._drifts["alarm"][drifted] = self._drifts["evidence"][drifted] = self._references["seen"][drifted] = 0
        alarms = self._coverages["alarm"]
        alarms[slots] = np.where(alarms[slots] == QUIET, QUIET, EXCUSED)
        return self._incidents.close(slots.tolist(), ts, ACKNOWLEDGED)

    def snapshot(self, slots: np.ndarray) -> dict:
        return {
            "references": self._references.take(slots),
            "drifts": self._drifts.take(slots),
            "coverages": self._coverages.take(slots, axis=0),
            "topics": list(self._topics),
            "incidents": self._incidents.snapshot(slots),
        }

    def restore(self, slots: np.ndarray, snapshot: dict) -> None:
        """Fill these slots, just opened, with a snapshot's rows."""
        self._references[slots] = with_fields(snapshot["references"], REFERENCE)
        self._drifts[slots] = with_fields(snapshot["drifts"], DRIFT)
        if "moving" not in snapshot["drifts"].dtype.names:  # state format 2
            self._references["total"][slots] = self._references["counts"][slots].sum(axis=1)
            self._drifts["days"][slots] = DAYS_NEEDED
            for field in ("moving", "began_at", "loud_at"):
                self._drifts[field][slots] = self._drifts["labels"][slots]
        for stored, topic in enumerate(snapshot["topics"]):
            if topic in self._topics:
                self._coverages[slots, self._topics.index(topic)] = snapshot["coverages"][:, stored]
        self._rules["watched"] += np.count_nonzero(snapshot["drifts"]["labels"])
        self._incidents.restore(slots, snapshot["incidents"])
