"""One process's shards, and what each does with a parcel."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from driftband.dataflows.kafka.parcels import Parcel
from driftband.dataflows.kafka.sink import Delivery
from driftband.dataflows.samples import Samples
from driftband.dataflows.warm_start import load_calibration
from driftband.errors import UserError
from driftband.formats.stored import DamagedState, seal, unseal
from driftband.operators.shard import Shard
from driftband.operators.shard.view import LastView, ShardView
from driftband.schemas.batches import Results, Totals
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)
_UNJOINED_BEFORE_WARNING = 10
_LARGEST_SNAPSHOT = 990_000_000  # SQLite takes a billion bytes in one value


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
        self._shards: dict[int, Shard] = {}
        self.views: dict[int, ShardView] = {}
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
        envelope = seal((index, standing.number, standing.settings, self._shards[index].snapshot()))
        if len(envelope["head"]) + sum(map(len, envelope["arrays"])) > _LARGEST_SNAPSHOT:
            raise UserError(
                "a shard has outgrown the 1 GB that Bytewax can store; split the streams between new pipelines, "
                "or start one with fewer levels or a lower state.max_streams"
            )
        return envelope

    def retire(self, index: int) -> dict[str, Any]:
        """Its last envelope. Only a view of the shard stays."""
        envelope = self.envelope(index)
        self.views[index] = LastView(self._shards.pop(index))
        return envelope

    def handle(self, parcel: Parcel) -> Iterator[Delivery | Save]:
        index = parcel.shard
        if parcel.loaded > (self._standings[index].number if index in self._shards else 0):
            raise DamagedState("a snapshot is missing")
        if index not in self._shards:
            self._warm = self._warm or load_calibration(self._settings.state.warm_start)
            self._build(index, 0, parcel.settings, self._warm[index])
        standing = self._standings[index]
        if parcel.number <= standing.number and not parcel.save:
            return  # saved after this entry, and so after its output was delivered
        if parcel.settings != standing.settings:
            self._build(index, standing.number, parcel.settings, self._shards[index].snapshot())
        shard = self._shards[index]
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
        self.views[index] = self._shards[index] = Shard(index, self._settings.as_decided(settings), snapshot)
        self._standings[index] = _Standing(number, settings)
        for observe in self.observers:  # they take up a new shard when they next hear of it
            observe(Results(index, self._shards[index].books()))

    def _warn_if_nothing_joins(self, parcel: Parcel, results: Results) -> None:
        if self._samples is None or parcel.events is None:
            return
        self._samples.observe(parcel.events)
        if results.books.predictions_matched:
            self._samples = None
        elif not len(parcel.events) or len(parcel.events) > _UNJOINED_BEFORE_WARNING:
            books = sum((shard.books() for shard in self._shards.values()), Totals())
            if min(books.predictions, books.labels) >= _UNJOINED_BEFORE_WARNING and not books.predictions_matched:
                log.warning("so far %s", self._samples.nothing_joins())
                self._samples = None
