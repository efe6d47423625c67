"""One process's shards, and the two steps that advance and store them.

They are two steps because Bytewax rewrites a key's whole state in every epoch that touches it. `advance` is touched
all the time and stores nothing; `store` is touched only when the source asks for a save. Both use the shard's key,
so they run in the same process.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from bytewax.operators import StatefulBatchLogic

from driftband.dataflows.engine import reported
from driftband.dataflows.kafka.parcels import Parcel
from driftband.dataflows.kafka.sink import Delivery
from driftband.dataflows.samples import Samples
from driftband.dataflows.warm_start import load_calibration
from driftband.operators.shard import Shard
from driftband.schemas.batches import Books, Results
from driftband.schemas.settings import Settings
from driftband.schemas.stored import DamagedState, seal, unseal

log = logging.getLogger(__name__)
_UNJOINED_BEFORE_WARNING = 10


class Save(NamedTuple):
    shard: int
    envelope: dict[str, Any]


@dataclass
class _Standing:
    number: int  # of the last journal entry applied
    settings: str


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.shards: dict[int, Shard] = {}
        self.observers: list[Callable[[Results], None]] = []
        self._standings: dict[int, _Standing] = {}
        self._warm: list[dict[str, Any] | None] = []
        self._samples: Samples | None = Samples()

    def load(self, envelope: dict[str, Any]) -> int:
        index, number, settings, snapshot = unseal(envelope, "a snapshot")
        self._build(index, number, settings, snapshot)
        return index

    def envelope(self, index: int) -> dict[str, Any]:
        standing = self._standings[index]
        return seal((index, standing.number, standing.settings, self.shards[index].snapshot()))

    def retire(self, index: int) -> None:
        self.shards[index] = _Remains(self.shards[index])  # type: ignore[assignment]
        self._announce(index)

    def handle(self, parcel: Parcel) -> Iterator[Delivery | Save]:
        index = parcel.shard
        if parcel.loaded > (self._standings[index].number if index in self.shards else 0):
            raise DamagedState("a snapshot is missing")
        if index not in self.shards:
            self._warm = self._warm or load_calibration(self._settings.state.warm_start)
            self._build(index, 0, parcel.settings, self._warm[index])
        standing = self._standings[index]
        if parcel.number <= standing.number and not parcel.save:
            return  # saved after this entry, and so after its output was delivered
        if parcel.settings != standing.settings:
            self._build(index, standing.number, parcel.settings, self.shards[index].snapshot())
        shard = self.shards[index]
        self._standings[index].number = parcel.number
        if parcel.save:
            yield Save(index, self.envelope(index))
        elif parcel.events is not None or parcel.rejects:
            results = (
                Results(index, shard.books()) if parcel.events is None else shard.process(parcel.events, parcel.clock)
            )
            results.rejects += parcel.rejects
            self._warn_if_nothing_joins(parcel, results)
            for observe in self.observers:
                observe(results)
            yield Delivery(results, parcel.settings, parcel.marks)

    def _build(self, index: int, number: int, settings: str, snapshot: dict[str, Any] | None) -> None:
        self.shards[index] = Shard(index, self._settings.as_decided(settings), snapshot)
        self._standings[index] = _Standing(number, settings)
        self._announce(index)

    def _announce(self, index: int) -> None:
        """Observers take up a new shard, and let go of the old, when they next hear of it."""
        for observe in self.observers:
            observe(Results(index, self.shards[index].books()))

    def _warn_if_nothing_joins(self, parcel: Parcel, results: Results) -> None:
        if self._samples is None or parcel.events is None:
            return
        self._samples.observe(parcel.events)
        if results.books.predictions_matched:
            self._samples = None
        elif not len(parcel.events) or len(parcel.events) > _UNJOINED_BEFORE_WARNING:
            books = sum((shard.books() for shard in self.shards.values()), Books())
            if min(books.predictions, books.labels) >= _UNJOINED_BEFORE_WARNING and not books.predictions_matched:
                log.warning("so far %s", self._samples.nothing_joins())
                self._samples = None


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

    def __reduce__(self) -> tuple[Any, ...]:
        envelope = self._worker.envelope(self._shard)
        self._worker.retire(self._shard)
        return dict, (envelope,)


class _Remains:
    """What observers may still ask of a shard that has been stored for the last time."""

    def __init__(self, shard: Shard) -> None:
        books, standings, alerts = shard.books(), shard.standings(), shard.open_alerts()
        self.index = shard.index
        self.books, self.standings, self.open_alerts = lambda: books, lambda: standings, lambda: alerts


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
