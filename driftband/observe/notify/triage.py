"""Which alerts reach people, and when. Reads no clock.

A silenced alert waits for its silence to end. An old one waits until the pipeline has caught up, since the data still
to be read may end it. If it came from the backlog at a start, it also waits for a sign that its stream lives.
"""

from collections.abc import Callable
from fnmatch import fnmatchcase

from driftband.observe.notify.incidents import Incidents, Plain
from driftband.schemas.settings.serving import NotifySettings

_LOOK_SECONDS = 10  # between looks at the times of streams, which cost the workers time


class Triage:
    def __init__(self, settings: NotifySettings, incidents: Incidents) -> None:
        self._settings, self._incidents = settings, incidents
        self._open: dict[str, Plain] = {}  # that may be told
        self._old: dict[str, tuple[Plain, float, bool]] = {}  # when each came, and whether in the first backlog
        self._latest: dict[str, int] = {}  # each old alert's stream's time, when first seen after catching up
        self._silences: list[str] = []
        self._has_caught_up, self._looked = False, -float(_LOOK_SECONDS)

    def add(self, alert: Plain, now: float) -> None:
        if self._settings.severity == "page" and alert["severity"] != "page":
            return
        known = alert["alert_id"] in self._open or self._incidents.holds(alert)
        if known or self._is_recent(alert["ts"], now):
            self._admit(alert, now)
        elif alert["state"] == "resolved":
            self._old.pop(alert["alert_id"], None)
        else:
            self._old.setdefault(alert["alert_id"], (alert, now, not self._has_caught_up))

    def set_silences(self, patterns: list[str], now: float) -> None:
        if patterns != self._silences:
            self._silences = patterns
            for alert in list(self._open.values()):
                self._admit(alert, now)

    def on_caught_up(self, now: float, latest_times: Callable[[], dict[str, int]]) -> None:
        """`latest_times` gives the time, in epoch milliseconds, of each stream that has an open alert."""
        self._has_caught_up, times = True, {}
        if any(first for _, _, first in self._old.values()) and now - self._looked >= _LOOK_SECONDS:
            self._looked, times = now, latest_times()
        for key, (alert, came, first) in list(self._old.items()):
            if not first:
                due = now - came >= self._settings.group_wait.total_seconds()
            elif due := (ts := times.get(alert["stream"])) is not None:
                due = self._is_recent(ts, now) or ts != self._latest.setdefault(alert["stream"], ts)
            if due:
                del self._old[key]
                self._admit(alert, now)

    def _is_recent(self, ts: int, now: float) -> bool:
        return now - ts / 1_000 <= self._settings.max_age.total_seconds()

    def _admit(self, alert: Plain, now: float) -> None:
        self._open[alert["alert_id"]] = alert
        if any(fnmatchcase(alert["stream"], pattern) for pattern in self._silences):
            self._incidents.silence(alert, now)
        else:
            self._incidents.add(alert, now)
        if alert["state"] == "resolved":
            del self._open[alert["alert_id"]]
