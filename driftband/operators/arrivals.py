"""Gathers the items of a user's dataflow, and turns them into batches of events for the workers."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from bytewax.operators import StatefulBatchLogic

from driftband.formats.decoding import Decoder
from driftband.operators.processor.routing import Routing, owners
from driftband.schemas.batches import Clock, Events
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings

Arrival = tuple[bool, list[Any]]  # whether they came as labels, and the items
# The predictions, then the labels: the items, and the round of each. A *round* is what Bytewax delivered together.
# The lists are flat, since one for each round would live long enough to set off Python's full garbage collection.
Gathered = tuple[tuple[list[Any], list[int]], ...]

# A batch costs a few milliseconds however small it is, so small deliveries are gathered for one wait. While they come
# at 10,000 a second, as in a backlog, rate matters more than latency, and a few more waits follow.
_WAIT, _MOST_WAITS, _BUSY_ROUNDS_A_WAIT = timedelta(milliseconds=10), 10, 100
_ENOUGH_ITEMS = 32_768


class Gather(StatefulBatchLogic[Arrival, Gathered, Gathered]):
    """What it holds is in its snapshot, and is let go at the end of input, so gathering loses nothing."""

    _sides: Gathered
    _round: int
    _due: datetime | None

    def __init__(self, stored: Gathered | list[list[Arrival]] | None) -> None:
        self._clear()
        if isinstance(stored, list):  # format 2
            for arrivals in stored:
                self._add(arrivals)
        elif stored:
            self._sides, self._round = stored, 1 + max(max(rounds, default=0) for _, rounds in stored)
        if stored:
            self._room = 0  # stored items leave at once, ahead of any new ones

    def on_batch(self, values: list[Arrival]) -> tuple[Iterable[Gathered], bool]:
        self._add(values)
        if self._room <= 0:
            return self._release()
        return self._wait() if self._due is None else ((), self.RETAIN)

    def on_notify(self) -> tuple[Iterable[Gathered], bool]:
        busy = self._round >= self._waits * _BUSY_ROUNDS_A_WAIT
        return self._wait() if busy and self._waits < _MOST_WAITS else self._release()

    def on_eof(self) -> tuple[Iterable[Gathered], bool]:
        return self._release()

    def notify_at(self) -> datetime | None:
        return self._due

    def snapshot(self) -> Gathered:
        return tuple((items.copy(), rounds.copy()) for items, rounds in self._sides)

    def _clear(self) -> None:
        self._sides = ([], []), ([], [])
        self._round, self._waits, self._room = 0, 0, _ENOUGH_ITEMS
        self._due = None

    def _add(self, arrivals: list[Arrival]) -> None:
        for is_label, new in arrivals:
            items, rounds = self._sides[is_label]
            items += new
            rounds += [self._round] * len(new)
            self._room -= len(new)
        self._round += 1

    def _wait(self) -> tuple[Iterable[Gathered], bool]:
        self._due, self._waits = datetime.now(UTC) + _WAIT, self._waits + 1
        return (), self.RETAIN

    def _release(self) -> tuple[Iterable[Gathered], bool]:
        sides = self._sides
        self._clear()
        return [sides] if any(items for items, _ in sides) else [], self.RETAIN


class Work(NamedTuple):
    events: Events
    clocks: list[Clock]
    rejects: list[Reject]
    groups: list[int]  # the one that carries it, then the others whose streams it may change


class Splitter:
    def __init__(self, settings: Settings, groups: int) -> None:
        self._decoders = Decoder(settings, ["predictions"]), Decoder(settings, ["labels"])
        self._routing, self._groups = Routing.of(settings), groups

    def split(self, gathered: Gathered, parts: int) -> Iterator[Work]:
        """Work for some of `parts`, which divides the number of groups. Part `i` has group `i`, `i + parts`, ..."""
        events, clocks, rejects = self._read(gathered)
        rows = np.bincount(owners(self._routing.hashes(events.stream), self._groups), minlength=self._groups).tolist()
        for first, part in enumerate(self._routing.route(events, parts)):
            if len(part) or clocks or rejects:
                others = [group for group in range(first + parts, self._groups, parts) if rows[group] or clocks]
                yield Work(part, clocks, rejects, [first, *others])
                rejects = []

    def _read(self, gathered: Gathered) -> tuple[Events, list[Clock], list[Reject]]:
        """Only within a round is the order by time, so gathering changes nothing."""
        batches, clocks, rejects = [(Events.empty(), np.empty(0, int))], [], []
        for decoder, (items, rounds) in zip(self._decoders, gathered, strict=True):
            records, keys, record_rounds = items, [None] * len(items), rounds
            if set(map(type, items)) != {dict}:
                records, keys, record_rounds = [], [], []
                for item, number in zip(items, rounds, strict=True):
                    if isinstance(item, Events):
                        batches.append((item, np.full(len(item), number)))
                    elif isinstance(item, Clock):
                        clocks.append(item)
                    else:
                        key, record = item if isinstance(item, tuple) and len(item) == 2 else (None, item)
                        records.append(record)
                        keys.append(key)
                        record_rounds.append(number)
            if records:
                events, refused = decoder.from_objects(records, keys)
                batches.append((events, np.array(record_rounds)[events.position]))
                rejects += [reject for _, reject in refused]
        events = Events.concat([events for events, _ in batches])
        order = np.lexsort((~events.is_label, events.ts, np.concatenate([numbers for _, numbers in batches])))
        return events.take(order), clocks, rejects
