"""The `labels` alert of many streams."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from driftband.jit import kernel, long_kernel
from driftband.operators.arrays import grown
from driftband.operators.monitors import wording
from driftband.operators.monitors.budget import warning_evidence
from driftband.operators.monitors.incidents import Incidents
from driftband.operators.monitors.matching import MATCHING, judge_silence, note_record
from driftband.operators.monitors.quiet import ActiveTime
from driftband.operators.monitors.rhythm import RHYTHM
from driftband.schemas.batches import Clock
from driftband.schemas.notices import Alert
from driftband.schemas.settings.alerts import AlertSettings

_BACKLOG_NS = 30_000_000_000  # behind for this long, the pipeline is in a backlog and not just busy
_SWEEP = 0.5  # seconds between looks for silent streams
_NO_SLOTS = np.empty(0, np.int64)
_RULES = np.dtype(
    [
        ("warning", "f8"),
        ("false_pages", "f8"),
        ("min_silence", "f8"),
        ("max_silence", "f8"),
        ("page_silence", "f8"),
        ("unmatched_labels", "f8"),
        ("now", "f8"),  # watched time
        ("watched", "i8"),  # streams
        ("live", "?"),
    ]
)


@long_kernel
def _note(start: int, rows: tuple, state: tuple, all_rules: np.ndarray) -> int:
    """Stop at the first row that changes an alarm, so that the caller can describe it from the state."""
    slots, times, active_times, is_label, matched = rows
    streams, rhythms, due = state
    rules = all_rules[0]
    for row in range(start, len(slots)):
        slot = slots[row]
        stream, rhythm = streams[slot], rhythms[slot]
        alarm = stream.alarm
        note_record(stream, rhythm, times[row], active_times[row] / 1e9, is_label[row], matched[row], rules)
        due[slot] = judge_silence(stream, rhythm, rules)
        if stream.alarm != alarm:
            return row
    return len(slots)


@kernel
def _sweep(start: int, slots: np.ndarray, state: tuple, all_rules: np.ndarray) -> int:
    """Look again at these streams, and stop at the first whose alarm changes."""
    streams, rhythms, due = state
    rules = all_rules[0]
    for row in range(start, len(slots)):
        slot = slots[row]
        stream, rhythm = streams[slot], rhythms[slot]
        alarm = stream.alarm
        due[slot] = judge_silence(stream, rhythm, rules)
        if stream.alarm != alarm:
            return row
    return len(slots)


class LabelMonitor:
    def __init__(self, settings: AlertSettings, snapshot: dict | None = None) -> None:
        self._active = ActiveTime(settings.quiet)
        self._rules = np.zeros(1, _RULES)
        self._rules[0] = (
            warning_evidence(settings.false_alarms_per_million),
            settings.false_pages_per_month,
            settings.min_silence.total_seconds(),
            settings.max_silence.total_seconds() if settings.max_silence else math.inf,
            settings.page_silence.total_seconds(),
            settings.unmatched_labels,
            0.0,
            0,
            False,
        )
        self._settings = settings.model_dump_json()
        self._used = 0
        self._streams = np.zeros(0, MATCHING)
        self._rhythms = np.zeros(0, RHYTHM)
        # Apart from the rest, so that a sweep reads little. Zero makes the next sweep set it.
        self._due = np.zeros(0)
        self._now = self._swept = 0.0
        self._live_at, self._was_live = 0, False  # the last live reading, and whether none has followed
        self._incidents = Incidents(settings.kinds)
        self.swept_slots = _NO_SLOTS  # those that the last call changed, beside the ones it was given
        if snapshot:
            self.open(slots := np.arange(len(snapshot["streams"])))
            self.set_clock(snapshot["clock"])
            self.restore(slots, snapshot, snapshot["clock"])

    def open(self, slots: np.ndarray) -> None:
        """These slots start afresh."""
        self._used = max(self._used, int(slots.max(initial=-1)) + 1)
        self._streams = grown(self._streams, self._used)
        self._rhythms = grown(self._rhythms, self._used)
        self._due = grown(self._due, self._used)
        self._rules["watched"] -= np.count_nonzero(self._streams["records"][slots])
        self._streams[slots] = self._rhythms[slots] = 0
        self._due[slots] = math.inf

    def observe(
        self,
        slots: np.ndarray,
        ts: np.ndarray,
        is_label: np.ndarray,
        matched: np.ndarray,
        clock: Clock | None,
        name_of: Callable[[int], str],
    ) -> list[Alert]:
        """Take every record that is no duplicate; `matched` says that it completed a pair."""
        alerts, self.swept_slots = [], _NO_SLOTS
        if clock is not None:
            self._advance(clock)
        if len(slots) or clock is not None:
            alerts += self._incidents.retire(int(ts[0]) if clock is None else clock.wall)
        state = self._streams, self._rhythms, self._due
        columns = slots, ts, self._active(ts), is_label, matched
        # One layout and one set of types, so that the kernel is compiled once.
        rows = tuple(map(np.ascontiguousarray, columns, ("i4", "i8", "i8", "?", "?")))
        row = -1
        while (row := _note(row + 1, rows, state, self._rules)) < len(slots):
            alerts += self._announce(int(slots[row]), int(ts[row]), name_of)
        if clock is not None and self._now >= self._swept + _SWEEP:
            self._swept, row = self._now, -1
            due = self.swept_slots = np.flatnonzero(self._due[: self._used] <= self._now)
            while (row := _sweep(row + 1, due, state, self._rules)) < len(due):
                alerts += self._announce(int(due[row]), clock.wall, name_of)
        return alerts

    def _advance(self, clock: Clock) -> None:
        if clock.live and not clock.resumed and self._was_live:
            before, after = self._active(np.array([self._live_at, clock.wall])).tolist()
            self._now += max(after - before, 0) / 1e9
            self._rules["now"] = self._now
        self._live_at, self._was_live = clock.wall if clock.live else self._live_at, clock.live
        self._rules["live"] = clock.wall - self._live_at < _BACKLOG_NS

    def _announce(self, slot: int, ts: int, name_of: Callable[[int], str]) -> list[Alert]:
        stream = self._streams[slot]
        find = partial(wording.labels, stream, self._rhythms[slot])
        name = name_of(slot), None, None
        return self._incidents.update(slot, "labels", int(stream["alarm"]), ts, name, int(stream["records"]), find)

    def close(self, slots: np.ndarray, ts: int) -> list[Alert]:
        """These streams were evicted: resolve what is open."""
        self.open(slots)
        return self._incidents.close(slots.tolist(), ts)

    def open_alerts(self) -> list[Alert]:
        return self._incidents.alerts()

    def clock(self) -> list:
        """Watched time comes first."""
        return [self._now, self._swept, self._live_at, self._was_live]

    def set_clock(self, clock: list) -> None:
        self._now, self._swept, self._live_at, self._was_live = clock
        self._rules["now"] = self._now

    def snapshot(self, slots: np.ndarray | None = None) -> dict:
        slots = np.arange(self._used) if slots is None else slots
        return {
            "streams": self._streams.take(slots),
            "rhythms": self._rhythms.take(slots),
            "due": self._due[slots],
            "settings": self._settings,
            "clock": self.clock(),
            "incidents": self._incidents.snapshot(slots),
        }

    def restore(self, slots: np.ndarray, snapshot: dict, clock: list) -> None:
        """Fill these slots, just opened, with rows from a monitor whose clock now reads `clock`."""
        self._streams[slots], self._rhythms[slots] = snapshot["streams"], snapshot["rhythms"]
        ahead = self._now - clock[0]
        self._streams["since_watched"][slots] += ahead
        self._rhythms["last_watched"][slots] += ahead
        self._due[slots] = snapshot["due"] + ahead if snapshot["settings"] == self._settings else 0.0
        self._rules["watched"] += np.count_nonzero(snapshot["streams"]["records"])
        self._incidents.restore(slots, snapshot["incidents"])
