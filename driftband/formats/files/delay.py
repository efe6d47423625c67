"""Moves the labels of one table to where they became known."""

from collections import defaultdict
from itertools import count

import numpy as np

from driftband.formats.files.horizons import waits
from driftband.schemas.batches import Events
from driftband.schemas.columns import NO_TIME


class LabelDelay:
    """Holds each label back until `delay` predictions of its series, its own included, have been made.

    A label takes the time of the last of those, or its row's `target_ts` if that is later. In a row with no such
    time ahead of it, the horizon says how long to wait, in rows or in time.
    """

    def __init__(self, delay: int, horizon_unit: str | None, shared: bool = False) -> None:
        """If series are `shared`, a label also waits for the other series' predictions of its time."""
        self._shared = shared
        self._delay, self._horizon_unit = delay, horizon_unit
        self._numbers: defaultdict[object, int] = defaultdict(count().__next__)
        self._rows_seen = np.zeros(0, np.int64)
        self._last_ts = np.zeros(0, np.int64)
        self._counting = Events.empty()  # labels that wait for more rows; each one's series, and the row that frees it
        self._series = self._due = np.zeros(0, np.int64)
        self._ahead = Events.empty()  # labels that wait for their time

    def apply(self, events: Events) -> Events:
        """`events` are in time order, with each label straight after its prediction."""
        if not len(events):
            return events
        now, delays = events.ts[-1], self._delays(events)
        if len(self._rows_seen) or (delays > 1).any():
            predictions, labels = events.take(~events.is_label), events.take(events.is_label)
            labels, rows = self._release(
                predictions, labels, np.cumsum(~events.is_label)[events.is_label] - 1, delays[events.is_label]
            )
            order = np.argsort(np.concatenate([np.arange(len(predictions)), rows]), kind="stable")
            events = Events.concat([predictions, labels]).take(order)
        if events.target_ts is None and not len(self._ahead) and not self._shared:
            return events
        return self._await_targets(events, until=now)

    def finish(self) -> Events:
        """The labels still held when the table ends."""
        self._counting.ts = self._last_ts[self._series]
        if self._shared:
            self._counting.ts[:] = self._last_ts.max(initial=NO_TIME)
        return self._await_targets(self._counting, until=np.iinfo(np.int64).max)

    def _delays(self, events: Events) -> np.ndarray:
        """Each row's. A label whose horizon is a time is given that as its `target_ts`."""
        delays = np.full(len(events), self._delay)
        if events.horizon is None:
            return delays
        targets = np.full(len(events), NO_TIME) if events.target_ts is None else events.target_ts
        if len(rows := np.flatnonzero(events.is_label & (targets <= events.ts))):
            counts, due = waits(events.horizon[rows], events.ts[rows], self._horizon_unit)
            delays[rows] = np.maximum(counts, self._delay)
            if (later := due > events.ts[rows]).any():
                targets[rows[later]] = due[later]
                events.target_ts = targets
        return delays

    def _release(
        self, predictions: Events, labels: Events, rows: np.ndarray, delays: np.ndarray
    ) -> tuple[Events, np.ndarray]:
        """The labels that fall due in this batch, and the prediction that each one follows."""
        names = [c for c in (predictions.model, predictions.horizon) if c is not None]
        keys = map(_series_key, predictions.stream, *names) if names else predictions.stream
        series = np.fromiter(map(self._numbers.__getitem__, keys), np.int64, len(predictions))
        new = (0, len(self._numbers) - len(self._rows_seen))
        seen, self._last_ts = np.pad(self._rows_seen, new), np.pad(self._last_ts, new)
        np.maximum.at(self._last_ts, series, predictions.ts)

        by_series = np.argsort(series, kind="stable")
        sizes = np.bincount(series, minlength=len(seen))
        # A series' row number plus its offset is that row's place in `by_series`.
        offsets = np.cumsum(sizes) - sizes - seen
        places = np.empty_like(by_series)
        places[by_series] = np.arange(len(series))
        self._rows_seen = seen + sizes

        held = Events.concat([self._counting, labels])
        due = np.concatenate([self._due, places[rows] - offsets[series[rows]] + delays - 1])
        series = np.concatenate([self._series, series[rows]])
        ready = due < self._rows_seen[series]
        self._counting, self._series, self._due = held.take(~ready), series[~ready], due[~ready]
        released, after = held.take(ready), by_series[due[ready] + offsets[series[ready]]]
        released.ts = predictions.ts[after]
        return released, after

    def _await_targets(self, events: Events, until: int) -> Events:
        if self._shared:
            events.ts = events.ts + events.is_label  # a nanosecond puts them after all predictions of their time
        events = Events.concat([self._ahead, events])
        if events.target_ts is not None:
            events.ts = np.where(events.is_label, np.maximum(events.ts, events.target_ts), events.ts)
        order = np.argsort(events.ts, kind="stable")
        known = np.searchsorted(events.ts[order], until, side="right")
        self._ahead = events.take(order[known:])
        return events.take(order[:known])


def _series_key(stream: str, *names: object) -> object:
    given = tuple(name for name in names if name is not None)
    return (stream, *given) if given else stream
