"""Reads and decodes one topic into a backlog for each partition."""

import time
from collections import deque
from itertools import filterfalse, pairwise

import numpy as np
from confluent_kafka import KafkaError, Message, TopicPartition

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.scan import LOST, raise_if_lasting
from driftband.formats.decoding import Decoder
from driftband.formats.decoding.parser import spread
from driftband.operators.merge import ENOUGH, Backlog
from driftband.schemas.batches import Events, Source
from driftband.schemas.columns import objects
from driftband.schemas.notices import Reject

# A row's place is its message's offset, then its index among that message's rows.
PLACE_BITS = 16
_ROWS_A_READ = 4_096
_ROWS_HELD = 600_000  # by a topic's partitions that are ahead, before they are paused
_HIDDEN_SECONDS = 1


class InputLost(Exception):
    """The next offset of some partition is no longer there."""


class Partition(Backlog):
    def __init__(self, source: Source, position: tuple[int, int], end: int | None) -> None:
        super().__init__()
        self.source, self.handle = objects([source]), TopicPartition(str(source.topic), source.partition or 0)
        self.first_place, self.reported = position  # rows and rejects before these were released earlier
        self.offset = self.first_place >> PLACE_BITS  # the next to read
        self.end, self.high = end, -1
        self.drained = self.paused = False
        self.high_when_drained = 0
        self.grew_at: float | None = None
        self.rejects: deque[Reject] = deque()

    @property
    def position(self) -> tuple[int, int]:
        place = self.next_place
        return max(self.first_place, self.offset << PLACE_BITS) if place is None else place, self.reported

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

    def take_rejects(self, until: int) -> list[Reject]:
        taken = []
        while self.rejects and (self.rejects[0].offset or 0) < until:
            taken.append(self.rejects.popleft())
        self.reported = max(self.reported, until)
        return taken


class TopicReader:
    def __init__(self, partitions: list[Partition], decoder: Decoder, clients: Clients, retry: Retry) -> None:
        self.partitions, self._decoder, self._retry = partitions, decoder, retry
        self.consumer = clients.consumer()
        self.consumer.assign([TopicPartition(p.handle.topic, p.handle.partition, p.offset) for p in partitions])
        self._messages_a_read, self._emptied = 64, False
        self._pause_at = max(_ROWS_HELD // len(partitions), 4 * ENOUGH)

    def read_if_needed(self) -> bool:
        """Returns whether it read and the consumer has more."""
        # The watermarks are noted first: what arrives while decoding does not make a live partition a backlog.
        for partition in self.partitions:
            partition.high = self._high(partition)
        self._find_ends()
        unfinished = [partition.rows for partition in self.partitions if not partition.at_end]
        if needed := not unfinished or min(unfinished) < ENOUGH:
            self.read()
            self._find_ends()
        self.pause([p.rows > (self._pause_at // 2 if p.paused else self._pause_at) for p in self.partitions])
        return needed and not self._emptied

    def pause(self, wanted: list[bool]) -> None:
        for partition, pause in zip(self.partitions, wanted, strict=True):
            if pause and not partition.paused:
                self.consumer.pause([partition.handle])
            elif partition.paused and not pause:
                self.consumer.resume([partition.handle])
            partition.paused = pause

    def read(self, seconds: float = 0) -> bool:
        messages = self.consumer.consume(self._messages_a_read, seconds)
        self._emptied = len(messages) < self._messages_a_read
        if not messages:
            return False
        ends = []
        if errors := list(filter(Message.error, messages)):
            ends = list(filter(self._is_end, errors))
            messages = list(filterfalse(Message.error, messages))
        if messages:
            self._distribute(messages)
        for message in ends:
            partition, offset = self.partitions[message.partition() or 0], message.offset() or 0
            # Transaction markers and compaction leave offsets with no message.
            if offset >= partition.offset:
                partition.offset = offset if partition.end is None else min(offset, partition.end)
                partition.drained, partition.grew_at = True, None
                partition.high_when_drained = max(offset, self._high(partition) if self._emptied else 0)
        return True

    def _is_end(self, message: Message) -> bool:
        code = message.error().code()  # type: ignore[union-attr]
        if code in LOST:
            raise InputLost
        raise_if_lasting(message)
        return code == KafkaError._PARTITION_EOF

    def _high(self, partition: Partition) -> int:
        return self.consumer.get_watermark_offsets(partition.handle, cached=True)[1]

    def _find_ends(self) -> None:
        for partition in self.partitions:
            partition.find_end(self._emptied)

    def _distribute(self, messages: list[Message]) -> None:
        count = len(messages)
        numbers = np.fromiter(map(Message.partition, messages), np.int16, count)
        if np.count_nonzero(numbers[1:] != numbers[:-1]) >= len(self.partitions):  # live, the runs are short
            messages, numbers = sorted(messages, key=Message.partition), np.sort(numbers)  # type: ignore[arg-type]
        offsets = np.fromiter(map(Message.offset, messages), np.int64, count)
        events, rejects = self._retry.with_registry(lambda: self._decode(messages))
        self._messages_a_read = max(1, min(_ROWS_A_READ, _ROWS_A_READ * count // max(len(events), 1)))
        for index, reject in rejects:
            partition, offset = self.partitions[numbers[index]], int(offsets[index])
            if offset >= partition.reported and (partition.end is None or offset < partition.end):
                partition.rejects.append(reject.model_copy(update=partition.source[0].locate(offset)))

        origin = events.position
        events.position = offsets[origin]
        places = events.position << PLACE_BITS
        if (origin[1:] == origin[:-1]).any():
            places += spread(offsets, np.bincount(origin, minlength=count))[1]
        edges = np.array([0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), count])
        for last, (start, stop) in zip(edges[1:] - 1, pairwise(origin.searchsorted(edges).tolist()), strict=True):
            partition, end = self.partitions[numbers[last]], int(offsets[last]) + 1
            end = end if partition.end is None else min(end, partition.end)
            wanted = places[start:stop].searchsorted((partition.first_place, end << PLACE_BITS))
            rows = slice(*(start + wanted).tolist())
            own = events.take(rows)
            own.source = partition.source.repeat(len(own))
            partition.push(own, places[rows])
            partition.offset, partition.drained = max(partition.offset, end), False

    def _decode(self, messages: list[Message]) -> tuple[Events, list[tuple[int, Reject]]]:
        def timestamps() -> np.ndarray:
            return np.array([ms if kind else -1 for kind, ms in map(Message.timestamp, messages)], np.int64)

        values = list(map(Message.value, messages))
        return self._decoder.decode(values, lambda: list(map(Message.key, messages)), timestamps)
