"""Reads the input topics into one backlog a partition, and cuts batches from them."""

import logging
import time
from collections import deque
from itertools import compress

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.journal import Positions
from driftband.dataflows.kafka.patience import Patience
from driftband.dataflows.kafka.scan import LOST, raise_if_lasting
from driftband.dataflows.kafka.topics import Offsets
from driftband.errors import RegistryUnavailable
from driftband.operators.merge import ENOUGH, Backlog, releasable, release
from driftband.schemas.batches import Events, Source, objects
from driftband.schemas.decoding import Decoder
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

# A row's place is its message's offset, then its index among that message's rows.
PLACE_BITS = 16
_ROWS_A_READ = 32_768
_ROWS_HELD = 600_000  # by a topic's partitions that are ahead, before they are paused


class InputLost(Exception):
    """The next offset of some partition is no longer there."""


def input_sides(settings: Settings) -> dict[str, list[str]]:
    """Each input topic and what it holds, labels first."""
    sides: dict[str, list[str]] = {}
    for side in ("labels",) if settings.forecast else ("labels", "predictions"):
        for topic in settings.topics.of(side):  # type: ignore[arg-type]
            sides.setdefault(topic, []).insert(0, side)
    return sides


class _Partition(Backlog):
    def __init__(self, source: Source, position: tuple[int, int], end: int | None) -> None:
        super().__init__()
        self.source, self.handle = objects([source]), TopicPartition(str(source.topic), source.partition or 0)
        self.first_place, self.reported = position  # rows and rejects before these were released earlier
        self.offset = self.first_place >> PLACE_BITS  # the next to read
        self.end, self.high = end, -1
        self.drained = self.paused = False
        self.rejects: deque[Reject] = deque()

    @property
    def position(self) -> tuple[int, int]:
        place = self.next_place
        return max(self.first_place, self.offset << PLACE_BITS) if place is None else place, self.reported

    def take_rejects(self, until: int) -> list[Reject]:
        taken = []
        while self.rejects and (self.rejects[0].offset or 0) < until:
            taken.append(self.rejects.popleft())
        self.reported = max(self.reported, until)
        return taken


class _Topic:
    def __init__(
        self, partitions: list[_Partition], decoder: Decoder, clients: Clients, patience: Patience
    ) -> None:
        self.partitions, self._decoder, self._patience = partitions, decoder, patience
        self.consumer = clients.consumer()
        self.consumer.assign(
            [TopicPartition(p.handle.topic, p.handle.partition, p.offset) for p in partitions]
        )
        self._messages_a_read = 64
        self._pause_at = max(_ROWS_HELD // len(partitions), 4 * ENOUGH)

    def read_if_needed(self) -> None:
        # The watermarks are noted first: what arrives while decoding does not make a live partition a backlog.
        for partition in self.partitions:
            partition.high = self.consumer.get_watermark_offsets(partition.handle, cached=True)[1]
        self._find_ends()
        unfinished = [partition.rows for partition in self.partitions if not partition.at_end]
        if not unfinished or min(unfinished) < ENOUGH:
            self.read()
            self._find_ends()
        self.pause([p.rows > (self._pause_at // 2 if p.paused else self._pause_at) for p in self.partitions])

    def pause(self, wanted: list[bool]) -> None:
        for partition, pause in zip(self.partitions, wanted, strict=True):
            if pause and not partition.paused:
                self.consumer.pause([partition.handle])
            elif partition.paused and not pause:
                self.consumer.resume([partition.handle])
            partition.paused = pause

    def read(self, seconds: float = 0) -> bool:
        messages = self.consumer.consume(self._messages_a_read, seconds)
        if not messages:
            return False
        ends = []
        if any(errors := list(map(Message.error, messages))):
            ends = [message for message in compress(messages, errors) if self._is_end(message)]
            messages = [message for message, error in zip(messages, errors, strict=True) if error is None]
        if messages:
            self._distribute(messages)
        for message in ends:
            partition, offset = self.partitions[message.partition() or 0], message.offset() or 0
            # Transaction markers and compaction leave offsets with no message.
            if offset >= partition.offset:
                partition.offset, partition.drained = min(offset, partition.end or offset), True
        return True

    def _is_end(self, message: Message) -> bool:
        code = message.error().code()  # type: ignore[union-attr]
        if code in LOST:
            raise InputLost
        raise_if_lasting(message)
        return code == KafkaError._PARTITION_EOF

    def _find_ends(self) -> None:
        for partition in self.partitions:
            if partition.end is None:
                partition.at_end = partition.drained or 0 <= partition.high <= partition.offset
            else:
                partition.at_end = partition.offset >= partition.end

    def _distribute(self, messages: list[Message]) -> None:
        count = len(messages)
        numbers = np.fromiter(map(Message.partition, messages), np.int16, count)
        offsets = np.fromiter(map(Message.offset, messages), np.int64, count)
        events, rejects = self._patience.until(lambda: self._decode(messages), "the schema registry")
        self._messages_a_read = max(1, min(_ROWS_A_READ, _ROWS_A_READ * count // max(len(events), 1)))
        for index, reject in rejects:
            partition, offset = self.partitions[numbers[index]], int(offsets[index])
            if offset >= partition.reported and (partition.end is None or offset < partition.end):
                partition.rejects.append(reject.model_copy(update=partition.source[0].locate(offset)))

        origin = events.position
        events.position = offsets[origin]
        places = events.position << PLACE_BITS
        if (origin[1:] == origin[:-1]).any():
            places += np.arange(len(origin)) - origin.searchsorted(origin)
        homes = numbers[origin]
        order = np.argsort(homes, kind="stable")
        events, places = events.take(order), places[order]
        bounds = [0, *np.bincount(homes, minlength=len(self.partitions)).cumsum().tolist()]
        latest = np.full(len(self.partitions), -1)
        latest[numbers] = offsets
        for number in np.flatnonzero(latest >= 0).tolist():
            partition, (start, stop) = self.partitions[number], bounds[number : number + 2]
            end = (
                int(latest[number]) + 1
                if partition.end is None
                else min(int(latest[number]) + 1, partition.end)
            )
            wanted = places[start:stop].searchsorted((partition.first_place, end << PLACE_BITS))
            rows = slice(*(start + wanted).tolist())
            own = events.take(rows)
            own.source = partition.source.repeat(len(own))
            partition.push(own, places[rows])
            partition.offset, partition.drained = max(partition.offset, end), False

    def _decode(self, messages: list[Message]) -> tuple[Events, list[tuple[int, Reject]]] | None:
        def timestamps() -> np.ndarray:
            return np.array([ms if kind else -1 for kind, ms in map(Message.timestamp, messages)], np.int64)

        try:
            return self._decoder.decode(
                list(map(Message.value, messages)), list(map(Message.key, messages)), timestamps
            )
        except RegistryUnavailable:
            time.sleep(1)
            return None


class Inputs:
    def __init__(
        self,
        settings: Settings,
        clients: Clients,
        patience: Patience,
        positions: Positions,
        ends: Offsets | None,
    ) -> None:
        """With `ends`, nothing at or past them is read."""
        self._patience, self._topics = patience, {}
        for topic, sides in input_sides(settings).items():
            stops = (ends or {}).get(topic, []) + [0 if ends else None] * len(positions[topic])
            partitions = [_Partition(Source(topic, n), at, stops[n]) for n, at in enumerate(positions[topic])]
            self._topics[topic] = _Topic(partitions, Decoder(settings, sides), clients, patience)  # type: ignore[arg-type]
        self._partitions = [partition for topic in self._topics.values() for partition in topic.partitions]

    @property
    def positions(self) -> Positions:
        return {
            name: [partition.position for partition in topic.partitions]
            for name, topic in self._topics.items()
        }

    @property
    def caught_up(self) -> bool:
        return all(partition.at_end for partition in self._partitions)

    @property
    def lag(self) -> int:
        return sum(
            max(0, p.high - (p.position[0] >> PLACE_BITS))
            for p in self._partitions
            if not p.drained or p.rows
        )

    def next_batch(self) -> tuple[Events, list[Reject]]:
        """Whatever has arrived and is due, without waiting."""
        for topic in self._topics.values():
            topic.read_if_needed()
        rejects = [
            reject for partition in self._partitions for reject in partition.take_rejects(partition.offset)
        ]
        return release(self._partitions, releasable(self._partitions)), rejects

    def repeat_batch(self, positions: Positions) -> tuple[Events, list[Reject]]:
        """The batch that once ended at `positions`."""
        counts, rejects = [], []
        for name, topic in self._topics.items():
            goals = list(zip(topic.partitions, positions[name], strict=True))
            while any(partition.offset < offset for partition, (_, offset) in goals):
                topic.pause([p.offset >= offset and p.rows > _ROWS_A_READ * 4 for p, (_, offset) in goals])
                self._patience.until(lambda topic=topic: topic.read(0.02) or None)  # type: ignore[misc]
            for partition, (place, offset) in goals:
                counts.append(partition.rows_before_place(place))
                rejects += partition.take_rejects(offset)
        return release(self._partitions, counts), rejects

    def commit(self, positions: Positions, wait: bool = False) -> None:
        """Group offsets are for lag tools only; the journal decides where to resume."""
        for name, topic in self._topics.items():
            offsets = [
                TopicPartition(name, n, place >> PLACE_BITS) for n, (place, _) in enumerate(positions[name])
            ]
            try:
                topic.consumer.commit(offsets=offsets, asynchronous=not wait)  # type: ignore[call-overload]
            except KafkaException as error:
                log.warning("could not commit group offsets: %s", error.args[0].str())

    def close(self) -> None:
        for topic in self._topics.values():
            topic.consumer.close()
