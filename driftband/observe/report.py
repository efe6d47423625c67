"""report.html: one offline file, whatever the size of the input."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from driftband.observe import page
from driftband.observe.alert_log import AlertLog, Entry
from driftband.observe.history import History, hashes
from driftband.observe.history.thinning import thin
from driftband.observe.ranking import by_stream, totals, worst_streams
from driftband.schemas.batches import Results, StreamStats

# Base64 adds a third, which leaves the file under 10 MB.
_MOST_PACKED_BYTES = 7_000_000
_ROWS_IN_MEMORY = 1_000_000
_ROWS_IN_PAGE = 240_000
_STREAMS_IN_PAGE = 10_000
_ALERTS_IN_PAGE = 20_000
_STREAMS_IN_DETAIL = 100


class Report:
    def __init__(self) -> None:
        self._history = History(_ROWS_IN_MEMORY, recent_share=0)
        self._alerts = AlertLog()

    def observe(self, results: Results) -> None:
        self._history.observe(results)
        self._alerts.record(results.alerts)

    def write(self, path: Path, stats: StreamStats, summary: dict[str, Any]) -> None:
        alerts = by_stream(self._alerts.entries())
        streams = worst_streams(stats, alerts, _STREAMS_IN_PAGE)
        overview = {
            "books": summary["books"],
            "levels": totals(stats),
            "open_alerts": self._alerts.open_counts(),
            "stream_count": len(stats),
        }
        # Long names and noisy numbers pack badly, so the size is only known by trying.
        share = 1.0
        while True:
            listed = streams[: int(_STREAMS_IN_PAGE * min(1, 2 * share))]
            details = self._details([row["stream"] for row in listed], alerts, share)
            data = page.to_json({"overview": overview | {"streams": listed}, "details": details})
            packed = gzip.compress(data, compresslevel=3, mtime=0)
            if len(packed) <= _MOST_PACKED_BYTES:
                break
            share *= 0.8 * _MOST_PACKED_BYTES / len(packed)
        path.write_bytes(page.render(packed))

    def _details(self, names: list[str], alerts: dict[str, list[Entry]], share: float) -> list[dict[str, Any]]:
        keys = hashes(names)
        rows = _fitted(self._history.rows(), keys, int(_ROWS_IN_PAGE * share))
        rows = rows[np.argsort(rows["stream"], kind="stable")]
        streams = np.ascontiguousarray(rows["stream"])
        starts, ends = (np.searchsorted(streams, keys, side) for side in ("left", "right"))
        latest = max(1, int(_ALERTS_IN_PAGE * share) // max(1, len(alerts)))
        return [
            {
                "series": self._history.series(rows[start:end]),
                "alerts": [entry.plain() for entry in alerts.get(name, [])[-latest:]],
            }
            for name, start, end in zip(names, starts, ends, strict=True)
        ]


def _fitted(rows: np.ndarray, keys: np.ndarray, room: int) -> np.ndarray:
    """The worst streams, which are the ones that people open, share at least half of the room."""
    worst, others = (_of_streams(rows, some) for some in np.split(keys, [_STREAMS_IN_DETAIL]))
    worst = _thinned(worst, max(room // 2, room - len(others)))
    return np.concatenate([worst, _thinned(others, room - len(worst))])


def _of_streams(rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Far quicker than `np.isin`, which sorts the rows."""
    keys, streams = np.sort(keys), rows["stream"]
    return rows.compress(keys.take(keys.searchsorted(streams), mode="clip") == streams) if len(keys) else rows[:0]


def _thinned(rows: np.ndarray, room: int) -> np.ndarray:
    return rows if len(rows) <= room else rows[: thin(rows, room, recent_share=0)]
