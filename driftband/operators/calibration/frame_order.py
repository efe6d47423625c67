"""The order in which a frame's intervals are issued and its labels learnt, so that none is used before it was known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from driftband.schemas.batches import NS_PER_MS, Events

Batch = tuple[np.ndarray, np.ndarray]  # the row of each step, and whether it learns
# Few enough that a batch's tickets, and the working arrays of a block, stay in the processor's cache.
_STEPS_A_BATCH, _ROWS_A_BLOCK = 8_192, 32_768
_NEVER = np.iinfo(np.int64).max
_ROW_BITS = 32


def in_order(series: np.ndarray, ts: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows series by series and in time order, and their times: by default, each row's number in its series."""
    # Sorting values is several times as fast as a stable argsort.
    order = np.sort(series.astype(np.int64) << _ROW_BITS | np.arange(len(series))) & (1 << _ROW_BITS) - 1
    own = series[order]
    if ts is None:
        ts, sizes = np.empty(len(series), np.int64), np.bincount(series)
        ts[order] = (np.arange(len(series)) - (sizes.cumsum() - sizes)[own]) * NS_PER_MS
    elif ((times := ts[order])[1:] < times[:-1])[own[1:] == own[:-1]].any():
        order = order[np.lexsort((times, own))]
    return order, ts


def have_begun(values: np.ndarray, series: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The rows from each series' first prediction on."""
    begun = ~np.isnan(values)
    if not begun.all():
        own = series[order]
        begun[order] = np.maximum.accumulate(np.where(begun[order], own, -1)) == own
    return begun


class Schedule(NamedTuple):
    events: Events
    series: np.ndarray  # by row
    delays: np.ndarray  # by series
    labels: np.ndarray  # by row
    is_shared: bool  # series learn from each other, so all must keep to one clock

    def batches(self, rows: np.ndarray) -> Iterator[Batch]:
        """`rows` are those to issue, as `in_order` gives them."""
        own = self.series[rows]
        cuts = rows[:0] if self.is_shared else np.unique(np.searchsorted(own, own[::_ROWS_A_BLOCK]))
        for block in filter(len, np.split(rows, cuts)):
            step_rows, learns = self._steps(block)
            for start in range(0, len(learns), _STEPS_A_BATCH):
                yield step_rows[start : start + _STEPS_A_BATCH], learns[start : start + _STEPS_A_BATCH]

    def _steps(self, rows: np.ndarray) -> Batch:
        """For some whole series. Unless shared, each is finished before the next, while its state is in the cache."""
        own, labelled = self.series[rows], np.flatnonzero(~np.isnan(self.labels[rows]))
        # A label follows the last prediction that must not know it, or else the end of its series.
        last = labelled + self.delays[own[labelled]] - 1
        end = np.bincount(own - own[0]).cumsum()[own[labelled] - own[0]] - 1
        overdue, last = last > end, np.minimum(last, end)
        if self.is_shared or self.events.target_ts is not None:
            ts = self.events.ts[rows]
            known, ties = np.where(overdue, _NEVER, ts[last]), np.where(overdue, labelled, rows[last] + 0.5)
            if self.is_shared:  # nor may the other series' predictions of that time know it
                ties += len(self.events)
            if self.events.target_ts is not None:
                waits = (targets := self.events.target_ts[rows[labelled]]) > known
                known, ties = np.where(waits, targets, known), np.where(waits, -1, ties)
            keys = [np.append(rows, ties), np.append(ts, known)]
            order = np.lexsort(keys if self.is_shared else [*keys, np.append(own, own[labelled])])
        else:
            order = np.argsort(np.append(np.arange(len(rows)), last), kind="stable")
        return np.append(rows, rows[labelled]).astype(np.int32)[order], order >= len(rows)
