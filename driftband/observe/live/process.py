"""What one process knows. Every answer is ready for JSON, because a peer may be the one asking."""

import threading
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from driftband.formats.stored import SHARDS
from driftband.observe.alert_log import AlertLog
from driftband.observe.history import History, thinning
from driftband.observe.live.vitals import Vitals
from driftband.observe.ranking import by_stream, totals, worst_first, worst_streams
from driftband.operators.shard.view import ShardView
from driftband.schemas.batches import Results
from driftband.schemas.notices import Alert
from driftband.schemas.settings import Settings

_NEWS_AT_ONCE = 5_000
_ALERTS_A_STREAM = 200


class Process:
    QUESTIONS = ("vitals", "streams", "stream", "news")

    def __init__(self, settings: Settings, number: int, shards: Mapping[int, ShardView]) -> None:
        self.counters = Vitals(settings)
        self._settings, self._number, self._shards = settings, number, shards
        self._alerts = AlertLog()
        self._histories: dict[int, History] = {}
        self._adopted: WeakValueDictionary[int, ShardView] = WeakValueDictionary()
        self._open: dict[int, dict[str, Alert]] = {}  # by shard, then id
        # Ranking takes time from the dataflow, so a crowd of viewers has to take turns.
        self._ranking = threading.Lock()
        thinning.prepare()

    def observe(self, results: Results) -> None:
        if self._shards[results.shard] is not self._adopted.get(results.shard):
            self._adopt(results)
        self._histories[results.shard].observe(results)
        self.counters.observe(results)
        if results.alerts:
            self._record(results.shard, results.alerts)

    def vitals(self, with_streams: str = "") -> dict[str, Any]:
        chosen = set(self._settings.http.stream_metrics) if with_streams else set()
        return self.counters.read() | {
            "process": self._number,
            "open_alerts": self._alerts.open_counts(),
            "streams": self._ranked(len(chosen), lambda name: name in chosen)["streams"] if chosen else [],
        }

    def streams(self, limit: str, find: str) -> dict[str, Any]:
        wanted = find.lower()
        return self._ranked(int(limit), (lambda name: wanted in name.lower()) if find else None)

    def stream(self, name: str) -> dict[str, Any]:
        series = [s for history in list(self._histories.values()) for s in history.series(history.rows(name))]
        alerts = [entry for entry in self._alerts.entries() if entry.alert.stream == name]
        return {"series": series, "alerts": [entry.plain() for entry in alerts[-_ALERTS_A_STREAM:]]}

    def news(self, after: str) -> dict[str, Any]:
        entries = self._alerts.entries(int(after))
        batch = entries[:_NEWS_AT_ONCE]
        return {
            "alerts": [entry.plain() for entry in batch],
            "change": batch[-1].change if batch else int(after),
            "complete": len(batch) == len(entries) and self.counters.read()["turning"],
        }

    def _adopt(self, results: Results) -> None:
        """A shard was loaded, or rebuilt for new settings, which may have dropped some of its alerts."""
        self._adopted[results.shard] = shard = self._shards[results.shard]
        if results.shard not in self._open:
            self._open[results.shard] = {}
            self._histories[results.shard] = History(self._settings.http.history // SHARDS, recent_share=0.5)
            # The books outlive a restart, but a counter that did would look like a burst to Prometheus.
            self.counters.books_at_start += results.books
        ended = {
            key: alert.model_copy(update={"state": "resolved"}) for key, alert in self._open[results.shard].items()
        }
        self._record(results.shard, list((ended | {alert.alert_id: alert for alert in shard.open_alerts()}).values()))

    def _record(self, shard: int, alerts: list[Alert]) -> None:
        self._alerts.record(alerts)
        for alert in alerts:
            if alert.state == "firing":
                self._open[shard][alert.alert_id] = alert
            else:
                self._open[shard].pop(alert.alert_id, None)

    def _ranked(self, limit: int, wanted: Callable[[str], bool] | None) -> dict[str, Any]:
        rows, levels, count = [], [], 0
        with self._ranking:
            alerts = by_stream(self._alerts.entries())
            for shard in list(self._shards.values()):
                stats = shard.stream_stats()
                levels += totals(stats)
                if wanted:
                    stats = stats.take(np.fromiter(map(wanted, stats.stream), bool, len(stats)))
                count += len(stats)
                rows += worst_streams(stats, alerts, limit)
        return {"streams": worst_first(rows)[:limit], "levels": levels, "stream_count": count}
