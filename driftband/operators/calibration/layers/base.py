"""What layers share: the batch as their kernels see it, and arrays that can be taken out and put in by series."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from driftband.jit import inlined
from driftband.operators.arrays import Pool, grown
from driftband.operators.calibration import scores
from driftband.operators.calibration.scores import Scoring
from driftband.operators.calibration.state import LOWER, UPPER
from driftband.schemas.batches import Status

OK, WARMUP, UNBOUNDED = int(Status.OK), int(Status.WARMUP), int(Status.UNBOUNDED)
SeriesName = tuple[str, Any, Any]  # stream, model and horizon
RADIUS, PUBLISHED_WIDTH = 2, 3  # what a layer published for a level is LOWER, UPPER and an ellipsoid's RADIUS


class Batch(NamedTuple):
    scoring: Scoring
    levels: np.ndarray
    facts: np.ndarray  # by ticket
    # By step.
    learn: np.ndarray
    slot: np.ndarray
    ticket: np.ndarray
    label: np.ndarray
    # By step that issues. A layer rewrites all but `ts`.
    ts: np.ndarray
    center: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    status: np.ndarray
    limits: np.ndarray  # [step, 2]: a learnt floor and ceiling


class Arrays(NamedTuple):
    """A layer's state, all float64. It starts as zeros, and so does a level added to it."""

    rows: np.ndarray  # a row is a pool, a group or a set of joint series
    trackers: np.ndarray  # [row, level, ...]
    members: np.ndarray  # by slot
    memos: np.ndarray  # by ticket
    published: np.ndarray  # [ticket, level, ...]; NaN where the layer changed nothing


class Widths(NamedTuple):
    row: int
    tracker: int
    member: int
    memo: int


def width_of(record: np.dtype) -> int:
    """In float64."""
    return record.itemsize // np.float64().itemsize


class Layer:
    """A subclass adds `advance`, which runs its kernel on a `Batch`, and says which row a series uses."""

    name: ClassVar[str]

    def __init__(self, levels: Sequence[float], widths: Widths, meaning: str = "") -> None:
        """Stored state is used only if it has the same `meaning`."""
        self._levels, self._meaning, count = list(levels), meaning, len(levels)
        shapes = (widths.row,), (count, widths.tracker), (widths.member,), (widths.memo,), (count, PUBLISHED_WIDTH)
        self.arrays = Arrays(*(np.zeros((0, *shape)) for shape in shapes))

    def reserve(self, slots: int, tickets: int) -> None:
        rows, trackers, members, memos, published = self.arrays
        self.arrays = Arrays(
            rows, trackers, grown(members, slots), grown(memos, tickets), grown(published, tickets, np.nan)
        )

    def open(self, slots: np.ndarray, names: Sequence[SeriesName]) -> None:
        self.arrays.members[slots] = 0

    def close(self, slots: np.ndarray) -> np.ndarray:
        """Returns a slot that stays for each row that these shared."""
        raise NotImplementedError

    def snapshot(self, slots: np.ndarray, tickets: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError

    def restore(self, slots: np.ndarray, tickets: np.ndarray, stored: dict[str, Any] | None) -> None:
        """With nothing that fits, the layer starts afresh."""
        self.arrays.memos[tickets], self.arrays.published[tickets] = 0, np.nan
        if stored is not None and stored["meaning"] == self._meaning:
            self.arrays.members[slots], self.arrays.memos[tickets] = stored["members"], stored["memos"]
            self.arrays.published[tickets] = self._by_level(stored, "published", np.nan)
            self._restore_rows(slots, tickets, stored)

    def _restore_rows(self, slots: np.ndarray, tickets: np.ndarray, stored: dict[str, Any]) -> None:
        raise NotImplementedError

    def _open_rows(self, rows: np.ndarray) -> None:
        size, arrays = int(rows.max(initial=-1)) + 1, self.arrays
        self.arrays = arrays._replace(rows=grown(arrays.rows, size), trackers=grown(arrays.trackers, size))
        self.arrays.rows[rows] = self.arrays.trackers[rows] = 0

    def _stored(self, rows: np.ndarray, slots: np.ndarray, tickets: np.ndarray) -> dict[str, Any]:
        chosen = zip(Arrays._fields, self.arrays, (rows, rows, slots, tickets, tickets), strict=True)
        return {"meaning": self._meaning, "levels": self._levels} | {name: array[at] for name, array, at in chosen}

    def _by_level(self, stored: dict[str, Any], name: str, blank: float) -> np.ndarray:
        old = stored[name]
        new = np.full((len(old), len(self._levels), old.shape[2]), blank, float)
        _, ours, theirs = np.intersect1d(self._levels, stored["levels"], return_indices=True)
        new[:, ours] = old[:, theirs]
        return new


class SharedLayer(Layer):
    """Series with the same key share a row, for as long as any of them is open.

    Every snapshot of one of them holds a copy of it. A row begins with a count of its steps, by which the newest
    copy is known.
    """

    def __init__(self, levels: Sequence[float], widths: Widths, meaning: str = "") -> None:
        super().__init__(levels, widths, meaning)
        self.row_of = np.empty(0, np.int32)  # by slot; -1 for a series that shares nothing
        self._free = Pool()
        self._rows: dict[str, int] = {}
        self._keys: dict[int, str] = {}
        self._users = np.empty(0, np.int64)  # by row

    def key(self, name: SeriesName) -> str | None:
        raise NotImplementedError

    def reserve(self, slots: int, tickets: int) -> None:
        super().reserve(slots, tickets)
        self.row_of = grown(self.row_of, slots, -1)

    def open(self, slots: np.ndarray, names: Sequence[SeriesName]) -> None:
        self.close(slots)
        super().open(slots, names)
        self.row_of[slots] = rows = np.fromiter(map(self._row, map(self.key, names)), np.int32, len(slots))
        self._users = grown(self._users, self._free.size)
        np.add.at(self._users, rows[rows >= 0], 1)

    def close(self, slots: np.ndarray) -> np.ndarray:
        rows = self.row_of[slots]
        rows, self.row_of[slots] = rows[rows >= 0], -1
        np.subtract.at(self._users, rows, 1)
        unused = np.unique(rows[self._users[rows] == 0])
        for row in unused.tolist():
            del self._rows[self._keys.pop(row)]
        self._free.release(unused)
        if not len(rows):
            return slots[:0]
        staying = np.flatnonzero(np.isin(self.row_of, rows))
        return staying[np.unique(self.row_of[staying], return_index=True)[1]]

    def snapshot(self, slots: np.ndarray, tickets: np.ndarray) -> dict[str, Any]:
        keys = sorted(self._keys[row] for row in np.unique(self.row_of[slots]).tolist() if row >= 0)
        return self._stored(np.array([self._rows[key] for key in keys], int), slots, tickets) | {"keys": keys}

    def _row(self, key: str | None) -> int:
        if key is not None and key not in self._rows:
            self._open_rows(rows := self._free.take(1))
            self._rows[key] = row = int(rows[0])
            self._keys[row] = key
        return -1 if key is None else self._rows[key]

    def _restore_rows(self, slots: np.ndarray, tickets: np.ndarray, stored: dict[str, Any]) -> None:
        for key, row, trackers in zip(
            stored["keys"], stored["rows"], self._by_level(stored, "trackers", 0), strict=True
        ):
            if (own := self._rows.get(key)) is not None and row[0] >= self.arrays.rows[own, 0]:
                self.arrays.rows[own], self.arrays.trackers[own] = row, trackers


@inlined
def has_lower(scoring: Scoring) -> bool:
    return scoring.form != scores.UPPER


@inlined
def has_upper(scoring: Scoring) -> bool:
    return scoring.form != scores.LOWER


@inlined
def side_miss_rate(batch: Batch, level: int) -> float:
    return (1 - batch.levels[level]) / batch.scoring.sides


@inlined
def beyond(batch: Batch, label: float, published: np.ndarray, level: int, side: int) -> float:
    """How far a label is outside what a layer published, on the upper side (0) or the lower. One side is both."""
    # The rule's own bounds are no layer's choice.
    label = min(max(label, batch.scoring.floor), batch.scoring.ceiling)
    above, below = label - published[level, UPPER], published[level, LOWER] - label
    return max(above, below) if batch.scoring.sides == 1 else below if side else above


@inlined
def middle_and_reach(batch: Batch, out: int) -> tuple[float, float]:
    """Of the lowest level's interval, which is `OK`. One with a single side reaches out from its centre."""
    lower, upper = batch.lower[out, 0], batch.upper[out, 0]
    if has_lower(batch.scoring) and has_upper(batch.scoring):
        return lower / 2 + upper / 2, upper / 2 - lower / 2
    middle = 0.0 if batch.scoring.shape == scores.Shape.CLASSES.value else batch.center[out]
    return middle, abs((upper if has_upper(batch.scoring) else lower) - middle)


@inlined
def set_bounds(batch: Batch, out: int, level: int, lower: float, upper: float) -> None:
    """Replace the sides that the rule has. Finite bounds stop at the learnt limits, and all at the rule's own."""
    scoring, limits = batch.scoring, batch.limits[out]
    lower = lower if has_lower(scoring) else -math.inf
    upper = upper if has_upper(scoring) else math.inf
    if lower > upper:
        lower = upper = lower / 2 + upper / 2
    unbounded = (has_lower(scoring) and lower == -math.inf) or (has_upper(scoring) and upper == math.inf)
    batch.status[out, level] = UNBOUNDED if unbounded else OK
    batch.lower[out, level] = min(max(scores.limited(lower, limits), scoring.floor), scoring.ceiling)
    batch.upper[out, level] = min(max(scores.limited(upper, limits), scoring.floor), scoring.ceiling)


@inlined
def clear_bounds(published: np.ndarray) -> None:
    """Mark a ticket as one whose bounds this layer has not changed."""
    for level in range(len(published)):
        published[level, LOWER] = published[level, UPPER] = published[level, RADIUS] = math.nan


@inlined
def keep_bounds(batch: Batch, out: int, level: int, published: np.ndarray) -> None:
    """For when the label comes, since a later layer may replace them."""
    published[level, LOWER], published[level, UPPER] = batch.lower[out, level], batch.upper[out, level]


@inlined
def nest(batch: Batch, out: int) -> None:
    """Widen each level to hold those below it. One in warm-up takes the bounds of the level above, or none."""
    lower, upper, unbounded = math.inf, -math.inf, False
    for level in range(len(batch.levels)):
        if batch.status[out, level] != WARMUP:
            batch.lower[out, level] = lower = min(lower, batch.lower[out, level])
            batch.upper[out, level] = upper = max(upper, batch.upper[out, level])
            unbounded |= batch.status[out, level] == UNBOUNDED
            batch.status[out, level] = UNBOUNDED if unbounded else OK
    lower, upper = batch.scoring.floor, batch.scoring.ceiling
    for level in range(len(batch.levels) - 1, -1, -1):
        if batch.status[out, level] == WARMUP:
            batch.lower[out, level], batch.upper[out, level] = lower, upper
        lower, upper = batch.lower[out, level], batch.upper[out, level]
