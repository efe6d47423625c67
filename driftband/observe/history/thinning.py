"""Drops outcomes from a log while keeping what a chart must show.

A row that stays is a real outcome, and takes over the counts of the rows dropped before it, so coverage
between any two rows stays exact. Each series keeps an even sample, its latest rows, every row near an
alert, and the worst far miss of every stretch. Ordinary misses get no favour, or a healthy chart would fill with them.
"""

import math
from typing import Any

import numpy as np

from driftband.jit import inlined, long_kernel

ROW = np.dtype(
    [
        ("stream", np.int64),  # the hash of its name
        ("ts", np.int64),
        ("label", np.float64),
        ("value", np.float64),
        ("lower", np.float64),  # for a class set, 0
        ("upper", np.float64),  # for a class set, its size
        ("outcomes", np.uint32),  # this one and those dropped just before it
        ("judged", np.uint32),  # those of them past warm-up
        ("misses", np.uint32),  # among the judged
        ("variant", np.int32),  # stands for a model, horizon and level
        ("covered", np.bool_),
        ("warmup", np.bool_),
        ("region_missed", np.bool_),  # this label put its joint region outside
        ("alerted", np.bool_),  # an alert fired on this label
        ("before_gap", np.bool_),  # what followed was lost in a restart
    ]
)
_CELL = np.dtype([("key", np.int64), ("outcomes", np.int64), ("rows", np.int32), ("number", np.int32)])
_PROGRESS = np.dtype(
    [
        ("stride", np.int64),
        ("passed", np.int64),
        ("stretch_end", np.int64),
        ("worst_row", np.int64),
        ("worst_by", np.float64),
        ("after_alert", np.int64),
    ]
)

FEWEST_ROWS = 10
AROUND_ALERT = 100
_SAMPLES_A_STRETCH = 32  # so far misses add at most 3% to the rows drawn
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def thin(rows: np.ndarray, room: int, recent_share: float) -> int:
    """Move about `room` rows to the front, in order, and return their number. Every series keeps some."""
    series = np.empty(len(rows), np.int32)
    cells = np.zeros(1 << 12, _CELL)
    # A small table stays in the processor's cache, and one that overflows does so early.
    while not _number_series(rows, cells, series):
        cells = np.zeros(4 * len(cells), _CELL)
    taken = cells[cells["rows"] > 0]
    count = len(taken)
    sizes, outcomes = np.empty(count, np.int64), np.empty(count, np.int64)
    sizes[taken["number"]], outcomes[taken["number"]] = taken["rows"], taken["outcomes"]

    alerts = np.flatnonzero(rows["alerted"])[::-1][: room // (8 * AROUND_ALERT) + 1]
    quota = max(_fair_share(sizes, room - 2 * AROUND_ALERT * len(alerts)), FEWEST_ROWS)
    recent = max(int(quota * recent_share), FEWEST_ROWS if recent_share else 1)
    samples = max((quota - recent) * _SAMPLES_A_STRETCH / (_SAMPLES_A_STRETCH + 1), 1e-3)

    progress = np.zeros(count, _PROGRESS)
    # A power of two, so that each sample is part of the one before.
    progress["stride"] = 2 ** np.ceil(np.log2(np.maximum(outcomes / samples, 1)))
    latest = np.where(sizes <= quota, sizes, recent)
    oldest_alert = alerts[-1] if len(alerts) else len(rows)
    keep = np.zeros(len(rows), np.bool_)
    _mark(rows, series, progress, latest, oldest_alert, keep)
    return _compact(rows, series, keep, np.zeros((count, 3), np.int64))


def thinned(rows: np.ndarray, room: int) -> np.ndarray:
    """The part of `rows`, which this spoils, that fits."""
    return rows if len(rows) <= room else rows[: thin(rows, room, recent_share=0)]


def prepare() -> None:
    """Load the kernels now, and not in the middle of traffic."""
    thin(np.zeros(0, ROW), 0, 0)


def _fair_share(sizes: np.ndarray, room: int) -> int:
    """The largest cap on every size under which they all fit."""
    ascending = np.sort(sizes)
    shares = (room - (np.cumsum(ascending) - ascending)) // np.arange(len(sizes), 0, -1)
    return int(shares.max(initial=0))


@long_kernel
def _number_series(rows: np.ndarray, cells: np.ndarray, series: np.ndarray) -> bool:
    """Number and count each row's series in the hash table `cells`, unless that gets half full."""
    count, mask = 0, len(cells) - 1
    for index in range(len(rows)):
        key = rows[index].stream + rows[index].variant
        place = np.int64((np.uint64(key) * _SCRAMBLE) >> np.uint64(32)) & mask
        while cells[place].rows and cells[place].key != key:
            place = (place + 1) & mask
        cell = cells[place]
        if not cell.rows:
            if 2 * count > mask:
                return False
            cell.key, cell.number = key, count
            count += 1
        cell.rows += 1
        cell.outcomes += rows[index].outcomes
        series[index] = cell.number
    return True


@inlined
def _far_miss(row: Any) -> float:
    """How far the label lies outside, if that is more than the interval's width, and otherwise -1."""
    missed_by, width = max(row.lower - row.label, row.label - row.upper), row.upper - row.lower
    if math.isinf(width):
        width = 2 * min(abs(row.lower - row.value), abs(row.upper - row.value))
    return missed_by if missed_by > width else -1.0


@long_kernel
def _mark(
    rows: np.ndarray, series: np.ndarray, progress: np.ndarray, latest: np.ndarray, oldest_alert: int, keep: np.ndarray
) -> None:
    for index in range(len(rows)):
        row, at = rows[index], progress[series[index]]
        before = at.passed
        at.passed += row.outcomes
        if at.passed > at.stretch_end:
            at.stretch_end = ((at.passed - 1) | (at.stride * _SAMPLES_A_STRETCH - 1)) + 1
            at.worst_by = -1.0
        missed_by = -1.0 if row.covered else _far_miss(row)
        if missed_by > at.worst_by:
            if at.worst_by >= 0 and at.worst_row >= 0:
                keep[at.worst_row] = False
            at.worst_by, at.worst_row, keep[index] = missed_by, index, True
        if row.alerted and index >= oldest_alert:
            at.after_alert = AROUND_ALERT
        if at.after_alert > 0 or before == 0 or row.before_gap or (before ^ at.passed) >= at.stride:
            keep[index] = True
            if at.worst_row == index:
                at.worst_row = -1
        at.after_alert -= 1

    for index in range(len(rows) - 1, -1, -1):
        number = series[index]
        if rows[index].alerted and index >= oldest_alert:
            latest[number] = max(latest[number], AROUND_ALERT)
        keep[index] |= latest[number] > 0
        latest[number] -= 1


@long_kernel
def _compact(rows: np.ndarray, series: np.ndarray, keep: np.ndarray, carried: np.ndarray) -> int:
    kept = 0
    for index in range(len(rows)):
        number = series[index]
        carried[number, 0] += rows[index].outcomes
        carried[number, 1] += rows[index].judged
        carried[number, 2] += rows[index].misses
        if keep[index]:
            rows[kept] = rows[index]
            row = rows[kept]
            row.outcomes, row.judged, row.misses = carried[number, 0], carried[number, 1], carried[number, 2]
            carried[number, 0] = carried[number, 1] = carried[number, 2] = 0
            kept += 1
    return kept
