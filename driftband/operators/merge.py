"""Puts the rows of several inputs in time order, holding back those that an unread row might precede.

The caller gives a *watermark*, a time that every unfinished input has passed. With inputs in time order that is all it
takes. Where devices with different clocks share an input, the watermark trails the slowest of them, and the rows of
the others pile up. Each stream is then merged by its own clock: a row goes once the stream's other side has passed it.

An input may also hold one stream after another, and look to be in order until the second begins. So the labels of a
stream with no prediction yet are *early*, and are set aside whatever the watermark says.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from driftband.schemas.batches import Events, Source
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.texts import Texts

FOREVER = np.iinfo(np.int64).max  # the watermark when every input is at its end
ROWS_HELD = 500_000  # beyond this the oldest half goes, but for labels, which may fill twice as much
Unpredicted = Callable[[list[str]], np.ndarray]  # which of these streams still wait for their first prediction


def time_order(events: Events, by_stream: bool = False) -> np.ndarray:
    """At equal times labels go first, then if asked streams go in a fixed order, and otherwise the order is kept."""
    return np.lexsort((*([events.stream.hashes()] if by_stream else []), ~events.is_label, events.ts))


class EarlyLabels:
    def __init__(self) -> None:
        self.parts: list[Events] = []  # in order of arrival
        self._streams: set[str] = set()  # theirs, and perhaps some of labels that have gone

    def add(self, labels: Events) -> None:
        if len(labels):
            self.parts.append(labels)
            self._streams.update(labels.stream.distinct()[0].tolist())

    def take_all(self) -> list[Events]:
        parts, self.parts, self._streams = self.parts, [], set()
        return parts

    def exchange(self, events: Events, unpredicted: Unpredicted, limit: int) -> Events:
        """Keep the early ones, and give back those whose stream has a prediction here, and the oldest past `limit`."""
        names, stream = events.stream.distinct()
        early = np.ones(len(names), bool)
        early[stream[~events.is_label]] = False
        freed = []
        if self.parts and (predicted := self._streams.intersection(names[~early].tolist())):
            held = Events.concat(self.take_all())
            distinct, numbers = held.stream.distinct()
            going = np.array([name in predicted for name in distinct.tolist()])[numbers]
            freed.append(held.take(going))
            self.add(held.take(~going))
        early[early] = unpredicted(names[early].tolist())
        if early.any():
            self.add(events.take(early[stream]))
            events = events.take(~early[stream])
        if (excess := sum(map(len, self.parts)) - limit) > 0:
            held = Events.concat(self.take_all())
            freed.append(held.take(slice(excess + limit // 4)))  # some more, to spread the cost
            self.add(held.take(slice(excess + limit // 4, None)))
        return Events.concat([*freed, events])


class Merge:
    def __init__(self, by_stream: bool = False) -> None:
        """`by_stream` is for streams that share state: which of them came first must not change an interval."""
        self._by_stream = by_stream
        self._held: list[Events] = []  # in order of arrival
        self._rows, self._earliest = 0, FOREVER
        self.early = EarlyLabels()
        self.wants_predictions = False  # labels that are ahead of their predictions take up much of the room

    def add(self, events: Events) -> None:
        if len(events):
            self._held.append(events)
            self._rows, self._earliest = self._rows + len(events), min(self._earliest, int(events.ts.min()))

    def has_due(self, watermark: int) -> bool:
        return self._earliest < watermark or (watermark == FOREVER and bool(self.early.parts))

    def release(
        self, watermark: int, limit: int = ROWS_HELD, unpredicted: Unpredicted | None = None
    ) -> tuple[Events, bool]:
        """The rows that are due, and whether each is known to be in its place. Sorted inputs need no `unpredicted`."""
        if not self.has_due(watermark) and self._rows <= limit:
            return Events.empty(), True
        events, in_order = self.held(), True
        if unpredicted and watermark != FOREVER:
            events = self.early.exchange(events, unpredicted, 2 * limit)
        else:
            events = Events.concat([*self.early.take_all(), events])
        due = events.ts < watermark
        if len(due) - np.count_nonzero(due) > limit:
            in_order = self._make_room(events, due, limit)
        else:
            self.wants_predictions = False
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
