"""The table of streams, worst first."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

import numpy as np

from driftband.observe.alert_log import Entry
from driftband.schemas.batches import NS_PER_MS, StreamStats
from driftband.schemas.columns import NO_TIME

Row = dict[str, Any]
SORTED_BY = ("concern", "stream", "coverage", "mean_width", "match_rate", "labels")
WORST_FIRST = "-concern"

# Each outweighs all that follows it.
_OPEN = {"page": 2e6, "warning": 1e6}
_PAST_ALERT, _MOST_PAST_ALERTS = 1e3, 999
_NOTHING_JOINS, _LARGEST_SHORTFALL = 500, 400


def by_stream(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.alert.stream].append(entry)
    return dict(grouped)


def ranked(stats: StreamStats, alerts: dict[str, list[Entry]], limit: int, sort: str = WORST_FIRST) -> list[Row]:
    """The first `limit` rows of the table. `sort` names a column, after a minus for descending order."""
    with np.errstate(invalid="ignore", divide="ignore"):
        derived = {
            "concern": _concern(stats, alerts),
            "coverage": stats.covered / stats.judged,
            "match_rate": stats.matched / stats.predictions,
        }
    table = stats.columns() | derived
    first = _first(table[sort.lstrip("-")], stats.stream, limit, sort.startswith("-"))
    columns = [[None if value != value else value for value in column[first].tolist()] for column in table.values()]
    rows = [dict(zip(table, values, strict=True)) for values in zip(*columns, strict=True)]
    return in_order([_completed(row, alerts.get(row["stream"], [])) for row in rows], sort)


def in_order(rows: list[Row], sort: str) -> list[Row]:
    """Ties go by name, so that pages of the table neither overlap nor skip. Blanks come last."""
    key, by_name = sort.lstrip("-"), sorted(rows, key=itemgetter("stream"))
    filled = sorted((row for row in by_name if row[key] is not None), key=itemgetter(key), reverse=sort != key)
    return filled + [row for row in by_name if row[key] is None]


def _first(column: np.ndarray, names: np.ndarray, limit: int, descending: bool) -> list[int]:
    """The rows that `in_order` would put first, found without sorting them all."""
    if not 0 < limit < len(names):
        return list(range(min(limit, len(names))))
    if column is names:
        return (heapq.nlargest if descending else heapq.nsmallest)(limit, range(len(names)), key=names.__getitem__)
    keys = np.nan_to_num(-column if descending else column, nan=np.inf)
    last = np.partition(keys, limit - 1)[limit - 1]
    ahead, tied = np.flatnonzero(keys < last).tolist(), np.flatnonzero(keys == last).tolist()
    return ahead + heapq.nsmallest(limit - len(ahead), tied, key=names.__getitem__)


def _concern(stats: StreamStats, alerts: dict[str, list[Entry]]) -> np.ndarray:
    """Open pages lead, then open warnings, past alerts, streams that never join, and low coverage."""
    judged, level = stats.judged, stats.level
    # In standard errors, so that three misses in five labels do not top the table.
    shortfall = (judged * level - stats.covered) / np.sqrt(judged * level * (1 - level))
    concern = np.nan_to_num(shortfall).clip(-_LARGEST_SHORTFALL, _LARGEST_SHORTFALL)
    concern[(stats.matched == 0) & (np.minimum(stats.predictions, stats.labels) > 1)] = _NOTHING_JOINS
    if alerts:
        weights = {stream: _weight(entries) for stream, entries in alerts.items()}
        concern += [weights.get(stream, 0) for stream in stats.stream.tolist()]
    return concern.round(3)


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
        "last_ts": None if row["last_ts"] == NO_TIME else row["last_ts"] // NS_PER_MS,
        "alerts": len(entries),
        "settled": sum(entry.settled for entry in entries),
        "open": [
            {"kind": e.alert.kind, "severity": e.alert.severity, "message": e.alert.message}
            for e in entries
            if e.resolved_ts is None
        ],
    }
