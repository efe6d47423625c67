"""Tells apart the rows of a table whose ids come from one time, as the join does for messages: `17`, `17#2`."""

import numpy as np

from driftband.schemas.batches import Events
from driftband.schemas.times import numbered

_SPREAD = 0x5851F42D4C957F2D  # odd, so that distinct times stay distinct


class Occurrences:
    def __init__(self) -> None:
        # Rows come in time order, so only those at the latest time can be repeated in a later batch.
        self._keys = self._counts = self._ts = np.zeros(0, np.int64)

    def mark(self, events: Events) -> None:
        if not len(rows := np.flatnonzero(~(events.is_label | events.id_given))):
            return
        series = events.stream[rows].hashes().view(np.int64)
        if events.model is not None or events.horizon is not None:
            blank = np.full(len(events), None)
            names = (map(str, (blank if c is None else c)[rows].tolist()) for c in (events.model, events.horizon))
            variants = (0 if variant == ("None", "None") else hash(variant) for variant in zip(*names, strict=True))
            series += np.fromiter(variants, np.int64, len(rows))
        ts = np.append(self._ts, events.ts[rows])
        keys = np.append(self._keys, series + events.ts[rows] * _SPREAD)
        counts = np.append(self._counts, np.ones(len(rows), np.int64))
        latest = ts == ts[-1]
        if not np.diff(np.sort(keys)).all():
            order = np.argsort(keys, kind="stable")
            starts = np.append(True, np.diff(keys[order]) != 0)
            totals = np.cumsum(counts[order])
            counts[order] = totals - np.maximum.accumulate((totals - counts[order]) * starts)
            latest[order] &= np.append(starts[1:], True)
            again = (numbers := counts[len(self._keys) :]) > 1
            events.id = events.id.replaced(rows[again], numbered(events.id[rows[again]], numbers[again]))
        self._keys, self._counts, self._ts = keys[latest], counts[latest], ts[latest]
