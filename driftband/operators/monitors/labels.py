"""The `labels` alert of many streams.

Watched time is kept on one clock for each set of quiet hours. A replay has no wall clock, so there it moves with the
streams that go on matching.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from driftband.jit import kernel, long_kernel, part
from driftband.operators.arrays import grown, with_fields
from driftband.operators.monitors import wording
from driftband.operators.monitors.budget import QUIET
from driftband.operators.monitors.incidents import ACKNOWLEDGED
from driftband.operators.monitors.matching import FEW_MATCH, MATCHING, judge_silence, note_record
from driftband.operators.monitors.monitor import Monitor, kernel_rules
from driftband.operators.monitors.quiet import ActiveTime
from driftband.operators.monitors.rhythm import RHYTHM
from driftband.schemas.batches import Clock
from driftband.schemas.notices import Alert
from driftband.schemas.settings.alerts import AlertSettings

_BACKLOG_NS = 30_000_000_000  # behind for this long, the pipeline is in a backlog and not just busy
_SWEEP = 0.5  # seconds between looks for silent streams
_STREAMS_A_ROW = 16  # in a replay, so that looks cost little however many streams there are
_NO_SLOTS = np.empty(0, np.int64)
_CLOCK = np.dtype([("now", "f8"), ("front", "f8")])  # `front`: in a replay, the latest event time believed
_REPLAY = np.dtype([("on", "?"), ("slack", "f8"), ("rows", "i8"), ("streams", "i8"), ("due", "?")], align=True)


@long_kernel
def _note(start: int, rows: tuple, state: tuple, all_rules: np.ndarray, replays: np.ndarray) -> int:
    """Returns the first row that changes an alarm or makes a silence due."""
    slots, times, active_times, is_label, matched = rows
    streams, rhythms, due, patterns, clocks = state
    replay = replays[0]
    for row in range(start, len(slots)):
        slot = slots[row]
        stream, rhythm, rules = streams[slot], rhythms[slot], all_rules[patterns[slot]]
        time = active_times[rules.clock, row] / 1e9
        # A stream vouches for no more time than its own usual gap, so a wild time or a general pause moves nothing.
        if replay.on and matched[row] and 0 <= time - rhythm.last_time <= rhythm.longest:
            replay.slack -= _advance(clocks, active_times, row, rhythm.longest)
        alarm, rules.now = stream.alarm, clocks[rules.clock].now
        note_record(stream, rhythm, times[row], time, is_label[row], matched[row], rules)
        due[slot] = judge_silence(stream, rhythm, rules)
        if replay.on:
            replay.slack, replay.rows = min(replay.slack, due[slot] - rules.now), replay.rows + 1
            if replay.slack <= 0 and replay.rows * _STREAMS_A_ROW >= replay.streams:
                replay.slack, replay.rows = math.inf, 0
                for other in range(replay.streams):
                    replay.slack = min(replay.slack, due[other] - clocks[all_rules[patterns[other]].clock].now)
                replay.due = replay.slack <= 0
        if stream.alarm != alarm or replay.due:
            return row
    return len(slots)


@part
def _advance(clocks: np.ndarray, active_times: np.ndarray, row: int, most: float) -> float:
    """Returns the furthest that any clock moved."""
    furthest = 0.0
    for number in range(len(clocks)):
        clock, time = clocks[number], active_times[number, row] / 1e9
        step = min(max(time - clock.front, 0.0), most)
        clock.now, clock.front, furthest = clock.now + step, max(clock.front, time), max(furthest, step)
    return furthest


@kernel
def _sweep(start: int, slots: np.ndarray, state: tuple, all_rules: np.ndarray) -> int:
    """Look again at these streams, and stop at the first whose alarm changes."""
    streams, rhythms, due, patterns, clocks = state
    for row in range(start, len(slots)):
        slot = slots[row]
        stream, rhythm, rules = streams[slot], rhythms[slot], all_rules[patterns[slot]]
        alarm, rules.now = stream.alarm, clocks[rules.clock].now
        due[slot] = judge_silence(stream, rhythm, rules)
        if stream.alarm != alarm:
            return row
    return len(slots)


class LabelMonitor(Monitor):
    def __init__(self, settings: Sequence[AlertSettings], forecast: Sequence[bool], replaying: bool = False) -> None:
        """Both are by pattern. Our own forecasts cannot have the wrong ids, however few labels they match."""
        super().__init__(lambda slot, kind: kind in settings[self._patterns[slot]].kinds)
        calendars = list(dict.fromkeys([(), *(own.quiet for own in settings)]))
        self._active = [ActiveTime(quiet) for quiet in calendars]
        self._clock_names = ["".join(hours.model_dump_json() for hours in quiet) for quiet in calendars]
        self._clocks, self._replay = np.zeros(len(calendars), _CLOCK), np.zeros(1, _REPLAY)
        self._clocks["front"], self._replay["on"] = -math.inf, replaying
        self._other_clocks: dict[str, float] = {}  # of earlier settings, which stored streams may go by
        # `now` is copied from the pattern's `clock` before each use. `wall` is 0 in a replay.
        self._rules = kernel_rules(settings, forecast=bool, clock=int, now=float, wall=int, live=bool)
        self._rules["forecast"], self._rules["clock"] = forecast, [calendars.index(own.quiet) for own in settings]
        self._settings = [own.model_dump_json() for own in settings]
        self._used = 0
        self._streams, self._rhythms = np.zeros(0, MATCHING), np.zeros(0, RHYTHM)
        # Apart from the rest, so that a sweep reads little. Zero makes the next sweep set it.
        self._due, self._patterns = np.zeros(0), np.zeros(0, np.int32)
        self._swept = 0.0
        self._live_at, self._was_live = 0, False  # the last live reading, and whether none has followed
        self.swept_slots = _NO_SLOTS  # those that the last call changed, beside the ones it was given

    def open(self, slots: np.ndarray, patterns: np.ndarray | int = 0) -> None:
        self._replay["streams"] = self._used = max(self._used, int(slots.max(initial=-1)) + 1)
        self._streams, self._rhythms = grown(self._streams, self._used), grown(self._rhythms, self._used)
        self._due, self._patterns = grown(self._due, self._used, math.inf), grown(self._patterns, self._used)
        self._count(slots, -1)
        self._streams[slots] = self._rhythms[slots] = 0
        self._due[slots], self._patterns[slots] = math.inf, patterns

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
            self._follow(clock)
        if len(slots) or clock is not None:
            alerts += self._incidents.retire(int(ts[0]) if clock is None else clock.wall)
        columns = slots, ts, [active(ts) for active in self._active], is_label, matched
        rows = tuple(map(np.ascontiguousarray, columns, ("i4", "i8", "i8", "?", "?")))
        row = -1
        while (row := _note(row + 1, rows, self._state, self._rules, self._replay)) < len(slots):
            alerts += self._announce(int(slots[row]), int(ts[row]), name_of)
            if self._replay["due"][0]:
                self._replay["due"] = False
                alerts += self._look_for_silence(int(ts[row]), name_of)
        if clock is not None and self._clocks["now"][0] >= self._swept + _SWEEP:
            self._swept = float(self._clocks["now"][0])
            alerts += self._look_for_silence(clock.wall, name_of)
        return alerts

    def acknowledge(self, slots: np.ndarray, ts: int) -> list[Alert]:
        """A silence raises nothing more until the stream has matched again, and a low share becomes the usual one."""
        firing = slots[self._streams["alarm"][slots] != QUIET]
        poor = self._streams["cause"][firing] == FEW_MATCH
        self._streams["usual_share"][firing[poor]] = self._streams["poor_time"][firing[poor]] = 0.0
        self._streams["acknowledged"][firing[~poor]], self._streams["alarm"][firing] = True, QUIET
        return self._incidents.close(slots.tolist(), ts, ACKNOWLEDGED)

    def clock(self) -> list:
        """Watched time without quiet hours comes first, and that of each clock last."""
        named = self._other_clocks | dict(zip(self._clock_names, self._clocks["now"].tolist(), strict=True))
        return [named[""], self._swept, self._live_at, self._was_live, named]

    def set_clock(self, clock: list) -> None:
        _, self._swept, self._live_at, self._was_live, self._other_clocks = _with_names(clock)
        self._clocks["now"] = [self._other_clocks.get(name, clock[0]) for name in self._clock_names]

    def snapshot(self, slots: np.ndarray) -> dict:
        return {
            "streams": self._streams.take(slots),
            "rhythms": self._rhythms.take(slots),
            "due": self._due[slots],
            "patterns": self._patterns[slots],
            "settings": self._settings,
            "clocks": [self._clock_names[number] for number in self._rules["clock"].tolist()],
            "incidents": self._incidents.snapshot(slots),
        }

    def restore(self, slots: np.ndarray, snapshot: dict, clock: list) -> None:
        """Fill these slots, just opened, with rows from a monitor whose clock now reads `clock`."""
        self._streams[slots], self._rhythms[slots] = with_fields(snapshot["streams"], MATCHING), snapshot["rhythms"]
        patterns = snapshot.get("patterns", np.zeros(len(slots), int))
        theirs = np.array([_with_names(clock)[-1].get(name, clock[0]) for name in snapshot.get("clocks", [""])])
        ahead = self._now(slots) - theirs[patterns]
        self._streams["since_watched"][slots] += ahead
        self._rhythms["last_watched"][slots] += ahead
        same = snapshot["settings"] == self._settings and np.array_equal(patterns, self._patterns[slots])
        self._due[slots] = snapshot["due"] + ahead if same else 0.0
        self._count(slots, 1)
        self._incidents.restore(slots, snapshot["incidents"])

    @property
    def _state(self) -> tuple[np.ndarray, ...]:
        return self._streams, self._rhythms, self._due, self._patterns, self._clocks

    def _now(self, slots: np.ndarray | slice) -> np.ndarray:
        return self._clocks["now"][self._rules["clock"]][self._patterns[slots]]

    def _count(self, slots: np.ndarray, sign: int) -> None:
        np.add.at(self._rules["watched"], self._patterns[slots[self._streams["records"][slots] > 0]], sign)

    def _follow(self, clock: Clock) -> None:
        if clock.live and not clock.resumed and self._was_live:
            now = self._clocks["now"]
            for number, active in enumerate(self._active):
                now[number] += max(active(clock.wall) - active(self._live_at), 0) / 1e9
        self._live_at, self._was_live = clock.wall if clock.live else self._live_at, clock.live
        self._rules["live"], self._rules["wall"] = clock.wall - self._live_at < _BACKLOG_NS, clock.wall

    def _look_for_silence(self, ts: int, name_of: Callable[[int], str]) -> list[Alert]:
        alerts, row, used = [], -1, slice(self._used)
        due = self.swept_slots = np.flatnonzero(self._due[used] <= self._now(used))
        while (row := _sweep(row + 1, due, self._state, self._rules)) < len(due):
            alerts += self._announce(int(due[row]), ts, name_of)
        return alerts

    def _announce(self, slot: int, ts: int, name_of: Callable[[int], str]) -> list[Alert]:
        stream = self._streams[slot]
        find = partial(wording.labels, stream, self._rhythms[slot])
        name = name_of(slot), None, None
        return self._incidents.update(slot, "labels", int(stream["alarm"]), ts, name, int(stream["records"]), find)


def _with_names(clock: list) -> list:
    """State format 2 had one clock."""
    return clock if isinstance(clock[-1], dict) else [*clock, {}]
