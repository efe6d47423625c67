"""All input topics as one sequence of batches."""

import logging

from confluent_kafka import KafkaException, TopicPartition

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.journal import Positions
from driftband.dataflows.kafka.reader import PLACE_BITS, Partition, TopicReader
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.topics import Offsets
from driftband.formats.decoding import Decoder
from driftband.operators.merge import releasable, release
from driftband.schemas.batches import Events, Source
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

# Small reads are decoded within the processor's cache; large batches spread the cost of the journal and the shards.
_READS_A_BATCH, _ROWS_A_BATCH = 64, 192_000
_FAR_AHEAD = 100_000  # rows


class Inputs:
    def __init__(
        self, settings: Settings, clients: Clients, retry: Retry, positions: Positions, ends: Offsets | None
    ) -> None:
        """With `ends`, nothing at or past them is read."""
        self._retry, self._topics = retry, {}
        for topic, sides in settings.input_sides().items():
            stops = (ends or {}).get(topic, []) + [0 if ends else None] * len(positions[topic])
            partitions = [Partition(Source(topic, n), at, stops[n]) for n, at in enumerate(positions[topic])]
            self._topics[topic] = TopicReader(partitions, Decoder(settings, sides), clients, retry)
        self._partitions = [partition for topic in self._topics.values() for partition in topic.partitions]

    @property
    def positions(self) -> Positions:
        return {name: [partition.position for partition in topic.partitions] for name, topic in self._topics.items()}

    @property
    def caught_up(self) -> bool:
        return all(partition.at_end for partition in self._partitions)

    @property
    def lag(self) -> int:
        return sum(max(0, p.high - (p.position[0] >> PLACE_BITS)) for p in self._partitions if p.rows or not p.at_end)

    def next_batch(self) -> tuple[Events, list[Reject]]:
        """Whatever has arrived and is due, without waiting."""
        due: list[list[Events]] = [[] for _ in self._partitions]
        rows = 0
        for _ in range(_READS_A_BATCH):
            has_more = [topic.read_if_needed() for topic in self._topics.values()]
            for taken, partition, count in zip(due, self._partitions, releasable(self._partitions), strict=True):
                taken += partition.pop(count)
                rows += count
            if not any(has_more) or rows >= _ROWS_A_BATCH:
                break
        rejects = [reject for partition in self._partitions for reject in partition.take_rejects(partition.offset)]
        return Events.concat([events for taken in due for events in taken] or [Events.empty()]), rejects

    def repeat_batch(self, positions: Positions) -> tuple[Events, list[Reject]]:
        """The batch that once ended at `positions`."""
        counts, rejects = [], []
        for name, topic in self._topics.items():
            goals = list(zip(topic.partitions, positions[name], strict=True))
            while any(partition.offset < offset for partition, (_, offset) in goals):
                topic.pause([p.offset >= offset and p.rows > _FAR_AHEAD for p, (_, offset) in goals])
                self._retry.until(lambda topic=topic: topic.read(0.02) or None)  # type: ignore[misc]
            for partition, (place, offset) in goals:
                counts.append(partition.rows_before_place(place))
                rejects += partition.take_rejects(offset)
        return release(self._partitions, counts), rejects

    def commit(self, positions: Positions, wait: bool = False) -> None:
        """Group offsets are for lag tools only; the journal decides where to resume."""
        for name, topic in self._topics.items():
            offsets = [TopicPartition(name, n, place >> PLACE_BITS) for n, (place, _) in enumerate(positions[name])]
            try:
                topic.consumer.commit(offsets=offsets, asynchronous=not wait)  # type: ignore[call-overload]
            except KafkaException as error:
                log.warning("could not commit group offsets: %s", error.args[0].str())

    def close(self) -> None:
        for topic in self._topics.values():
            topic.consumer.close()
