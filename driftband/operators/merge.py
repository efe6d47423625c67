"""Merges inputs that are each in time order, giving the same order however they arrive in chunks.

The *frontier* is the time that the slowest unfinished input has reached; only rows before it are released. Each time
is checked against its neighbours, so one wild timestamp neither stalls its input nor drags other rows along.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftband.schemas.batches import Events
from driftband.schemas.columns import NO_TIME

# An input holding this many rows need not be read further for the merge to go on.
ENOUGH = 4_096


class _Chunk(NamedTuple):
    events: Events
    places: np.ndarray  # ascending; where each row is in its input
    due: np.ndarray
    earliest: int


class Backlog:
    """The rows read from one input and not yet released."""

    def __init__(self) -> None:
        self.at_end = False
        self.rows = 0
        self.reached = NO_TIME
        self._last_two = [NO_TIME, NO_TIME]
        self._chunks: deque[_Chunk] = deque()

    def push(self, events: Events, places: np.ndarray) -> None:
        if not len(events):
            return
        times = np.concatenate([self._last_two, events.ts])
        # A row earlier than both rows before it waits for its predecessor.
        due = np.where(events.ts < times[:-2], np.maximum(events.ts, times[1:-1]), events.ts)
        self._last_two = times[-2:].tolist()
        self.reached = min(self._last_two)
        self._chunks.append(_Chunk(events, places, due, int(due.min())))
        self.rows += len(events)

    @property
    def next_place(self) -> int | None:
        return int(self._chunks[0].places[0]) if self._chunks else None

    def rows_before_time(self, time: int) -> int:
        rows = self.rows
        for chunk in reversed(self._chunks):
            rows -= len(chunk.due)
            if chunk.earliest < time and len(early := np.flatnonzero(chunk.due < time)):
                return rows + int(early[-1]) + 1
        return 0

    def rows_before_place(self, place: int) -> int:
        return sum(int(chunk.places.searchsorted(place)) for chunk in self._chunks)

    def pop(self, rows: int) -> list[Events]:
        self.rows -= rows
        popped = []
        while rows:
            events, places, due, earliest = self._chunks.popleft()
            if rows < len(due):
                self._chunks.appendleft(_Chunk(events.take(slice(rows, None)), places[rows:], due[rows:], earliest))
                events = events.take(slice(rows))
            popped.append(events)
            rows -= len(events)
        return popped


def releasable(backlogs: Sequence[Backlog]) -> list[int]:
    """How many rows of each backlog may go. At equal times an earlier backlog goes first, so list labels first."""
    unfinished = [(backlog.reached, rank) for rank, backlog in enumerate(backlogs) if not backlog.at_end]
    if not unfinished:
        return [backlog.rows for backlog in backlogs]
    frontier, slowest = min(unfinished)
    counts = [backlog.rows_before_time(frontier) for backlog in backlogs]
    if backlogs[slowest].rows - counts[slowest] >= ENOUGH:
        # A long run of equal or disordered times must not fill the memory.
        counts[:slowest] = [backlog.rows_before_time(frontier + 1) for backlog in backlogs[:slowest]]
        counts[slowest] = backlogs[slowest].rows - 1
    return counts


def release(backlogs: Sequence[Backlog], counts: Sequence[int]) -> Events:
    """Input by input: `time_order` completes the merge."""
    batches = [events for backlog, count in zip(backlogs, counts, strict=True) for events in backlog.pop(count)]
    return Events.concat(batches) if batches else Events.empty()


def time_order(events: Events) -> np.ndarray:
    """At equal times labels go first, and otherwise the order is kept."""
    return np.lexsort((~events.is_label, events.ts))
