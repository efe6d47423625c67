"""One process's share of the input. It holds no state: it reads, decodes, and sends each worker its streams' rows."""

import logging
from collections import deque
from collections.abc import Sequence

from confluent_kafka import KafkaException, TopicPartition

from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.journal import Offsets, Tail
from driftband.dataflows.kafka.reader import Chunk, Partition, TopicReader
from driftband.dataflows.kafka.topics import offsets_of
from driftband.dataflows.startup import Plan
from driftband.formats.decoding import Decoder
from driftband.operators.processor import Routing

log = logging.getLogger(__name__)

# Bytewax's queues have no bound. So a partition is read only so far ahead of the slowest worker's journal.
_BYTES_AHEAD, _LEAST_BYTES_AHEAD = 2**27, 2**21  # over all partitions, and for each
_READS_A_BATCH = 48  # large batches spread the cost of a transaction


class _Window:
    """What was sent of one partition, and is not yet in every worker's journal."""

    def __init__(self, offset: int, workers: int) -> None:
        self.taken = [offset] * workers
        self.sent: deque[tuple[int, int]] = deque()  # each chunk's end and size
        self.size = 0

    def advance(self, worker: int, offset: int) -> None:
        self.taken[worker] = max(self.taken[worker], offset)
        slowest = min(self.taken)
        while self.sent and self.sent[0][0] <= slowest:
            self.size -= self.sent.popleft()[1]


class Source:
    def __init__(self, kafka: Connection, plan: Plan, process: int) -> None:
        sides, self._workers = kafka.settings.input_sides(), plan.workers
        self._routing = Routing.of(kafka.settings)
        everyones = offsets_of({topic: plan.positions[topic] for topic in sides})
        own = [
            Partition(t, n, at, plan.ends[t][n] if plan.ends else None)
            for t, n, at in everyones[process :: plan.workers]
        ]
        self._windows = {(p.topic, p.number): _Window(p.offset, plan.workers) for p in own}
        self._room = max(_BYTES_AHEAD // len(everyones), _LEAST_BYTES_AHEAD)
        self._readers = [
            TopicReader(partitions, Decoder(kafka.settings, sides[topic], topic), kafka.clients)
            for topic in sides
            if (partitions := [partition for partition in own if partition.topic == topic])
        ]
        self._tail = Tail(kafka, plan.journal_end) if own and plan.workers > 1 else None
        self._partitions, self._committed = own, list[TopicPartition]()
        self._chunks: list[Chunk] = []  # kept here, so that a failure of the registry loses none

    @property
    def lag(self) -> int:
        return sum(
            max(0, p.high - min(self._windows[p.topic, p.number].taken)) for p in self._partitions if not p.at_end
        )

    def advance(self, worker: int, offsets: Offsets) -> None:
        for topic, number, offset in offsets:
            if window := self._windows.get((topic, number)):
                window.advance(worker, offset)

    def read(self) -> list[Sequence[Chunk]]:
        """Whatever has arrived, for each worker, without waiting."""
        self._follow()
        for _ in range(max(_READS_A_BATCH // len(self._readers or [0]) // self._workers, 1)):
            if not any([self._read(reader) for reader in self._readers]):
                break
        chunks, self._chunks = self._chunks, []
        return list(zip(*(chunk.split(self._workers, self._routing) for chunk in chunks), strict=True))

    def commit(self, wait: bool = False) -> None:
        """Group offsets are for lag tools only; the journal decides where to resume."""
        offsets = [TopicPartition(*place, min(window.taken)) for place, window in self._windows.items()]
        if offsets and (wait or [p.offset for p in offsets] != [p.offset for p in self._committed]):
            try:
                self._readers[0].consumer.commit(offsets=offsets, asynchronous=not wait)  # type: ignore[call-overload]
                self._committed = offsets
            except KafkaException as error:
                log.warning("could not commit group offsets: %s", error.args[0].str())

    def close(self, offsets: Offsets) -> None:
        """Every worker has got as far as `offsets`."""
        for worker in range(self._workers):
            self.advance(worker, offsets)
        self.commit(wait=True)
        for client in filter(None, [self._tail, *(reader.consumer for reader in self._readers)]):
            client.close()

    def _follow(self) -> None:
        for entry in self._tail.read() if self._tail else ():
            self.advance(entry.worker, entry.offsets)

    def _read(self, reader: TopicReader) -> bool:
        """Returns whether it read and there is more."""
        reader.look()
        windows = [(p, self._windows[p.topic, p.number]) for p in reader.partitions.values()]
        # Pausing throws away what the client has fetched, so a topic that is ahead as a whole is just left unread.
        unfinished = [window.size for p, window in windows if not p.at_end]
        if needed := not unfinished or min(unfinished) < self._room / 2:
            for partition, window in windows:
                reader.pause(partition, window.size > (self._room / 2 if partition.paused else 2 * self._room))
        for chunk in (chunks := reader.progress(reader.read() if needed else [])):
            window = self._windows[chunk.topic, chunk.partition]
            window.sent.append((chunk.end, chunk.size))
            window.size += chunk.size
        self._chunks += chunks
        return needed and reader.has_more
