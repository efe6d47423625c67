"""The journal: how each worker cut its input into batches.

A batch's transaction begins with its entry, which is in Kafka before any of its output is sent. So an entry that was
committed says "published", and one that was aborted says how to make the very same output again. Everything after
the entry is deterministic, and a restart needs to read no output.
"""

from collections.abc import Iterator

import msgspec
from confluent_kafka import TopicPartition

from driftband.dataflows.kafka.connection import Connection
from driftband.schemas.batches import Clock
from driftband.schemas.commands import Command

Offsets = list[tuple[str, int, int]]  # a topic, a partition, and its next offset


class Entry(msgspec.Struct):
    format: int  # 0.1.0 reads this, and refuses to run
    worker: int
    number: int
    offsets: Offsets  # of the partitions that moved
    messages: int  # in those ranges, of all workers' streams
    watermark: int
    clock: Clock | None
    commands: list[Command] = []  # obeyed before the batch
    next_command: int = 0  # the offset after them
    defers_outcomes: bool = False  # they go with those of a later batch


_decode = msgspec.json.Decoder(Entry).decode


def read_entries(kafka: Connection, start: int, end: int, committed: bool) -> Iterator[Entry]:
    return (_decode(message.value() or b"") for message in kafka.scan(kafka.journal, start, end, committed=committed))


class Tail:
    """New entries as they come, from which a reader learns how far the other workers have got."""

    def __init__(self, kafka: Connection, start: int) -> None:
        self._consumer = kafka.clients.consumer(committed=False, rules={"auto.offset.reset": "earliest"})
        self._consumer.assign([TopicPartition(kafka.journal, 0, start)])

    def read(self) -> list[Entry]:
        return [_decode(message.value() or b"") for message in self._consumer.consume(10_000, 0) if not message.error()]

    def close(self) -> None:
        self._consumer.close()
