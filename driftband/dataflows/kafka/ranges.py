"""Reads the input of journal entries again."""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial

from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.journal import Offsets
from driftband.dataflows.kafka.reader import Chunk, Partition, TopicReader
from driftband.dataflows.kafka.topics import Position
from driftband.formats.decoding import Decoder
from driftband.schemas.settings import Settings

_BYTES_AHEAD = 2**26  # that a topic's partitions hold, of later entries, before they are paused


class Ranges:
    def __init__(
        self, kafka: Connection, settings: Settings, positions: dict[str, Position], steps: Sequence[Offsets]
    ) -> None:
        """It reads from `positions` up to each of `steps` in turn. What is no longer in Kafka is passed over."""
        self._retry, self._readers = kafka.retry, dict[str, TopicReader]()
        self._chunks: dict[tuple[str, int], deque[Chunk]] = defaultdict(deque)
        cuts: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for topic, number, offset in (moved for step in reversed(steps) for moved in step):
            cuts[topic][number].append(offset)
        layouts = kafka.topics.layouts(cuts.keys() & kafka.topics.names() & settings.input_sides().keys())
        starts, ends = kafka.topics.starts(layouts), kafka.topics.ends(layouts)
        for topic in (topic for topic, layout in layouts.items() if layout.id == positions[topic].id):
            partitions = []
            for number, offsets in cuts[topic].items():
                end = min(offsets[0], ends[topic][number])
                start = min(max(positions[topic].offsets[number], starts[topic][number]), ends[topic][number])
                partitions.append(Partition(topic, number, start, end))
                partitions[-1].cuts = offsets
            decoder = Decoder(settings, settings.input_sides()[topic], topic)
            self._readers[topic] = TopicReader(partitions, decoder, kafka.clients)

    def read(self, step: Offsets) -> list[Chunk]:
        taken = []
        for topic, number, offset in step:
            if reader := self._readers.get(topic):
                wanted, chunks = reader.partitions[number], self._chunks[topic, number]
                while wanted.offset < min(offset, wanted.end or 0):
                    self._read_more(topic, reader, wanted)
                while chunks and chunks[0].end <= offset:
                    taken.append(chunks.popleft())
        return taken

    def close(self) -> None:
        for reader in self._readers.values():
            reader.consumer.close()

    def _read_more(self, topic: str, reader: TopicReader, wanted: Partition) -> None:
        for number, partition in reader.partitions.items():
            ahead = sum(chunk.size for chunk in self._chunks[topic, number]) * len(reader.partitions)
            full = ahead > (_BYTES_AHEAD / 2 if partition.paused else _BYTES_AHEAD)
            reader.pause(partition, partition is not wanted and (full or partition.offset >= (partition.end or 0)))
        offset = wanted.offset

        def attempt() -> list[Chunk] | None:
            chunks = self._retry.with_registry(partial(reader.read, nap=True))
            return chunks if chunks or wanted.offset > offset else None

        for chunk in self._retry.until(attempt):
            self._chunks[topic, chunk.partition].append(chunk)
