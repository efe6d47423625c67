"""Series that are covered together. The predictions that they make at one time form a *region*.

A box widens each part's own interval by one multiplier, which tracks the share of regions with any miss. An
ellipsoid tracks the Mahalanobis distance of the parts' scaled errors under their running covariance.

Nothing waits for the other parts. A box counts a region as covered at its first label, and corrects that at its
first miss. An ellipsoid gives each part its column of the whitening matrix, and sums them as labels come.
"""

import json
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from driftband.jit import inlined, long_kernel, part
from driftband.operators.arrays import grown
from driftband.operators.calibration import scores
from driftband.operators.calibration.layers import base, covariance, stretch
from driftband.operators.calibration.layers.base import (
    OK,
    RADIUS,
    Arrays,
    Batch,
    SeriesName,
    SharedLayer,
    Widths,
    width_of,
)
from driftband.operators.calibration.methods.auto import guard
from driftband.operators.calibration.methods.auto.common import Record, clip, record
from driftband.operators.calibration.state import LOWER, UPPER
from driftband.schemas.batches import REGION_COUNTED, REGION_MISSED
from driftband.schemas.settings.calibration import JointSettings
from driftband.schemas.settings.formats import SEPARATOR

OPEN_REGIONS = 128  # whose labels can be arriving at once
INDEPENDENCE = 0.8  # a box starts as if n parts were n ** this independent ones
LEAST_UNIT = 1e-12  # of a part that has never erred, as a share of 1 + its size
FURTHEST = 1e50  # scaled error, so that sums of squares stay finite
LEAST_CUBE_ROOT = 0.1  # the approximation of a chi quantile turns negative at very low levels

HEAD = record(
    steps=np.float64,
    parts=np.int64,  # that have made a prediction
    regions=np.int64,  # that have had a label
    begun=np.bool_,  # a region has been issued
    issuing=np.int64,  # the time of the last one
    newest=np.int64,  # the latest time in the ring
    pace=guard.PACE,
    times=(np.int64, OPEN_REGIONS),  # a ring of regions
    marks=(np.int64, OPEN_REGIONS),  # bits: a box's levels that missed, or an ellipsoid's parts that came
)
HEAD_WIDTH = width_of(HEAD)
TRACKER = record(stretch=stretch.STATE, amount=np.float64)  # the amount is fixed while a region is issued
MEMBER = record(counted=np.bool_, count=np.int64, usual_error=np.float64)
MEMO = record(time=np.int64, regions=np.int64, middle=np.float64, unit=np.float64)
MEMO_WIDTH = width_of(MEMO)


class Ellipsoids(NamedTuple):
    """A box has no `size`, and empty arrays."""

    size: int
    part_of: np.ndarray  # by slot
    first_radii: np.ndarray  # by level
    columns: np.ndarray  # out: [step that issues, level, part]
    verdicts: np.ndarray  # out: [step that learns, level]; 1 or 0 for the label that completes a region, else -1


def _chi_quantile(level: float, size: int) -> float:
    """Wilson and Hilferty's approximation."""
    variance = 2 / (9 * size)
    return math.sqrt(size * max(1 - variance + NormalDist().inv_cdf(level) * math.sqrt(variance), LEAST_CUBE_ROOT) ** 3)


class Joint(SharedLayer):
    name = "joint"

    def __init__(self, levels: Sequence[float], settings: JointSettings) -> None:
        self._over, self._parts = settings.over, {str(name): at for at, name in enumerate(settings.parts)}
        self._size = size = len(self._parts) if settings.shape == "ellipsoid" else 0
        row = HEAD_WIDTH + covariance.width.py_func(size) + 2 * size * OPEN_REGIONS
        super().__init__(
            levels, Widths(row, width_of(TRACKER), width_of(MEMBER), MEMO_WIDTH + size), settings.model_dump_json()
        )
        self._first_radii = np.array([_chi_quantile(level, size) for level in levels if size])
        self._part_of = np.empty(0, np.int64)

    def key(self, name: SeriesName) -> str | None:
        whole, own = self._split(name)
        return json.dumps(whole) if own in self._parts or not self._parts else None

    def open(self, slots: np.ndarray, names: Sequence[SeriesName]) -> None:
        super().open(slots, names)
        self._part_of = grown(self._part_of, len(self.row_of))
        self._part_of[slots] = [self._parts.get(self._split(name)[1], 0) for name in names]

    def advance(self, batch: Batch, regions: np.ndarray) -> Ellipsoids | None:
        """Sets the bits of `regions`, by step that learns and level."""
        issues, levels = batch.lower.shape
        columns = np.full((issues, levels, self._size), np.nan)
        verdicts = np.full((len(batch.learn) - issues if self._size else 0, levels), -1, np.int8)
        ellipsoids = Ellipsoids(self._size, self._part_of, self._first_radii, columns, verdicts)
        _advance(batch, self.arrays, self.row_of, ellipsoids, regions)
        return ellipsoids if self._size else None

    def _split(self, name: SeriesName) -> tuple[SeriesName, str]:
        """What a series has in common with the others of its set, and its own part."""
        stream, model, horizon = name
        if self._over == "fields":
            reading, _, field = stream.rpartition(SEPARATOR)
            return (reading, model, horizon), field
        return ((stream, model, None), str(horizon)) if self._over == "horizons" else ((stream, None, horizon), model)


@inlined
def _miss_rate(batch: Batch, level: int) -> float:
    return 1 - batch.levels[level]


@inlined
def _begin_region(batch: Batch, head: Record, trackers: np.ndarray, moments: np.ndarray, size: int) -> None:
    for level in range(len(batch.levels)):
        tracker = trackers[level].view(TRACKER)[0]
        tracker.amount = stretch.amount(tracker.stretch, _miss_rate(batch, level), head.pace)
    if size:
        covariance.factorise(moments, size)


@inlined
def _issue_box(batch: Batch, out: int, head: Record, trackers: np.ndarray, memo: Record, published: np.ndarray) -> None:
    for level in range(len(batch.levels)):
        if batch.status[out, level] == OK:
            # The ratio of an exponential tail's quantiles, at the miss rate split among the parts and at the whole.
            first = 1 + INDEPENDENCE * math.log(head.parts) / math.log(2 / _miss_rate(batch, level))
            amount, middle = trackers[level].view(TRACKER)[0].amount, memo.middle
            up = stretch.further(first * (batch.upper[out, level] - middle), memo.unit, amount)
            down = stretch.further(first * (middle - batch.lower[out, level]), memo.unit, amount)
            base.set_bounds(batch, out, level, middle - down, middle + up)
            base.keep_bounds(batch, out, level, published)


@inlined
def _issue_ellipsoid(
    batch: Batch, out: int, ticket: int, arrays: Arrays, row: int, ellipsoids: Ellipsoids, own: int
) -> None:
    """The interval is the ellipsoid's shadow on this part."""
    memo, column = arrays.memos[ticket, :MEMO_WIDTH].view(MEMO)[0], arrays.memos[ticket, MEMO_WIDTH:]
    deviation = covariance.read(arrays.rows[row, HEAD_WIDTH:], own, column)
    batch.limits[out, 0], batch.limits[out, 1], radius = -math.inf, math.inf, 0.0
    batch.center[out] = memo.middle
    for level in range(len(batch.levels)):
        amount = arrays.trackers[row, level].view(TRACKER)[0].amount
        radius = max(radius, ellipsoids.first_radii[level] * max(1 + amount, LEAST_UNIT))
        if batch.status[out, level] != base.WARMUP:
            reach = radius * deviation * memo.unit
            base.set_bounds(batch, out, level, memo.middle - reach, memo.middle + reach)
            base.keep_bounds(batch, out, level, arrays.published[ticket])
            arrays.published[ticket, level, RADIUS] = radius
            for index in range(ellipsoids.size):
                ellipsoids.columns[out, level, index] = column[index] / (radius * memo.unit)


@inlined
def _add_region(head: Record, time: int) -> int:
    place, head.regions = head.regions % OPEN_REGIONS, head.regions + 1
    head.times[place], head.marks[place] = time, 0
    return place


@part
def _region(head: Record, time: int) -> tuple[int, bool]:
    """Its place in the ring, or -1 if it has left; and whether it is new."""
    if time > head.newest or not head.regions:
        head.newest = time
        return _add_region(head, time), True
    earliest = head.newest
    for back in range(1, min(head.regions, OPEN_REGIONS) + 1):
        place = (head.regions - back) % OPEN_REGIONS
        if head.times[place] == time:
            return place, False
        earliest = min(earliest, head.times[place])
    if head.regions >= OPEN_REGIONS and time < earliest:
        return -1, False
    return _add_region(head, time), True


@inlined
def _learn_box(
    batch: Batch,
    label: float,
    head: Record,
    trackers: np.ndarray,
    memo: Record,
    published: np.ndarray,
    bits: np.ndarray,
) -> None:
    place, new = _region(head, memo.time)
    delay = max(head.regions - memo.regions, 1)
    guard.keep_pace(head.pace, delay, head.regions)
    # The rule's own bounds are no layer's choice.
    label = min(max(label, batch.scoring.floor), batch.scoring.ceiling)
    for level in range(len(batch.levels)):
        lower, upper = published[level, LOWER], published[level, UPPER]
        if math.isnan(upper):
            continue
        state = trackers[level].view(TRACKER)[0].stretch
        if new:
            bits[level] |= REGION_COUNTED
            stretch.learn(state, 0.0, _miss_rate(batch, level), delay, head.pace)
        # A miss in a region that has left the ring may be its second, which errs towards covering.
        if not lower <= label <= upper and (place < 0 or not head.marks[place] >> level & 1):
            bits[level] |= REGION_MISSED
            stretch.add_miss(state, _miss_rate(batch, level), head.pace)
            if place >= 0:
                head.marks[place] |= 1 << level


@inlined
def _learn_ellipsoid(
    batch: Batch, ticket: int, label: float, arrays: Arrays, row: int, own: int, verdicts: np.ndarray
) -> None:
    head, moments = arrays.rows[row, :HEAD_WIDTH].view(HEAD)[0], arrays.rows[row, HEAD_WIDTH:]
    memo, column = arrays.memos[ticket, :MEMO_WIDTH].view(MEMO)[0], arrays.memos[ticket, MEMO_WIDTH:]
    (place, new), size, squares = _region(head, memo.time), len(column), 0.0
    if place < 0 or head.marks[place] >> own & 1:
        return
    sums = moments[covariance.width(size) + 2 * size * place :]
    errors, whitened = sums[:size], sums[size : 2 * size]
    errors[own] = clip((label - memo.middle) / memo.unit, FURTHEST)
    for index in range(size):
        whitened[index] = (0.0 if new else whitened[index]) + column[index] * errors[own]
        squares += whitened[index] ** 2
    head.marks[place] |= 1 << own
    if head.marks[place] != (1 << size) - 1:
        return
    delay = max(head.regions - memo.regions, 1)
    guard.keep_pace(head.pace, delay, head.regions)
    covariance.add(moments, errors, squares)
    for level in range(len(batch.levels)):
        radius = arrays.published[ticket, level, RADIUS]
        if not math.isnan(radius):
            covered = squares <= radius**2
            verdicts[level] = covered
            state = arrays.trackers[row, level].view(TRACKER)[0].stretch
            stretch.learn(state, 1.0 - covered, _miss_rate(batch, level), delay, head.pace)


@long_kernel
def _advance(batch: Batch, arrays: Arrays, row_of: np.ndarray, ellipsoids: Ellipsoids, regions: np.ndarray) -> None:
    labels = 0
    for step in range(len(batch.learn)):
        out, seen = step - labels, labels
        labels += 1 if batch.learn[step] else 0
        slot, ticket, label = batch.slot[step], batch.ticket[step], batch.label[step]
        row = np.int64(row_of[slot])
        if row < 0:
            continue
        head, member = arrays.rows[row, :HEAD_WIDTH].view(HEAD)[0], arrays.members[slot].view(MEMBER)[0]
        memo, trackers, published = (
            arrays.memos[ticket, :MEMO_WIDTH].view(MEMO)[0],
            arrays.trackers[row],
            arrays.published[ticket],
        )
        head.steps += 1
        if batch.learn[step]:
            if math.isnan(published[0, UPPER]):
                continue
            member.count += 1
            error = abs(scores.clipped(label - memo.middle))
            member.usual_error = stretch.usual_error(member.usual_error, error, member.count)
            if ellipsoids.size:
                _learn_ellipsoid(batch, ticket, label, arrays, row, ellipsoids.part_of[slot], ellipsoids.verdicts[seen])
            else:
                _learn_box(batch, label, head, trackers, memo, published, regions[seen])
            continue
        head.parts, member.counted = head.parts + (not member.counted), True
        base.clear_bounds(published)
        if batch.status[out, 0] != OK:
            continue
        if batch.ts[out] != head.issuing or not head.begun:
            head.issuing, head.begun = batch.ts[out], True
            _begin_region(batch, head, trackers, arrays.rows[row, HEAD_WIDTH:], ellipsoids.size)
        memo.time, memo.regions, (memo.middle, reach) = batch.ts[out], head.regions, base.middle_and_reach(batch, out)
        memo.unit = max(reach, stretch.LEAST_REACH * member.usual_error)
        if ellipsoids.size:
            memo.unit = max(memo.unit, LEAST_UNIT * (1 + abs(memo.middle)))
            _issue_ellipsoid(batch, out, ticket, arrays, row, ellipsoids, ellipsoids.part_of[slot])
        else:
            _issue_box(batch, out, head, trackers, memo, published)
        base.nest(batch, out)
