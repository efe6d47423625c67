"""Puts the rows of several inputs in time order, holding back those that an unread row might precede.

The caller gives a *watermark*, a time that every unfinished input has passed. With inputs in time order that is all it
takes. Where devices with different clocks share an input, the watermark trails the slowest of them, and the rows of
the others pile up. Each stream is then merged by its own clock: a row goes once the stream's other side has passed it.
"""

from typing import Any

import numpy as np

from driftband.schemas.batches import Events, Source
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.texts import Texts

FOREVER = np.iinfo(np.int64).max  # the watermark when every input is at its end
ROWS_HELD = 500_000  # beyond this the oldest half goes, but for labels, which may fill twice as much


def time_order(events: Events, by_stream: bool = False) -> np.ndarray:
    """At equal times labels go first, then if asked streams go in a fixed order, and otherwise the order is kept."""
    return np.lexsort((*([events.stream.hashes()] if by_stream else []), ~events.is_label, events.ts))


class Merge:
    def __init__(self, by_stream: bool = False) -> None:
        """`by_stream` is for streams that share state: which of them came first must not change an interval."""
        self._by_stream = by_stream
        self._held: list[Events] = []  # in order of arrival
        self._rows, self._earliest = 0, FOREVER
        self.wants_predictions = False  # labels that are ahead of their predictions take up much of the room

    def add(self, events: Events) -> None:
        if len(events):
            self._held.append(events)
            self._rows, self._earliest = self._rows + len(events), min(self._earliest, int(events.ts.min()))

    def has_due(self, watermark: int) -> bool:
        return self._earliest < watermark

    def release(self, watermark: int, limit: int = ROWS_HELD) -> tuple[Events, bool]:
        """The rows that are due, and whether each is known to be in its place."""
        if not self.has_due(watermark) and self._rows <= limit:
            return Events.empty(), True
        events, in_order = self.held(), True
        due, self.wants_predictions = events.ts < watermark, False
        if len(due) - np.count_nonzero(due) > limit:
            in_order = self._make_room(events, due, limit)
        self._held, self._rows, self._earliest = [], 0, FOREVER
        order = time_order(events, self._by_stream)
        if not due.all():
            self.add(events.take(np.flatnonzero(~due)))
            order = order[due[order]]
        return events.take(order), in_order

    def held(self) -> Events:
        return Events.concat(self._held) if self._held else Events.empty()

    def _make_room(self, events: Events, due: np.ndarray, limit: int) -> bool:
        """Mark more rows as due. A prediction let go early only uses fewer labels; a label let go early looks ahead."""
        names, stream = events.stream.distinct()
        is_label, ts, age = events.is_label, events.ts, np.cumsum(~due[::-1])[::-1]
        side = is_label.astype(np.intp)
        reached = np.full((len(names), 2), NO_TIME)
        reached[stream, side] = ts  # the last to arrive, so that one wild time is soon forgotten
        other = reached[stream, 1 - side]
        passed = np.where(is_label, other >= ts, other > ts)
        chosen = ~due & (age > limit // 2)
        kept = chosen & is_label & ~passed & (age <= 2 * limit)
        chosen &= ~kept
        # A stream with no prediction in sight may never have one. It must not drive the others' ahead of their labels.
        pressing = kept if passed[chosen & ~is_label].all() else kept & (other != NO_TIME)
        self.wants_predictions = bool(np.count_nonzero(pressing) > limit // 4)
        # Whatever precedes a chosen row in its stream goes with it, or a label would be learnt before it.
        latest = np.full(len(names), NO_TIME)
        leading = chosen & (passed | ~is_label) & (ts <= reached[stream, side])
        np.maximum.at(latest, stream[leading], ts[leading])
        due |= chosen | (ts < latest[stream]) | (is_label & (ts == latest[stream]))
        return bool(passed[chosen].all())


def as_stored(events: Events) -> dict[str, Any]:
    return {
        name: c.tolist() if isinstance(c, Texts) or c.dtype == object else c for name, c in events.columns().items()
    }


def from_stored(columns: dict[str, Any]) -> Events:
    if "source" in columns:
        columns = columns | {"source": [Source(*source) for source in columns["source"]]}
    arrays: dict[str, Any] = {name: objects(c) if isinstance(c, list) else c for name, c in columns.items()}
    return Events(**arrays)
