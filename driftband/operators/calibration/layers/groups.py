"""Coverage within each `group` of a series.

Labels are measured from the middle of the series' interval, in its reach. A group learns their mean and spread,
starting from those of the whole series, and the bounds are shifted and scaled to match. A `stretch` for each side
then holds the group's coverage.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from driftband.jit import inlined, long_kernel, part
from driftband.operators.arrays import grown, places
from driftband.operators.calibration import classes, scores
from driftband.operators.calibration.layers import base, stretch
from driftband.operators.calibration.layers.base import OK, Arrays, Batch, Layer, Widths, width_of
from driftband.operators.calibration.layers.group_index import GroupIndex
from driftband.operators.calibration.methods.auto import guard
from driftband.operators.calibration.methods.auto.common import Record, clip, record
from driftband.operators.calibration.state import UPPER
from driftband.schemas.texts import Texts

PRIOR_LABELS = 8  # what the series' own moments are worth to a group
RATE = 0.003  # of the running moments, which so remember some 300 labels
FURTHEST = 10.0  # from the mean that a label counts as, in spreads or reaches
LEAST_SPREAD = 0.02  # in reaches

MOMENTS = record(count=np.int64, mean=np.float64, spread=np.float64)
GROUP = record(moments=MOMENTS, pace=guard.PACE)
MEMBER = record(moments=MOMENTS, usual_error=np.float64)
MEMO = record(middle=np.float64, unit=np.float64, count=np.int64)


class Groups(Layer):
    name = "groups"

    def __init__(self, levels: Sequence[float]) -> None:
        super().__init__(levels, Widths(width_of(GROUP), 2 * width_of(stretch.STATE), width_of(MEMBER), width_of(MEMO)))
        self._index = GroupIndex()
        self._row_of = np.empty(0, np.int32)  # by ticket; -1 without a group

    def reserve(self, slots: int, tickets: int) -> None:
        super().reserve(slots, tickets)
        self._index.reserve(slots)
        self._row_of = grown(self._row_of, tickets, -1)

    def open(self, slots: np.ndarray, names: Sequence[base.SeriesName]) -> None:
        self.close(slots)
        super().open(slots, names)

    def close(self, slots: np.ndarray) -> np.ndarray:
        self._index.close(slots)
        return slots[:0]

    def advance(self, batch: Batch, issuing: np.ndarray, groups: Texts | None, tables: tuple[np.ndarray, ...]) -> None:
        """`issuing` has the steps that issue, and `groups` the group of each."""
        self._row_of[batch.ticket[issuing]] = -1
        if groups is not None:
            grouped = groups.given().nonzero()[0]
            steps = issuing[grouped]
            self._row_of[batch.ticket[steps]] = self._find(batch.slot[steps], groups[grouped].hashes())
        _advance(batch, self.arrays, self._row_of, *tables)

    def snapshot(self, slots: np.ndarray, tickets: np.ndarray) -> dict[str, Any]:
        rows, owners, hashes = self._index.of_slots(slots)
        # A ticket with no group reads the place after the last row's.
        row_of = places(rows, self._index.size + 1)[self._row_of[tickets]]
        return self._stored(rows, slots, tickets) | {"owners": owners, "hashes": hashes, "row_of": row_of}

    def restore(self, slots: np.ndarray, tickets: np.ndarray, stored: dict[str, Any] | None) -> None:
        self._row_of[tickets] = -1
        super().restore(slots, tickets, stored)

    def _restore_rows(self, slots: np.ndarray, tickets: np.ndarray, stored: dict[str, Any]) -> None:
        rows = self._find(slots[stored["owners"]], stored["hashes"])
        self.arrays.rows[rows], self.arrays.trackers[rows] = stored["rows"], self._by_level(stored, "trackers", 0)
        self._row_of[tickets] = np.append(rows, -1)[stored["row_of"]]

    def _find(self, slots: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        rows, new = self._index.find(slots.astype(np.int32, copy=False), hashes)
        self._open_rows(new)
        return rows


@part
def _observe(moments: Record, offset: float) -> None:
    moments.count += 1
    rate = max(RATE, 1 / moments.count)
    gap = clip(offset - moments.mean, FURTHEST * max(moments.spread, 1.0))
    moments.mean += rate * gap
    if moments.count > 1:
        moments.spread += max(RATE, 1 / (moments.count - 1)) * (abs(gap) - moments.spread)


@inlined
def _issue(batch: Batch, out: int, ticket: int, arrays: Arrays, row: int, member: Record) -> None:
    group, memo, scoring = arrays.rows[row].view(GROUP)[0], arrays.memos[ticket].view(MEMO)[0], batch.scoring
    own, whole = group.moments, member.moments
    middle, reach = base.middle_and_reach(batch, out)
    unit = max(reach, stretch.LEAST_REACH * member.usual_error)
    memo.middle, memo.unit, memo.count = middle, unit, own.count
    weight = max(own.count - 1, 0) / (own.count + PRIOR_LABELS)
    ratio = 1 + weight * (max(own.spread, LEAST_SPREAD) / max(whole.spread, LEAST_SPREAD) - 1)
    origin = middle + unit * whole.mean
    moved = origin + unit * weight * (own.mean - whole.mean)
    if scoring.form == scores.SYMMETRIC:
        origin = moved = middle
    for level in range(len(batch.levels)):
        if batch.status[out, level] == OK:
            trackers, miss_rate = arrays.trackers[row, level].view(stretch.STATE), base.side_miss_rate(batch, level)
            least = ratio * unit / 2
            up = stretch.further(
                ratio * (batch.upper[out, level] - origin), least, stretch.amount(trackers[0], miss_rate, group.pace)
            )
            amount = stretch.amount(trackers[scoring.sides - 1], miss_rate, group.pace)
            down = stretch.further(ratio * (origin - batch.lower[out, level]), least, amount)
            base.set_bounds(batch, out, level, moved - down, moved + up)
            base.keep_bounds(batch, out, level, arrays.published[ticket])
    base.nest(batch, out)
    if scoring.sides == 2:
        center = scores.limited(batch.center[out] + moved - origin, batch.limits[out])
        batch.center[out] = min(max(center, scoring.floor), scoring.ceiling)


@inlined
def _loss(batch: Batch, beyond: float, upper: float, table: np.ndarray) -> float:
    if batch.scoring.loss >= scores.FALSE_NEGATIVES:
        return classes.judge(batch.scoring.loss, upper, table, np.bool_(False))[1]
    return beyond > 0 if batch.scoring.loss == scores.MISS else min(max(beyond, 0.0) / batch.scoring.cap, 1.0)


@inlined
def _learn(
    batch: Batch, ticket: int, label: float, arrays: Arrays, row: int, member: Record, table: np.ndarray
) -> None:
    group, memo, scoring = arrays.rows[row].view(GROUP)[0], arrays.memos[ticket].view(MEMO)[0], batch.scoring
    error = scores.clipped(label - memo.middle)
    offset = error / memo.unit if memo.unit > 0 else np.sign(error)
    _observe(member.moments, offset)
    _observe(group.moments, offset)
    member.usual_error = stretch.usual_error(member.usual_error, abs(error), member.moments.count)
    delay = max(group.moments.count - memo.count, 1)
    guard.keep_pace(group.pace, delay, group.moments.count)
    published = arrays.published[ticket]
    for level in range(len(batch.levels)):
        upper = published[level, UPPER]
        if not math.isnan(upper):
            trackers, miss_rate = arrays.trackers[row, level].view(stretch.STATE), base.side_miss_rate(batch, level)
            for side in range(scoring.sides):
                loss = _loss(batch, base.beyond(batch, label, published, level, side), upper, table)
                stretch.learn(trackers[side], loss, miss_rate, delay, group.pace)


@long_kernel
def _advance(batch: Batch, arrays: Arrays, row_of: np.ndarray, tables: np.ndarray, ends: np.ndarray) -> None:
    out = seen = 0
    for step in range(len(batch.learn)):
        ticket, member = batch.ticket[step], arrays.members[batch.slot[step]].view(MEMBER)[0]
        if batch.learn[step]:
            first, last = (ends[seen], ends[seen + 1]) if len(ends) else (0, 0)
            if not math.isnan(arrays.published[ticket, 0, UPPER]):
                _learn(batch, ticket, batch.label[step], arrays, row_of[ticket], member, tables[first:last])
            seen += 1
        else:
            base.clear_bounds(arrays.published[ticket])
            if row_of[ticket] >= 0 and batch.status[out, 0] == OK:
                _issue(batch, out, ticket, arrays, row_of[ticket], member)
            out += 1
