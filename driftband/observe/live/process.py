"""What one process knows. Every answer is ready for JSON, because a peer may be the one asking."""

import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from driftband.observe.alert_log import AlertLog
from driftband.observe.history import History, thinning
from driftband.observe.live.vitals import Vitals
from driftband.observe.ranking import by_stream, totals, worst_first, worst_streams
from driftband.schemas.batches import Results, StreamStats, Totals
from driftband.schemas.notices import Alert
from driftband.schemas.settings import Settings

_NEWS_AT_ONCE = 5_000
_ALERTS_A_STREAM = 200


class Streams(Protocol):
    """What those who watch a worker's streams may ask of them."""

    silences: dict[str, int]

    def totals(self) -> Totals: ...
    def stream_stats(self) -> StreamStats: ...
    def open_alerts(self) -> list[Alert]: ...


class Process:
    QUESTIONS = ("vitals", "streams", "stream", "news", "latest")

    def __init__(self, settings: Settings, number: int, processes: int) -> None:
        self.counters = Vitals(settings)
        self._settings, self._number = settings, number
        self._alerts = AlertLog()
        self._history = History(settings.http.history // processes, recent_share=0.5)
        self._streams: Streams | None = None
        # Ranking takes time from the dataflow, so a crowd of viewers has to take turns.
        self._ranking = threading.Lock()
        thinning.prepare()

    def adopt(self, streams: Streams | None) -> None:
        """The streams were loaded, or are about to be loaded again."""
        self._streams = streams
        if streams:
            self.counters.begin(streams.totals())
            self._alerts.record(streams.open_alerts())

    def observe(self, results: Results) -> None:
        self._history.observe(results)
        self.counters.observe(results)
        self._alerts.record(results.alerts)

    def vitals(self, with_streams: str = "") -> dict[str, Any]:
        chosen = set(self._settings.http.stream_metrics) if with_streams else set()
        return self.counters.read() | {
            "process": self._number,
            "open_alerts": self._alerts.open_counts(),
            "silences": self.silences(),
            "streams": self._ranked(len(chosen), lambda name: name in chosen)["streams"] if chosen else [],
        }

    def streams(self, limit: str, find: str) -> dict[str, Any]:
        wanted = find.lower()
        return self._ranked(int(limit), (lambda name: wanted in name.lower()) if find else None)

    def stream(self, name: str) -> dict[str, Any]:
        series = self._history.series(self._history.rows(name))
        alerts = [entry for entry in self._alerts.entries() if entry.alert.stream == name]
        return {"series": series, "alerts": [entry.plain() for entry in alerts[-_ALERTS_A_STREAM:]]}

    def news(self, after: str) -> dict[str, Any]:
        # Read first, so that it vouches for no more than these alerts.
        caught_up = self.counters.caught_up
        entries = self._alerts.entries(int(after))
        batch = entries[:_NEWS_AT_ONCE]
        return {
            "alerts": [entry.plain() for entry in batch],
            "change": batch[-1].change if batch else int(after),
            "complete": len(batch) == len(entries) and self.counters.read()["turning"],
            "caught_up": caught_up,
        }

    def latest(self) -> dict[str, int]:
        """The time, in epoch milliseconds, of each stream that has an open alert."""
        firing = {entry.alert.stream for entry in self._alerts.entries() if entry.resolved_ts is None}
        rows = self._ranked(len(firing), firing.__contains__)["streams"]
        return {row["stream"]: row["last_ts"] or 0 for row in rows}

    def silences(self) -> dict[str, int]:
        """Each pattern's end, in epoch milliseconds. Every worker has them all."""
        silences = self._streams.silences if self._streams else {}
        return {pattern: until for pattern, until in silences.items() if until > 1_000 * time.time()}

    def _ranked(self, limit: int, wanted: Callable[[str], bool] | None) -> dict[str, Any]:
        if (streams := self._streams) is None:
            return {"streams": [], "levels": [], "stream_count": 0}
        with self._ranking:
            stats = streams.stream_stats()
            levels = totals(stats)
            if wanted:
                stats = stats.take(np.fromiter(map(wanted, stats.stream), bool, len(stats)))
            rows = worst_streams(stats, by_stream(self._alerts.entries()), limit)
        return {"streams": worst_first(rows)[:limit], "levels": levels, "stream_count": len(stats)}
