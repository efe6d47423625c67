"""The table of streams, worst first."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from driftband.observe.alert_log import Entry
from driftband.schemas.batches import NS_PER_MS, StreamStats
from driftband.schemas.columns import NO_TIME

# Each outweighs all that follows it.
_OPEN = {"page": 2e6, "warning": 1e6}
_PAST_ALERT, _MOST_PAST_ALERTS = 1e3, 999
_NOTHING_JOINS, _LARGEST_SHORTFALL = 500, 400


def by_stream(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.alert.stream].append(entry)
    return dict(grouped)


def worst_streams(stats: StreamStats, alerts: dict[str, list[Entry]], limit: int) -> list[dict[str, Any]]:
    """Open pages lead, then open warnings, past alerts, streams that never join, and low coverage."""
    judged, level = stats.judged, stats.level
    with np.errstate(invalid="ignore", divide="ignore"):
        # In standard errors, so that three misses in five labels do not top the table.
        shortfall = (judged * level - stats.covered) / np.sqrt(judged * level * (1 - level))
    concern = np.nan_to_num(shortfall).clip(-_LARGEST_SHORTFALL, _LARGEST_SHORTFALL)
    concern[(stats.matched == 0) & (np.minimum(stats.predictions, stats.labels) > 1)] = _NOTHING_JOINS
    if alerts:
        weights = {stream: _weight(entries) for stream, entries in alerts.items()}
        concern += [weights.get(stream, 0) for stream in stats.stream.tolist()]

    worst = np.argpartition(-concern, limit)[:limit] if limit < len(concern) else np.arange(len(concern))
    columns = {name: column.tolist() for name, column in stats.take(worst).columns().items()}
    columns["concern"] = concern[worst].round(3).tolist()
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return worst_first([_completed(row, alerts.get(row["stream"], [])) for row in rows])


def worst_first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: (-row["concern"], row["stream"]))


def _incidents(entries: list[Entry]) -> list[Entry]:
    """Without the warnings that grew into pages."""
    escalated = {entry.alert.escalates for entry in entries}
    return [entry for entry in entries if entry.alert.alert_id not in escalated]


def _weight(entries: list[Entry]) -> float:
    severest = max((_OPEN[e.alert.severity] for e in entries if e.resolved_ts is None), default=0)
    return severest + _PAST_ALERT * min(len(_incidents(entries)), _MOST_PAST_ALERTS)


def _completed(row: dict[str, Any], entries: list[Entry]) -> dict[str, Any]:
    entries = _incidents(entries)
    return row | {
        "coverage": row["covered"] / row["judged"] if row["judged"] else None,
        "match_rate": row["matched"] / row["predictions"] if row["predictions"] else None,
        "last_ts": None if row["last_ts"] == NO_TIME else row["last_ts"] // NS_PER_MS,
        "alerts": len(entries),
        "open": [
            {"kind": e.alert.kind, "severity": e.alert.severity, "message": e.alert.message}
            for e in entries
            if e.resolved_ts is None
        ],
    }


def totals(stats: StreamStats) -> list[dict[str, Any]]:
    """Labels judged and covered, at each level that streams are ranked by."""
    levels = np.unique(stats.level[stats.judged > 0]).tolist()
    return [
        {
            "level": level,
            "judged": int(stats.judged[stats.level == level].sum()),
            "covered": int(stats.covered[stats.level == level].sum()),
        }
        for level in levels
    ]
