"""report.html: one offline file, whatever the size of the input."""

import gzip
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from driftband.observe import page
from driftband.observe.alert_log import AlertLog, Entry
from driftband.observe.detail import detail
from driftband.observe.history import History, Selection, of_streams
from driftband.observe.history.thinning import thinned
from driftband.observe.ranking import by_stream, ranked
from driftband.operators.processor.inspector import Inspector
from driftband.schemas.batches import Results, StreamStats

# Base64 adds a third, which leaves the file under 10 MB.
_MOST_PACKED_BYTES = 7_000_000
_ROWS_IN_MEMORY = 1_000_000
_ROWS_IN_PAGE = 180_000
_STREAMS_IN_PAGE = 10_000
_SERIES_IN_PAGE = 20_000
_ALERTS_IN_PAGE = 20_000
_STREAMS_IN_DETAIL = 100


class Report:
    def __init__(self, inputs: Sequence[str]) -> None:
        self._inputs = list(inputs)
        self._history = History(_ROWS_IN_MEMORY, recent_share=0)
        self._alerts = AlertLog()

    def observe(self, results: Results) -> None:
        self._history.observe(results)
        self._alerts.record(results.alerts)

    def write(self, path: Path, stats: StreamStats, inspector: Inspector, summary: dict[str, Any]) -> None:
        alerts = by_stream(self._alerts.entries())
        streams = ranked(stats, alerts, _STREAMS_IN_PAGE)
        series_so_far = inspector.series_counts([row["stream"] for row in streams]).cumsum()
        streams = streams[: max(int(series_so_far.searchsorted(_SERIES_IN_PAGE, "right")), 1)]
        overview = {name: summary[name] for name in ("books", "levels", "reject_causes")}
        overview |= {
            "inputs": self._inputs,
            "written": time.time_ns() // 1_000_000,
            "open_alerts": self._alerts.open_counts(),
            "stream_count": len(stats),
            "unmatched": inspector.unmatched(),
        }
        # Long names and noisy numbers pack badly, so the size is only known by trying.
        share = 1.0
        while True:
            listed = streams[: int(len(streams) * min(1, 2 * share) + 0.5)]
            details = self._details(listed, inspector, alerts, share)
            tables = {"streams": listed, "breakdown": summary["breakdown"][: int(_SERIES_IN_PAGE * share)]}
            packed = gzip.compress(page.to_json({"overview": overview | tables, "details": details}), 3, mtime=0)
            if len(packed) <= _MOST_PACKED_BYTES:
                break
            share *= 0.8 * _MOST_PACKED_BYTES / len(packed)
        path.write_bytes(page.render(packed))

    def _details(
        self, streams: list[dict[str, Any]], inspector: Inspector, alerts: dict[str, list[Entry]], share: float
    ) -> list[dict[str, Any]]:
        names = [row["stream"] for row in streams]
        rows, variants = self._history.select(names)
        histories = Selection(_fitted(rows, names, int(_ROWS_IN_PAGE * share)), variants).by_stream(names)
        scorecards, latest = inspector.scorecards(names), max(1, int(_ALERTS_IN_PAGE * share) // max(1, len(alerts)))
        return [
            detail(scorecards.get(name, []), history, alerts.get(name, [])[-latest:])
            | {"unmatched": inspector.unmatched(name) if row["open"] or not row["matched"] else None}
            for name, row, history in zip(names, streams, histories, strict=True)
        ]


def _fitted(rows: np.ndarray, names: list[str], room: int) -> np.ndarray:
    """The worst streams, which are the ones that people open, share at least half of the room."""
    worst, others = of_streams(rows, names[:_STREAMS_IN_DETAIL]), of_streams(rows, names[_STREAMS_IN_DETAIL:])
    worst = thinned(worst, max(room // 2, room - len(others)))
    return np.concatenate([worst, thinned(others, room - len(worst))])
