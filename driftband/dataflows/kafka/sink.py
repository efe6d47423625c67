"""The sink: publishes at once, and holds each epoch open until Kafka has acknowledged all of it."""

from collections import deque
from functools import partial
from itertools import compress, repeat
from operator import length_hint
from typing import NamedTuple

import numpy as np
from bytewax.outputs import FixedPartitionedSink, StatefulSinkPartition
from confluent_kafka import KafkaError, KafkaException, Message

from driftband.dataflows.engine import reported
from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.scan import scan
from driftband.dataflows.kafka.topics import Offsets, Topics
from driftband.errors import DriftbandError
from driftband.formats.encoding import Encoder
from driftband.formats.stored import SHARDS
from driftband.schemas.batches import Results
from driftband.schemas.settings import Settings


class Delivery(NamedTuple):
    results: Results
    settings: str
    marks: Offsets | None


class Published:
    """The tail of an output topic, by content. A repeated batch publishes only what is not here."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._hashes, self._counts = np.unique(hashes, return_counts=True)

    def lacks(self, values: list[bytes]) -> list[bool]:
        if not len(self._hashes):
            return [True] * len(values)
        hashes = np.fromiter(map(hash, values), np.int64, len(values))
        nearest = self._hashes.searchsorted(hashes).clip(max=len(self._hashes) - 1)
        order = np.argsort(hashes, kind="stable")
        earlier_copies = np.empty(len(values), int)
        earlier_copies[order] = np.arange(len(values)) - hashes[order].searchsorted(hashes[order])
        found = (self._hashes[nearest] == hashes) & (self._counts[nearest] > earlier_copies)
        np.subtract.at(self._counts, nearest[found], 1)
        return (~found).tolist()


class Writer(StatefulSinkPartition[Delivery, None]):
    def __init__(self, settings: Settings, clients: Clients, topics: Topics, retry: Retry) -> None:
        self._settings, self._clients, self._topics, self._retry = settings, clients, topics, retry
        self._failure: str | None = None
        reports = {"delivery.report.only.error": True, "on_delivery": self._on_failure}
        self._producer = clients.producer(settings.topics.outputs.values(), **reports)
        self._encoders: dict[str, tuple[Encoder, dict[str, str]]] = {}
        self._published: dict[str, Published] = {}
        self._repeating = False

    @reported
    def write_batch(self, values: list[Delivery]) -> None:
        for results, settings, marks in values:
            if settings not in self._encoders:
                then = self._settings.as_decided(settings)
                self._encoders[settings] = Encoder(then), then.topics.outputs
            encoder, topics = self._encoders[settings]
            self._repeating = marks is not None
            for role, keys, messages in self._retry.with_registry(partial(encoder.encode, results)):
                if marks is not None:
                    lacking = self._tail(topics[role], marks).lacks(messages)
                    keys, messages = list(compress(keys, lacking)), list(compress(messages, lacking))
                self._produce(topics[role], keys, messages)
        self._producer.poll(0)
        self._raise_failure()

    @reported
    def snapshot(self) -> None:
        self._retry.until(lambda: self._producer.flush(0.2) == 0 or None)
        self._raise_failure()
        if not self._repeating:
            self._published.clear()

    def _tail(self, topic: str, marks: Offsets) -> Published:
        if topic not in self._published:
            layout = self._topics.layouts([topic])
            starts = marks[topic] + self._topics.starts(layout)[topic][len(marks[topic]) :]
            messages = scan(self._clients, self._retry, topic, starts, self._topics.ends(layout)[topic])
            self._published[topic] = Published(np.fromiter(map(hash, map(Message.value, messages)), np.int64))
        return self._published[topic]

    def _produce(self, topic: str, keys: list[str | None], messages: list[bytes]) -> None:
        # The loop runs in C. After a full queue it goes on with the next message; `left` tells which was refused.
        left = iter(messages)
        sending = map(self._producer.produce, repeat(topic), left, keys)
        try:
            while length_hint(left):
                try:
                    deque(sending, maxlen=0)
                except BufferError:
                    refused = len(messages) - length_hint(left) - 1
                    self._produce_when_room(topic, keys[refused], messages[refused])
        except KafkaException as error:
            raise DriftbandError(f"cannot write to {topic}: {error.args[0].str()}") from None

    def _produce_when_room(self, topic: str, key: str | None, message: bytes) -> None:
        def attempt() -> bool | None:
            self._producer.flush(0.02)
            self._raise_failure()
            try:
                self._producer.produce(topic, message, key)
            except BufferError:
                return None
            return True

        self._retry.until(attempt)

    def _on_failure(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._failure = self._failure or f"cannot write to {message.topic()}: {error.str()}"

    def _raise_failure(self) -> None:
        if self._failure:
            raise DriftbandError(f"{self._failure}; nothing is lost, and the next run publishes it")


class KafkaSink(FixedPartitionedSink[Delivery, None]):
    """Partitioned, because Bytewax's recovery does not wait for a dynamic sink. Each process writes its own."""

    def __init__(self, writer: Writer, process: int, processes: int) -> None:
        self._writer, self._parts = writer, [str(part) for part in range(process, SHARDS, processes)]

    def list_parts(self) -> list[str]:
        return self._parts

    def part_fn(self, item_key: str) -> int:
        return int(item_key)

    def build_part(self, step_id: str, for_part: str, resume_state: None) -> Writer:
        return self._writer
