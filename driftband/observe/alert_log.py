"""Every open alert, and the latest resolved ones."""

import itertools
import threading
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from driftband.observe.variants import Variant
from driftband.schemas.notices import Alert

_RESOLVED_KEPT = 50_000
_OF_A_SERIES = ("drift", "coverage")  # the other kinds are about a whole stream
_SETTLED = "not returned but settled"  # in the message of an alert that ends at a new normal
_ENDED_UNSEEN = "It ended around a restart; the alerts topic says when and why."


class Entry(NamedTuple):
    change: int  # 0 for one from before the start
    alert: Alert  # as it fired
    resolved_ts: int | None
    resolution: str | None = None  # the message with which it ended

    @property
    def settled(self) -> bool:
        return _SETTLED in (self.resolution or "")

    def concerns(self, variant: Variant) -> bool:
        alert = self.alert
        return alert.kind not in _OF_A_SERIES or (
            (alert.model, alert.horizon) == (variant.model, variant.horizon)
            and (alert.cause != "intervals" or alert.figures.get("level") == variant.level)
        )

    def plain(self) -> dict[str, Any]:
        state = "firing" if self.resolved_ts is None else "resolved"
        ending = {"resolved_ts": self.resolved_ts, "resolution": self.resolution, "settled": self.settled}
        return self.alert.model_dump(exclude_none=True) | {"state": state, **ending}


class AlertLog:
    """Entries are in order of their last change, and changes are numbered, so a reader can follow along."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._resolved: deque[str] = deque()
        self._open: Counter[tuple[str, str]] = Counter()  # a warning and its page count once, as a page
        self._changes = 0
        self._lock = threading.Lock()

    def record(self, alerts: Iterable[Alert]) -> None:
        with self._lock:
            for alert in alerts:
                self._changes += 1
                before = self._entries.pop(alert.alert_id, None)
                if before and before.resolved_ts is None:
                    self._count(before.alert, -1)
                if alert.state == "firing":
                    self._count(alert, 1)
                    self._entries[alert.alert_id] = Entry(self._changes, alert, None)
                else:
                    fired = before.alert if before else alert
                    self._entries[alert.alert_id] = Entry(self._changes, fired, alert.ts, alert.message)
                    self._resolved.append(alert.alert_id)
            while len(self._resolved) > _RESOLVED_KEPT:
                self._entries.pop(self._resolved.popleft(), None)

    def _count(self, alert: Alert, change: int) -> None:
        self._open[alert.kind, alert.severity] += change
        if alert.escalates:
            self._open[alert.kind, "warning"] -= change

    def restore(self, entries: Iterable[Entry]) -> None:
        """Add those of an earlier run, once the alerts that are still open have been recorded. They are no news."""
        with self._lock:
            earlier = {
                e.alert.alert_id: e if e.resolved_ts is not None else Entry(0, e.alert, e.alert.ts, _ENDED_UNSEEN)
                for e in sorted(entries, key=lambda entry: entry.alert.ts)
                if e.alert.alert_id not in self._entries
            }
            self._entries = earlier | self._entries
            self._resolved.extendleft(reversed(earlier))

    @property
    def changes(self) -> int:
        return self._changes

    def entries(self, after: int = -1) -> list[Entry]:
        """Those that changed since change number `after`, oldest first."""
        with self._lock:
            return list(itertools.takewhile(lambda e: e.change > after, reversed(self._entries.values())))[::-1]

    def open_counts(self) -> list[tuple[str, str, int]]:
        """Kind, severity and count."""
        with self._lock:
            return [(*key, count) for key, count in self._open.items()]
