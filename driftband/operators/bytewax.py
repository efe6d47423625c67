"""The operator to put in your own Bytewax dataflow."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import bytewax.operators as op
from bytewax.dataflow import Stream, operator
from bytewax.inputs import DynamicSource, StatelessSourcePartition

from driftband.operators.merge import in_time_order
from driftband.operators.shard import SHARDS, Shard, route
from driftband.operators.shard.routing import SHARD_KEYS
from driftband.schemas.batches import Clock, Events, Results
from driftband.schemas.decoding import Decoder
from driftband.schemas.encoding import plain_events
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings
from driftband.schemas.stored import seal, unseal


@dataclass(frozen=True)
class Calibrated:
    """The streams that `calibrate` returns."""

    intervals: Stream[Any]
    outcomes: Stream[Any]
    alerts: Stream[Any]
    rejects: Stream[Any]


class _WakeUp(DynamicSource[None]):
    """One item at every start.

    After a crash Bytewax may keep a snapshot from an epoch that never completed. Unless that key is written again
    at once, a later restart loads it beside older offsets and applies input twice.
    """

    def build(self, step_id: str, worker_index: int, worker_count: int) -> StatelessSourcePartition[None]:
        return _Once([None] if worker_index == 0 else [])


class _Once(StatelessSourcePartition[None]):
    def __init__(self, items: list[None]) -> None:
        self._batches = iter([items])

    def next_batch(self) -> list[None]:
        return next(self._batches)


class _StoredShard(op.StatefulBatchLogic[tuple[int, Any], Results, Any]):
    def __init__(self, settings: Settings, stored: Any) -> None:
        self._settings, self._shard = settings, None
        if stored is not None:
            index, snapshot = unseal(stored, "the recovery store")
            self._shard = Shard(index, settings, snapshot)

    def on_batch(self, values: list[tuple[int, Any]]) -> tuple[Iterable[Results], bool]:
        self._shard = shard = self._shard or Shard(values[0][0], self._settings)
        events = in_time_order([item for _, item in values if isinstance(item, Events)])
        clocks = [item for _, item in values if isinstance(item, Clock)]
        results = [shard.process(events, clocks[0] if clocks else None)]
        results += [shard.process(Events.empty(), clock) for clock in clocks[1:]]
        results[0].rejects += [item for _, item in values if isinstance(item, Reject)]
        return results, self.RETAIN

    def snapshot(self) -> Any:
        return self._shard and seal((self._shard.index, self._shard.snapshot()))


def _to_shards(decoder: Decoder | None, items: list[Any]) -> Iterator[tuple[str, tuple[int, Any]]]:
    batches, plain, keys = [], [], []
    for item in items:
        if type(item) is dict:
            plain.append(item)
            keys.append(None)
        elif isinstance(item, Events):
            batches.append(item)
        elif decoder is None or isinstance(item, Clock):
            yield from ((SHARD_KEYS[shard], (shard, item)) for shard in range(SHARDS))
        else:
            key, event = item if isinstance(item, tuple) and len(item) == 2 else (None, item)
            plain.append(event)
            keys.append(key)
    if decoder and plain:
        events, rejects = decoder.from_objects(plain, keys)
        batches.append(events)
        yield from ((SHARD_KEYS[0], (0, reject)) for _, reject in rejects)
    for events in batches:
        yield from ((SHARD_KEYS[shard], (shard, part)) for shard, part in route(events))


@operator
def calibrate(
    step_id: str,
    predictions: Stream[Any],
    labels: Stream[Any],
    settings: Settings | None = None,
    batches: bool = False,
) -> Calibrated:
    """Join predictions with their labels, and emit intervals, outcomes, alerts and rejects.

    Items may be dicts, `Prediction` and `Label` models, `(stream, event)` pairs, or `Events` column batches. A
    `Clock` item on either input lets the `labels` alert fire in total silence. Items that arrive together are
    put in time order; across arrivals, the order is the dataflow's.

    Intervals and outcomes come out as dicts, or as column batches with `batches=True`. Alerts and rejects are
    dicts either way. State takes part in Bytewax's recovery.
    """
    chosen = settings or Settings()

    def parcels(name: str, up: Stream[Any], decoder: Decoder | None) -> Stream[Any]:
        return op.flat_map_batch(f"route_{name}", up, lambda items: _to_shards(decoder, items))

    routed = op.merge(
        "merge",
        parcels("predictions", predictions, Decoder(chosen, ["predictions"])),
        parcels("labels", labels, Decoder(chosen, ["labels"])),
        parcels("wake_up", op.input("wake_up", predictions.flow(), _WakeUp()), None),
    )
    results = op.stateful_batch("shards", routed, lambda stored: _StoredShard(chosen, stored))

    def columns(found: list[Any]) -> list[Any]:
        return found if batches else [event for batch in found for event in plain_events(batch)]

    def notices(found: list[Any]) -> list[Any]:
        return [notice.model_dump(exclude_none=True) for notice in found]

    return Calibrated(
        op.flat_map("intervals", results, lambda keyed: columns(keyed[1].intervals)),
        op.flat_map("outcomes", results, lambda keyed: columns(keyed[1].chosen_outcomes(chosen.outcomes))),
        op.flat_map("alerts", results, lambda keyed: notices(keyed[1].alerts)),
        op.flat_map("rejects", results, lambda keyed: notices(keyed[1].rejects)),
    )
