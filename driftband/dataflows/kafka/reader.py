"""Reads and decodes some partitions of one topic into chunks."""

import time
from dataclasses import dataclass, field, replace
from itertools import filterfalse, pairwise

import numpy as np
from confluent_kafka import KafkaError, Message, TopicPartition

from driftband.dataflows.kafka.clients import GATHERING, LOST, Clients, consume, raise_if_lasting
from driftband.formats.decoding import Decoder
from driftband.operators.processor import Routing
from driftband.schemas.batches import Events
from driftband.schemas.columns import NO_TIME
from driftband.schemas.notices import Reject

# Small reads are decoded within the processor's cache. The limit on bytes also bounds the rows and rejects of one.
_MESSAGES_A_READ, _BYTES_A_READ = 4_096, 2**19
_ROW_BYTES, _REJECT_BYTES = 64, 1_000  # in memory, beside their text
_HIDDEN_SECONDS = 1
_UNREADABLE = "the batch at this offset cannot be decompressed within the client's receive.message.max.bytes"


class InputLost(Exception):
    """The next offset of some partition is no longer there."""


@dataclass(slots=True)
class Chunk:
    """A run of one partition's messages, which ends where the next begins. One with none only tells of progress."""

    topic: str
    partition: int
    end: int
    time: int  # the median, by which the partitions are kept in step
    watermark: int  # no later row should be before this
    at_end: bool = False
    messages: int = 0
    size: int = 0  # the bytes that it takes in memory, over all workers
    events: Events = field(default_factory=Events.empty)
    rejects: list[Reject] = field(default_factory=list)

    def split(self, workers: int, routing: Routing) -> list["Chunk"]:
        """Each worker's share. Rejects are dealt out by their offsets, since some have no stream."""
        if workers == 1:
            return [self]
        return [
            replace(self, events=events, rejects=[r for r in self.rejects if (r.offset or 0) % workers == worker])
            for worker, events in enumerate(routing.route(self.events, workers))
        ]


class Partition:
    def __init__(self, topic: str, number: int, offset: int, end: int | None) -> None:
        """With an `end`, nothing at or past it is read."""
        self.topic, self.number, self.offset, self.end = topic, number, offset, end
        self.cuts: list[int] = []  # offsets at which a chunk must end, the first last
        self.high, self.high_when_drained = -1, 0
        self.at_end = self.drained = self.paused = self.sought = False
        self.grew_at: float | None = None
        self.told = offset, False  # the offset and `at_end` of its last chunk
        self._time = self._watermark = self._last = NO_TIME
        self._lateness = 0

    def chunk(self, events: Events | None = None) -> Chunk:
        """Its watermark trails by the most that a row has been late since the partition was last at its end."""
        if events is not None and len(ts := events.ts):
            times = np.concatenate([[ts[0] if self._last == NO_TIME else self._last], ts])
            if (times[1:] < times[:-1]).any():
                self._lateness = max(self._lateness, int((np.maximum.accumulate(times) - times).view(np.uint64).max()))
                ts = np.partition(ts, len(ts) // 2)
            self._time, self._last = int(ts[len(ts) // 2]), int(times[-1])
            self._watermark = max(int(times[-2:].min()) - self._lateness, NO_TIME)  # one wild time moves it little
        return Chunk(self.topic, self.number, self.offset, self._time, self._watermark, events=events or Events.empty())

    def find_end(self, emptied: bool) -> None:
        """`emptied` says that the consumer had nothing more to give."""
        if self.end is not None:
            self.at_end = self.offset >= self.end
        elif self.drained and self.high > self.high_when_drained:
            # It has grown. If nothing comes of that, an open transaction is hiding the records.
            self.grew_at = self.grew_at or time.monotonic()
            self.at_end = emptied and time.monotonic() - self.grew_at > _HIDDEN_SECONDS
        else:
            self.at_end = self.drained or 0 <= self.high <= self.offset
        if self.at_end:
            self._lateness = 0


class TopicReader:
    def __init__(self, partitions: list[Partition], decoder: Decoder, clients: Clients) -> None:
        self.partitions, self._decoder = {partition.number: partition for partition in partitions}, decoder
        self._handles = {p.number: TopicPartition(p.topic, p.number) for p in partitions}
        self.consumer = clients.consumer(fetching=GATHERING)
        self.consumer.assign([TopicPartition(p.topic, p.number, p.offset) for p in partitions])
        self._unread: list[Message] = []  # consumed, and not yet decoded
        self._emptied = False

    @property
    def has_more(self) -> bool:
        return bool(self._unread) or not self._emptied

    def look(self) -> None:
        """Note how far the partitions reach. Done before reading, what arrives meanwhile does not make a backlog."""
        for number, partition in self.partitions.items():
            partition.high = self._high(number)

    def pause(self, partition: Partition, wanted: bool) -> None:
        if wanted != partition.paused:
            (self.consumer.pause if wanted else self.consumer.resume)([self._handles[partition.number]])
            partition.paused, partition.sought = wanted, False

    def read(self, nap: bool = False) -> list[Chunk]:
        """Raises `RegistryUnavailable`, after which it may be called again."""
        if not self._unread:
            self._unread = (
                consume(self.consumer, _MESSAGES_A_READ) if nap else self.consumer.consume(_MESSAGES_A_READ, 0)
            )
            self._emptied = len(self._unread) < _MESSAGES_A_READ
        messages = self._unread
        if (size := sum(map(len, messages))) > _BYTES_A_READ:
            sizes = np.fromiter(map(len, messages), int).cumsum()
            messages = messages[: 1 + sizes.searchsorted(_BYTES_A_READ)]
            size = int(sizes[len(messages) - 1])
        notices = list(filter(Message.error, messages))
        records = list(filterfalse(Message.error, messages)) if notices else messages
        chunks = self._chunks(records, size / len(records)) if records else []
        self._unread = self._unread[len(messages) :]
        # The client repeats an error until it is dealt with.
        distinct = {(m.partition(), m.offset(), m.error().code()): m for m in notices}  # type: ignore[union-attr]
        return chunks + [chunk for message in distinct.values() for chunk in self._heed(message)]

    def progress(self, chunks: list[Chunk]) -> list[Chunk]:
        """These, just read, and one more for each partition that has other news."""
        last = {chunk.partition: chunk for chunk in chunks}
        for number, partition in self.partitions.items():
            partition.find_end(not self.has_more)
            if number in last:
                last[number].end, last[number].at_end = partition.offset, partition.at_end
            elif partition.told != (partition.offset, partition.at_end):
                chunks.append(replace(partition.chunk(), at_end=partition.at_end))
            partition.told = partition.offset, partition.at_end
        return chunks

    def _high(self, number: int) -> int:
        return self.consumer.get_watermark_offsets(self._handles[number], cached=True)[1]

    def _heed(self, message: Message) -> list[Chunk]:
        code, offset = message.error().code(), message.offset() or 0  # type: ignore[union-attr]
        if code in LOST:
            raise InputLost
        if code not in (KafkaError._PARTITION_EOF, KafkaError._BAD_COMPRESSION):
            raise_if_lasting(message)
            return []
        partition = self.partitions[message.partition() or 0]
        if code == KafkaError._BAD_COMPRESSION:
            return self._skip(partition, offset)
        # Transaction markers and compaction leave offsets with no message.
        if offset >= partition.offset:
            partition.offset = offset if partition.end is None else min(offset, partition.end)
            partition.drained, partition.grew_at = True, None
            partition.high_when_drained = max(offset, 0 if self.has_more else self._high(partition.number))
        return []

    def _skip(self, partition: Partition, batch: int) -> list[Chunk]:
        """The client would fail on this batch for ever. It goes on one offset further, until it is past the batch."""
        within = batch >= partition.offset or partition.sought  # or else a resume has gone back over it
        offset, partition.sought = max(batch, partition.offset), True
        if partition.end is not None and offset >= partition.end:
            partition.offset = partition.end
            return []
        partition.offset, partition.drained = offset + within, False
        self.consumer.seek(TopicPartition(partition.topic, partition.number, partition.offset))
        self._unread = [message for message in self._unread if message.partition() != partition.number]
        if not within:
            return []
        reject = Reject(reason=_UNREADABLE, topic=partition.topic, partition=partition.number, offset=offset)
        return [replace(partition.chunk(), messages=1, size=_REJECT_BYTES, rejects=[reject])]

    def _chunks(self, messages: list[Message], mean_bytes: float) -> list[Chunk]:
        count = len(messages)
        numbers = np.fromiter(map(Message.partition, messages), np.int32, count)
        if np.count_nonzero(numbers[1:] != numbers[:-1]) >= len(self.partitions):  # live, the runs are short
            messages, numbers = sorted(messages, key=Message.partition), np.sort(numbers)  # type: ignore[arg-type]
        offsets = np.fromiter(map(Message.offset, messages), np.int64, count)
        values = list(map(Message.value, messages))

        def timestamps() -> np.ndarray:
            return np.array([ms if kind else -1 for kind, ms in map(Message.timestamp, messages)], np.int64)

        events, rejects = self._decoder.decode(values, lambda: list(map(Message.key, messages)), timestamps)
        origin, events.position = events.position, offsets[events.position]
        refused, chunks = np.array([index for index, _ in rejects], int), []
        for first, last in pairwise([0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), count]):
            partition = self.partitions[int(numbers[first])]
            for start, stop in pairwise(self._edges(partition, offsets, first, last)):
                partition.offset, partition.drained = int(offsets[stop - 1]) + 1, False
                chunk = partition.chunk(events.take(slice(*origin.searchsorted((start, stop)).tolist())))
                for index, reject in rejects[slice(*refused.searchsorted((start, stop)).tolist())] if rejects else ():
                    reject.topic, reject.partition, reject.offset = chunk.topic, chunk.partition, int(offsets[index])
                    chunk.rejects.append(reject)
                chunk.messages = stop - start
                chunk.size = int(mean_bytes * chunk.messages) + _ROW_BYTES * len(chunk.events)
                chunk.size += _REJECT_BYTES * len(chunk.rejects)
                chunks.append(chunk)
            if partition.end is not None and offsets[last - 1] >= partition.end:
                partition.offset = partition.end
        return chunks

    def _edges(self, partition: Partition, offsets: np.ndarray, first: int, last: int) -> list[int]:
        """Where to cut a run of one partition's messages. Those past its end are left out."""
        if partition.end is None:
            return [first, last]
        cuts = []
        while partition.cuts and partition.cuts[-1] <= offsets[last - 1]:
            cuts.append(partition.cuts.pop())
        return sorted({first, *(first + offsets[first:last].searchsorted([*cuts, partition.end])).tolist()})
