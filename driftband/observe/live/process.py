"""What one process knows. Every answer is ready for JSON, because a peer may be the one asking."""

import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from driftband.observe.detail import detail
from driftband.observe.history import thinning
from driftband.observe.live.archive import Archive, HistoryStore
from driftband.observe.live.vitals import Vitals
from driftband.observe.ranking import WORST_FIRST, by_stream, ranked
from driftband.operators.processor.inspector import Inspector
from driftband.schemas.batches import NS_PER_MS, Results, StreamStats, Totals
from driftband.schemas.notices import Alert
from driftband.schemas.settings import Settings

_NEWS_AT_ONCE = 5_000
_ALERTS_A_STREAM = 200
_OUT_OF_RANGE_SHARE = 0.1  # of the points asked for, on each side of the range


class Streams(Protocol):
    """What those who watch a worker's streams may ask of them."""

    silences: dict[str, int]
    inspector: Inspector

    def totals(self) -> Totals: ...
    def stream_stats(self) -> StreamStats: ...
    def open_alerts(self) -> list[Alert]: ...


class Process:
    QUESTIONS = ("vitals", "streams", "stream", "news", "latest")

    def __init__(self, settings: Settings, number: int, processes: int, store: HistoryStore) -> None:
        self.counters = Vitals(settings)
        self._settings, self._number = settings, number
        self.archive = Archive(store, number, processes, settings)
        self._alerts, self._history, self._causes = self.archive.alerts, self.archive.history, self.archive.causes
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
            self.archive.wake()

    def observe(self, results: Results) -> None:
        self._history.observe(results)
        self.counters.observe(results)
        self._causes.add(results.rejects)
        if results.alerts:
            self._alerts.record(results.alerts)
            self.archive.wake()

    def vitals(self, with_streams: str = "") -> dict[str, Any]:
        chosen = set(self._settings.http.stream_metrics) if with_streams else set()
        return self.counters.read() | {
            "process": self._number,
            "open_alerts": self._alerts.open_counts(),
            "silences": self.silences(),
            "streams": self._ranked(len(chosen), chosen.__contains__)["streams"] if chosen else [],
        }

    def streams(self, limit: str, find: str, sort: str) -> dict[str, Any]:
        wanted, inspector = find.strip().lower(), self._streams and self._streams.inspector
        return self._ranked(int(limit), (lambda name: wanted in name.lower()) if wanted else None, sort) | {
            "tallies": inspector.tallies() if inspector else [],
            "unmatched": inspector.unmatched() if inspector else {},
            "reject_causes": self._causes.plain(),
        }

    def stream(self, name: str, points: str = "", start: str = "-inf", end: str = "inf") -> dict[str, Any] | None:
        """About `points` outcomes, if given, and most of them from `start` to `end`."""
        selection, inspector = self._history.select([name]), self._streams and self._streams.inspector
        alerts = [entry for entry in self._alerts.entries() if entry.alert.stream == name]
        scorecards = inspector.scorecards([name]) if inspector else {}
        if not (scorecards or alerts or len(selection.rows)):
            return None
        if points:
            selection = selection._replace(rows=_focused(selection.rows, int(points), float(start), float(end)))
        found = detail(scorecards.get(name, []), selection.by_stream([name])[0], alerts[-_ALERTS_A_STREAM:])
        return found | {"unmatched": inspector.unmatched(name) if inspector else None}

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

    def _ranked(self, limit: int, wanted: Callable[[str], bool] | None, sort: str = WORST_FIRST) -> dict[str, Any]:
        if (streams := self._streams) is None:
            return {"streams": [], "stream_count": 0}
        with self._ranking:
            stats = streams.stream_stats()
            if wanted:
                stats = stats.take(np.fromiter(map(wanted, stats.stream), bool, len(stats)))
            rows = ranked(stats, by_stream(self._alerts.entries()), limit, sort)
        return {"streams": rows, "stream_count": len(stats)}


def _focused(rows: np.ndarray, points: int, start: float, end: float) -> np.ndarray:
    ts, aside = rows["ts"] / NS_PER_MS, int(points * _OUT_OF_RANGE_SHARE)
    parts = (ts < start, aside), ((start <= ts) & (ts <= end), points), (ts > end, aside)
    return np.concatenate([thinning.thinned(rows[chosen], room) for chosen, room in parts])
