"""The operator to put in your own Bytewax dataflow."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import bytewax.operators as op
from bytewax.dataflow import Stream, operator
from bytewax.inputs import DynamicSource, StatelessSourcePartition

from driftband.formats.encoding import plain_events
from driftband.formats.stored import SHARDS, seal, unseal
from driftband.operators.arrivals import Arrival, Arrivals, Work
from driftband.operators.shard import SHARD_KEYS, Shard
from driftband.schemas.batches import Results
from driftband.schemas.settings import Settings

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
    """Touches every key at every start.

    After a crash Bytewax may keep a snapshot from an epoch that never completed. Unless that key is written again
    at once, a later restart loads it beside older offsets and applies input twice.
    """

    local_key = SHARD_KEYS[0]

    def build(self, step_id: str, worker_index: int, worker_count: int) -> StatelessSourcePartition[Any]:
        self.local_key = SHARD_KEYS[worker_index % SHARDS]
        return _Once([(key, None) for key in SHARD_KEYS] if worker_index == 0 else [])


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
        if None in values:
            self._rounds.append([])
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


class _StoredShard(op.StatefulBatchLogic[Work, Results, Any]):
    def __init__(self, settings: Settings, stored: Any) -> None:
        self._settings, self._shard = settings, None
        if stored is not None:
            index, snapshot = unseal(stored, "the recovery store")
            self._shard = Shard(index, settings, snapshot)

    def on_batch(self, values: list[Work]) -> tuple[Iterable[Results], bool]:
        self._shard = shard = self._shard or Shard(values[0].shard, self._settings)
        results = [shard.process(work.events, work.clock) for work in values]
        for found, work in zip(results, values, strict=True):
            found.rejects += work.rejects
        return results, self.RETAIN

    def snapshot(self) -> Any:
        return self._shard and seal((self._shard.index, self._shard.snapshot()))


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
    chosen, wake_up = settings or Settings(), _WakeUp()
    arrivals = Arrivals(chosen)

    def keyed_work(gathered: tuple[str, list[list[Arrival]]]) -> Iterator[tuple[str, Work]]:
        return ((SHARD_KEYS[work.shard], work) for work in arrivals.split(gathered[1]))

    def columns(found: list[Any]) -> list[Any]:
        return found if batches else [event for batch in found for event in plain_events(batch)]

    def notices(found: list[Any]) -> list[Any]:
        return [notice.model_dump(exclude_none=True) for notice in found]

    merged = op.merge(
        "merge",
        op.flat_map_batch("predictions", predictions, lambda items: [(wake_up.local_key, (False, items))]),
        op.flat_map_batch("labels", labels, lambda items: [(wake_up.local_key, (True, items))]),
        op.input("wake_up", predictions.flow(), wake_up),
    )
    work = op.flat_map("route", op.stateful_batch("gather", merged, _Gather), keyed_work)
    results = op.stateful_batch("shards", work, lambda stored: _StoredShard(chosen, stored))
    return Calibrated(
        op.flat_map("intervals", results, lambda keyed: columns(keyed[1].intervals)),
        op.flat_map("outcomes", results, lambda keyed: columns(keyed[1].chosen_outcomes(chosen.outcomes))),
        op.flat_map("alerts", results, lambda keyed: notices(keyed[1].alerts)),
        op.flat_map("rejects", results, lambda keyed: notices(keyed[1].rejects)),
    )
