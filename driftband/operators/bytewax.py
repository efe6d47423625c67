"""The operator to put in your own Bytewax dataflow."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import bytewax.operators as op
from bytewax.dataflow import Stream, operator
from bytewax.inputs import DynamicSource, StatelessSourcePartition

from driftband.errors import UserError
from driftband.formats.encoding import plain_events
from driftband.formats.stored import pack, unpack
from driftband.formats.stored_v2 import unseal
from driftband.operators.arrivals import Arrival, Arrivals, Work
from driftband.operators.key_groups import GROUP_KEYS, SHARD_KEYS
from driftband.operators.processor import Routing, StreamProcessor
from driftband.operators.processor.migration import from_format_2
from driftband.schemas.batches import Events, Results
from driftband.schemas.settings import Settings

_STORE = "the recovery store"
# A batch costs about a millisecond however small it is, so a quick trickle of items is gathered first.
_GATHER_ITEMS, _GATHER_TIME = 32_768, timedelta(milliseconds=10)


@dataclass(frozen=True)
class Calibrated:
    """The streams that `calibrate` returns."""

    intervals: Stream[Any]
    outcomes: Stream[Any]
    alerts: Stream[Any]
    rejects: Stream[Any]


class _WakeUp(DynamicSource[Any]):
    """Makes each worker's processor, and touches every key, at every start.

    After a crash Bytewax may keep a snapshot from an epoch that never completed. Unless that key is written again
    at once, a later restart loads it beside older offsets and applies input twice.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # By thread, since Bytewax may run several workers in a process.
        self.workers: dict[int, _Worker] = {}

    def build(self, step_id: str, worker_index: int, worker_count: int) -> StatelessSourcePartition[Any]:
        keys = SHARD_KEYS if worker_count <= len(SHARD_KEYS) else GROUP_KEYS
        self.workers[threading.get_ident()] = _Worker(self._settings, worker_count, keys[worker_index % len(keys)])
        return _Once([(key, None) for key in SHARD_KEYS + GROUP_KEYS] if worker_index == 0 else [])


class _Once(StatelessSourcePartition[Any]):
    def __init__(self, items: list[Any]) -> None:
        self._batches = iter([items])

    def next_batch(self) -> list[Any]:
        return next(self._batches)


class _Gather(op.StatefulBatchLogic[Arrival | None, list[list[Arrival]], Any]):
    def __init__(self, stored: list[list[Arrival]] | None) -> None:
        self._rounds, self._items = stored or [], 0
        self._due = datetime.now(UTC) if stored else None

    def on_batch(self, values: list[Arrival | None]) -> tuple[Iterable[list[list[Arrival]]], bool]:
        self._rounds.append([arrival for arrival in values if arrival])
        self._items += sum(len(items) for _, items in self._rounds[-1])
        if self._items >= _GATHER_ITEMS or None in values:
            return self.on_notify()
        self._due = self._due or datetime.now(UTC) + _GATHER_TIME
        return (), self.RETAIN

    def on_notify(self) -> tuple[Iterable[list[list[Arrival]]], bool]:
        rounds, self._rounds, self._items, self._due = self._rounds, [], 0, None
        return [rounds] if rounds else [], self.RETAIN

    on_eof = on_notify

    def notify_at(self) -> datetime | None:
        return self._due

    def snapshot(self) -> Any:
        return list(self._rounds)


def _take_group(processor: StreamProcessor, number: int) -> tuple[int, bytes]:
    return number, pack([processor.header(), list(processor.snapshot(processor.slots(number, len(GROUP_KEYS))))])


class _Shard(op.StatefulBatchLogic[str, Any, Any]):
    """Hands the streams of a shard in format 2, if there is one, to their groups. Each hears from it at every start."""

    def __init__(self, settings: Settings, stored: Any) -> None:
        self._settings, self._stored = settings, stored

    def on_batch(self, values: list[str]) -> tuple[Iterable[Any], bool]:
        processor = StreamProcessor(self._settings)
        processor.routing = Routing()  # as it was then, so that this shard's groups hold all its streams
        header, pieces = from_format_2(unseal(self._stored, _STORE)[1]) if self._stored else ({}, [])
        for piece in pieces:
            processor.restore(piece, header)
        groups = range(SHARD_KEYS.index(values[0]), len(GROUP_KEYS), len(SHARD_KEYS))
        return [(GROUP_KEYS[number], _take_group(processor, number)) for number in groups], self.DISCARD

    def snapshot(self) -> Any:
        return self._stored


class _Worker:
    """One worker's processor. Its groups leave their work here, so that a batch's fixed cost is paid once."""

    def __init__(self, settings: Settings, workers: int, key: str) -> None:
        self.key = key  # one that Bytewax sends to this worker
        self.count = workers
        self.processor = StreamProcessor(settings, workers)
        self.work: list[Work] = []
        self._results: list[Results] = []

    def catch_up(self) -> None:
        if work := self.work:
            clocks = [each.clock for each in work if each.clock]
            clock = clocks[-1]._replace(resumed=any(clock.resumed for clock in clocks)) if clocks else None
            self._results.append(self.processor.process(Events.concat([each.events for each in work]), clock))
            self._results[-1].rejects += [reject for each in work for reject in each.rejects]
            self.work = []

    def results(self) -> list[Results]:
        self.catch_up()
        results, self._results = self._results, []
        return results


class _Group(op.StatefulBatchLogic[Any, None, Any]):
    """A group of streams, as Bytewax stores it and moves it between workers."""

    def __init__(self, worker: _Worker, stored: tuple[int, bytes] | None) -> None:
        self._worker, self._started = worker, False
        self._early: list[Work] = []  # what came before the word from its shard
        if stored:
            self._restore(*stored)

    def on_batch(self, values: list[Any]) -> tuple[Iterable[None], bool]:
        for value in values:
            if isinstance(value, Work):
                self._early.append(value)
            else:
                self._restore(*value)
                self._started = True
        if self._started:
            self._worker.work += self._early
            self._early = []
        return [None], self.RETAIN

    def _restore(self, number: int, data: bytes) -> None:
        self._number, (header, pieces) = number, unpack(data, _STORE)
        for piece in pieces:
            # Moving to another group is free only when one processor holds them all.
            if self._worker.count > 1 and self._worker.processor.foreign(piece, number, len(GROUP_KEYS)).any():
                raise UserError("`pool` or `joint` has changed which streams belong together: run once with one worker")
            self._worker.processor.restore(piece, header)

    def snapshot(self) -> Any:
        self._worker.catch_up()
        return _take_group(self._worker.processor, self._number)


@operator
def calibrate(
    step_id: str, predictions: Stream[Any], labels: Stream[Any], settings: Settings | None = None, batches: bool = False
) -> Calibrated:
    """Join predictions with their labels, and emit intervals, outcomes, alerts and rejects.

    Items may be dicts, `Prediction` and `Label` models, `(stream, event)` pairs, or `Events` column batches. A
    `Clock` item on either input lets the `labels` alert fire in total silence. Items that arrive together are
    put in time order; across arrivals, the order is the dataflow's.

    Intervals and outcomes come out as dicts, or as column batches with `batches=True`. Alerts and rejects are
    dicts either way. State takes part in Bytewax's recovery.
    """
    chosen = settings or Settings()
    arrivals, wake_up = Arrivals(chosen), _WakeUp(chosen)

    def worker() -> _Worker:
        return wake_up.workers[threading.get_ident()]

    def columns(found: list[Any]) -> list[Any]:
        return found if batches else [event for batch in found for event in plain_events(batch)]

    def notices(found: list[Any]) -> list[Any]:
        return [notice.model_dump(exclude_none=True) for notice in found]

    # The names of the stateful steps are part of the state format.
    started = op.input("wake_up", predictions.flow(), wake_up)
    merged = op.merge(
        "merge",
        op.flat_map_batch("predictions", predictions, lambda items: [(worker().key, (False, items))]),
        op.flat_map_batch("labels", labels, lambda items: [(worker().key, (True, items))]),
        started,
    )
    work = op.flat_map("route", op.stateful_batch("gather", merged, _Gather), lambda keyed: arrivals.split(keyed[1]))
    shards = op.flat_map("old_keys", started, lambda keyed: [(keyed[0], keyed[0])] * (keyed[0] in SHARD_KEYS))
    migrated = op.key_rm("migrate", op.stateful_batch("shards", shards, lambda stored: _Shard(chosen, stored)))
    groups = op.stateful_batch("groups", op.merge("work", migrated, work), lambda stored: _Group(worker(), stored))
    results = op.flat_map_batch("process", groups, lambda _: worker().results())
    return Calibrated(
        op.flat_map("intervals", results, lambda found: columns(found.intervals)),
        op.flat_map("outcomes", results, lambda found: columns(found.chosen_outcomes(chosen.outcomes))),
        op.flat_map("alerts", results, lambda found: notices(found.alerts)),
        op.flat_map("rejects", results, lambda found: notices(found.rejects)),
    )
