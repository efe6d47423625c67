"""The operator to put in your own Bytewax dataflow.

    gather ─▶ split by worker ═Bytewax═▶ groups ─▶ process ─▶ intervals, outcomes, alerts, rejects

Bytewax stores state by key, and moves keys when the number of workers changes. Streams are therefore stored in a fixed
number of *groups*, one a key. The groups on a worker share one processor, so that a batch's fixed cost is paid once.
"""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import bytewax.operators as op
from bytewax.dataflow import Stream, operator
from bytewax.inputs import DynamicSource, StatelessSourcePartition

from driftband.errors import UserError
from driftband.formats.encoding import plain_events
from driftband.formats.stored import pack, unpack
from driftband.formats.stored_v2 import unseal
from driftband.operators.arrivals import Gather, Gathered, Splitter, Work
from driftband.operators.processor import Routing, StreamProcessor
from driftband.operators.processor.migration import from_format_2
from driftband.schemas.batches import Events, Results
from driftband.schemas.settings import Settings

_STORE = "the recovery store"

# The keys are part of the state format. Bytewax sends a key to worker `SipHash(key) mod workers`. Key `i` of each list
# was searched for so as to hash to `i` modulo a number that most worker counts divide (1,680, and 840). So the groups
# are dealt out evenly, and in turn.
_GROUP_NUMBERS = (
    2206, 996, 3556, 693, 301, 1934, 2227, 1225, 1393, 1860, 311, 1162, 2022, 3040, 3345, 786, 612, 40, 1909, 1034,
    3475, 1637, 5722, 169, 924, 4915, 1304, 1724, 1136, 688, 2061, 1914, 4319, 4424, 248, 1623, 868, 2507, 1123,
    1352, 3406, 1887, 1464, 635, 589, 308, 1805, 1479,
)  # fmt: skip
GROUP_KEYS = tuple(f"group-{number}" for number in _GROUP_NUMBERS)
# Format 2 had eight shards. Group `i` holds streams of shard `i mod 8` alone.
SHARD_KEYS = tuple(f"shard-{i}-{number}" for i, number in enumerate((1036, 740, 174, 189, 547, 5, 99, 428)))
_GROUPS = len(GROUP_KEYS)


@dataclass(frozen=True)
class Calibrated:
    """The streams that `calibrate` returns: `intervals`, `outcomes`, `alerts` and `rejects`.

    Their items are dicts equal to [the JSON events](events.md#out). The `outcomes` setting chooses the outcomes, and by
    default only misses come. A bad item becomes a reject, and stops nothing.

    >>> import bytewax.operators as op
    >>> from bytewax.dataflow import Dataflow
    >>> from bytewax.testing import TestingSource, run_main
    >>> from driftband import calibrate
    >>> flow = Dataflow("plant")
    >>> predictions = op.input("predictions", flow, TestingSource([{"stream": "pump", "ts": 1_767_225_600}]))
    >>> calibrated = calibrate("bands", predictions, op.input("labels", flow, TestingSource([])))
    >>> _ = op.inspect("show", calibrated.rejects, lambda _, reject: print(reject["reason"]))
    >>> run_main(flow)
    value: Field required
    """

    intervals: Stream[Any]
    outcomes: Stream[Any]
    alerts: Stream[Any]
    rejects: Stream[Any]


@operator
def calibrate(
    step_id: str, predictions: Stream[Any], labels: Stream[Any], settings: Settings | None = None, batches: bool = False
) -> Calibrated:
    """A Bytewax operator that joins predictions with their labels, and emits intervals, outcomes, alerts and rejects.

    An item is a dict, a `Prediction` or `Label`, a `(stream, event)` pair, a batch of `Events`, or a `Clock`. A dict
    has the [fields and mapping](events.md) of a topic's message, and needs a `ts`.

    The streams of the `Calibrated` result carry dicts. With `batches=True`, intervals and outcomes come as batches of
    numpy columns instead, with `ts` in nanoseconds. Their `stream`, `id` and classes are held as bytes: index them as
    usual, or use `np.asarray` or `.tolist()`.

    [Order](operators.md#order) and [recovery](operators.md#workers-and-recovery) are those of your dataflow.

    >>> import bytewax.operators as op
    >>> from bytewax.dataflow import Dataflow
    >>> from bytewax.testing import TestingSink, TestingSource, run_main
    >>> from driftband import calibrate
    >>> events = [{"stream": "pump", "id": n, "ts": 1_767_225_600 + n, "value": 20.0} for n in range(3)]
    >>> flow, found = Dataflow("plant"), []
    >>> predictions = op.input("predictions", flow, TestingSource(events, batch_size=3))
    >>> labels = op.input("labels", flow, TestingSource([]))
    >>> op.output("keep", calibrate("bands", predictions, labels, batches=True).intervals, TestingSink(found))
    >>> run_main(flow)
    >>> found[0].id.tolist(), found[0].upper
    (['0', '1', '2'], array([inf, inf, inf]))
    """
    chosen = settings or Settings()
    splitter, start = Splitter(chosen, _GROUPS), _Start(chosen)
    workers, thread = start.workers, threading.get_ident

    def route(keyed: tuple[str, Gathered]) -> Iterator[tuple[str, Work | None]]:
        # Splitting is dear, so where groups are dealt out evenly, a worker's first group carries all its work.
        count = workers[thread()].count
        for work in splitter.split(keyed[1], _GROUPS if _GROUPS % count else count):
            carrier, *others = work.groups
            yield GROUP_KEYS[carrier], work
            # Bytewax stores only the keys that had an item.
            yield from [(GROUP_KEYS[group], None) for group in others]

    def columns(found: list[Any]) -> list[Any]:
        return found if batches else [event for batch in found for event in plain_events(batch)]

    def notices(found: list[Any]) -> list[Any]:
        return [notice.model_dump(exclude_none=True) for notice in found]

    # The names of the stateful steps are part of the state format.
    keys = op.input("wake_up", predictions.flow(), start)
    arrivals = op.merge(
        "merge",
        op.flat_map_batch("predictions", predictions, lambda items: [(workers[thread()].key, (False, items))]),
        op.flat_map_batch("labels", labels, lambda items: [(workers[thread()].key, (True, items))]),
        op.map("no_items", keys, lambda key: (key, (False, []))),
    )
    work = op.flat_map("route", op.stateful_batch("gather", arrivals, Gather), route)
    shards = op.filter_map("old_keys", keys, lambda key: (key, key) if key in SHARD_KEYS else None)
    migrated = op.key_rm("migrate", op.stateful_batch("shards", shards, lambda stored: _Shard(chosen, stored)))
    groups = op.stateful_batch("groups", op.merge("work", migrated, work), lambda old: _Group(workers[thread()], old))
    results = op.flat_map_batch("process", groups, lambda _: workers[thread()].results())
    return Calibrated(
        op.flat_map("intervals", results, lambda found: columns(found.intervals)),
        op.flat_map("outcomes", results, lambda found: columns(found.chosen_outcomes(chosen.outcomes))),
        op.flat_map("alerts", results, lambda found: notices(found.alerts)),
        op.flat_map("rejects", results, lambda found: notices(found.rejects)),
    )


class _Worker:
    """One worker's processor, and the work that its groups have left for it."""

    def __init__(self, settings: Settings, count: int, key: str) -> None:
        self.key, self.count = key, count  # a key that Bytewax sends to this worker, and how many workers there are
        self.processor = StreamProcessor(settings, count)
        self.work: list[Work] = []
        self.ready: set[int] = set()  # the groups that have had their `_Handover`
        self._results: list[Results] = []

    def catch_up(self) -> None:
        if (work := self.work) and all(self.ready.issuperset(each.groups) for each in work):
            clocks = [clock for each in work for clock in each.clocks]
            clock = max(clocks)._replace(resumed=any(clock.resumed for clock in clocks)) if clocks else None
            self._results.append(self.processor.process(Events.concat([each.events for each in work]), clock))
            self._results[-1].rejects += [reject for each in work for reject in each.rejects]
            self.work = []

    def results(self) -> list[Results]:
        self.catch_up()
        results, self._results = self._results, []
        return results


class _Start(DynamicSource[str]):
    """Makes each worker's processor, and emits every key once, at every start.

    After a crash Bytewax may keep a snapshot from an epoch that never completed. Unless that key is written again
    at once, a later restart loads it beside older offsets and applies input twice.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # By thread, since Bytewax may run several workers in a process.
        self.workers: dict[int, _Worker] = {}

    def build(self, step_id: str, worker_index: int, worker_count: int) -> StatelessSourcePartition[str]:
        keys = SHARD_KEYS if worker_count <= len(SHARD_KEYS) else GROUP_KEYS
        self.workers[threading.get_ident()] = _Worker(self._settings, worker_count, keys[worker_index % len(keys)])
        return _Once([*SHARD_KEYS, *GROUP_KEYS] if worker_index == 0 else [])


class _Once(StatelessSourcePartition[str]):
    def __init__(self, items: list[str]) -> None:
        self._batches = iter([items])

    def next_batch(self) -> list[str]:
        return next(self._batches)


def _packed(processor: StreamProcessor, group: int) -> bytes:
    return pack([processor.header(), list(processor.snapshot(processor.slots(group, _GROUPS)))])


class _Handover(NamedTuple):
    """What each group hears from its shard at every start. No work is done on its streams before."""

    group: int
    streams: bytes | None


class _Shard(op.StatefulBatchLogic[str, tuple[str, _Handover], Any]):
    """Hands the streams of a shard in format 2, if there is one, to their groups."""

    def __init__(self, settings: Settings, stored: Any) -> None:
        self._settings, self._stored = settings, stored

    def on_batch(self, values: list[str]) -> tuple[Iterable[tuple[str, _Handover]], bool]:
        processor = self._restored() if self._stored else None
        groups = range(SHARD_KEYS.index(values[0]), _GROUPS, len(SHARD_KEYS))
        handovers = [_Handover(group, _packed(processor, group) if processor else None) for group in groups]
        return [(GROUP_KEYS[handover.group], handover) for handover in handovers], self.DISCARD

    def _restored(self) -> StreamProcessor:
        processor = StreamProcessor(self._settings)
        processor.routing = Routing()  # as it was then, so that this shard's groups hold all its streams
        header, pieces = from_format_2(unseal(self._stored, _STORE)[1])
        for piece in pieces:
            processor.restore(piece, header)
        return processor

    def snapshot(self) -> Any:
        return self._stored


class _Group(op.StatefulBatchLogic[Work | _Handover | None, None, tuple[int, bytes]]):
    """A group of streams, as Bytewax stores it and moves it between workers."""

    def __init__(self, worker: _Worker, stored: tuple[int, bytes] | None) -> None:
        self._worker = worker
        if stored:
            self._restore(*stored)

    def on_batch(self, values: list[Work | _Handover | None]) -> tuple[Iterable[None], bool]:
        for value in values:
            if isinstance(value, Work):
                self._worker.work.append(value)
            elif value is not None:
                self._restore(*value)
                self._worker.ready.add(value.group)
        return [None] if any(values) else (), self.RETAIN

    def _restore(self, number: int, streams: bytes | None) -> None:
        self._number, processor = number, self._worker.processor
        header, pieces = unpack(streams, _STORE) if streams else ({}, [])
        for piece in pieces:
            # Moving to another group is free only when one processor holds them all.
            if self._worker.count > 1 and processor.foreign(piece, number, _GROUPS).any():
                raise UserError("`pool` or `joint` has changed which streams belong together: run once with one worker")
            processor.restore(piece, header)

    def snapshot(self) -> tuple[int, bytes]:
        self._worker.catch_up()
        return self._number, _packed(self._worker.processor, self._number)
