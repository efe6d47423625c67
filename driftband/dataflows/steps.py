"""The two Bytewax steps that advance a worker's shards and store them.

They are two steps because Bytewax rewrites a key's whole state in every epoch that touches it. `advance` is touched
all the time and stores nothing; `store` is touched only when the source asks for a save. Both use the shard's key,
so they run in the same process.
"""

from collections.abc import Iterable
from typing import Any

from bytewax.operators import StatefulBatchLogic

from driftband.dataflows.engine import reported
from driftband.dataflows.kafka.parcels import Parcel
from driftband.dataflows.kafka.sink import Delivery
from driftband.dataflows.worker import Save, Worker


class Advance(StatefulBatchLogic[Parcel, Delivery | Save, None]):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    @reported
    def on_batch(self, values: list[Parcel]) -> tuple[Iterable[Delivery | Save], bool]:
        return [item for parcel in values for item in self._worker.handle(parcel)], self.RETAIN

    def snapshot(self) -> None:
        return None


class _SealedWhenPickled:
    """At the end Bytewax holds every shard's snapshot at once, so each shard gives up its memory in turn."""

    def __init__(self, worker: Worker, shard: int) -> None:
        self._worker, self._shard = worker, shard

    @reported
    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self._worker.retire(self._shard),)


class Store(StatefulBatchLogic[Any, Any, Any]):
    @reported
    def __init__(self, worker: Worker, stored: Any) -> None:
        self._worker, self._envelope = worker, None
        if stored is not None:
            self._shard = worker.load(stored)

    def on_batch(self, values: list[Any]) -> tuple[Iterable[Any], bool]:
        self._shard, self._envelope = values[-1]
        return (), self.RETAIN

    def snapshot(self) -> Any:
        """Called after a save was handed over, and for every key when the input ends."""
        envelope, self._envelope = self._envelope, None
        return envelope or _SealedWhenPickled(self._worker, self._shard)

    def on_eof(self) -> tuple[Iterable[Any], bool]:
        self._envelope = None
        return (), self.RETAIN
