"""One process's counters, and whether it is making progress."""

import math
import resource
import time
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from driftband.schemas.batches import Results, Status, Totals
from driftband.schemas.settings import Settings

_READY_WITHIN_SECONDS = 30
_WAITING_WITHIN_SECONDS = 20
_CAUGHT_UP_WITHIN_SECONDS = 2


class Vitals:
    """Written by the dataflow and the notifier; other threads read copies."""

    def __init__(self, settings: Settings) -> None:
        self._totals = Totals()
        self._totals_at_start: Totals | None = None
        self._lag: int | None = None
        self.deliveries: Counter[str] = Counter()
        self.snapshots, self.snapshot_seconds, self.snapshot_bytes = 0, 0.0, 0
        self._levels = sorted({level for rule in settings.rules().values() for level in rule.levels})
        self._outcomes, self._covered = dict.fromkeys(self._levels, 0), dict.fromkeys(self._levels, 0)
        self._fired: Counter[tuple[str, str]] = Counter()
        self._stalled_after = settings.http.stalled_after.total_seconds()
        self._began = time.monotonic()
        self._live_at = -math.inf
        self._turned: float | None = None
        self._waiting: tuple[str, float] | None = None

    def begin(self, totals: Totals) -> None:
        """The totals outlive a restart, but a counter that did would look like a burst to Prometheus."""
        self._totals, self._totals_at_start = totals, self._totals_at_start or totals

    def observe(self, results: Results) -> None:
        self._turned = time.monotonic()
        self._totals = results.totals
        for batch in results.outcomes:
            past_warmup = batch.status != Status.WARMUP.value
            for level in self._levels:
                judged = past_warmup if len(self._levels) == 1 else past_warmup & (batch.level == level)
                self._outcomes[level] += int(np.count_nonzero(judged))
                self._covered[level] += int(np.count_nonzero(judged & batch.covered))
        for alert in results.alerts:
            self._fired[alert.kind, alert.severity] += alert.state == "firing"

    def on_input(self, lag: int) -> None:
        self._lag, self._waiting = lag, None

    @property
    def caught_up(self) -> bool:
        """Lately, since a busy pipeline is at the end of its input only now and then."""
        return self._lag is None or time.monotonic() - self._live_at < _CAUGHT_UP_WITHIN_SECONDS

    def on_live(self) -> None:
        self._live_at = time.monotonic()

    def on_wait(self, what: str) -> None:
        """Time spent waiting does not count towards a stall."""
        self._began = time.monotonic()
        self._waiting = what, self._began

    def read(self) -> dict[str, Any]:
        now, waiting, usage = time.monotonic(), self._waiting, resource.getrusage(resource.RUSAGE_SELF)
        return {
            "totals": asdict(self._totals),
            "totals_at_start": asdict(self._totals_at_start or Totals()),
            "lag": self._lag,
            "outcomes": [(level, self._outcomes[level], self._covered[level]) for level in self._levels],
            "fired": [(*key, count) for key, count in list(self._fired.items())],
            "deliveries": dict(self.deliveries),
            "snapshots": self.snapshots,
            "snapshot_seconds": self.snapshot_seconds,
            "snapshot_bytes": self.snapshot_bytes,
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "turning": self._turned is not None and now - self._turned < _READY_WITHIN_SECONDS,
            "still_seconds": None if self._turned is None else round(now - self._turned, 1),
            "stalled": now - max(self._turned or 0, self._began) > self._stalled_after,
            # A process that no longer says that it waits has moved on, or is itself stuck.
            "waiting_for": waiting[0] if waiting and now - waiting[1] < _WAITING_WITHIN_SECONDS else None,
        }


def condition(vitals: list[dict[str, Any]]) -> str:
    for process in vitals:
        if process["waiting_for"]:
            return f"waiting for {process['waiting_for']}"
    if any(process["stalled"] for process in vitals):
        return "stalled"
    return "running" if all(process["turning"] for process in vitals) else "starting or busy"
