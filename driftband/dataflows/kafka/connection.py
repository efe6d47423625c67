"""One pipeline's way to its cluster: its topics, checked and adapted to, and reading a range of an internal one."""

import logging
from collections.abc import Iterator

from confluent_kafka import KafkaError, Message, TopicPartition

from driftband.dataflows.kafka.clients import BULK, LOST, Clients, consume, raise_if_lasting
from driftband.dataflows.kafka.commands import commands_topic
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.topics import Topics
from driftband.errors import UserError
from driftband.formats.stored import DamagedState
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

_USUAL_MESSAGE_BYTES, LEAST_MESSAGE_BYTES = 1_000_000, 4_096
_OVERHEAD_BYTES = 1_500  # of a batch's header, a record's, and a key of 256 characters
_SNAPSHOT_PARTITIONS = 8
# Short segments let Kafka remove old records sooner. Some services refuse to have them set.
_JOURNAL = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": str(2**30)}
_COMPACTED = {"cleanup.policy": "compact"}
_SEGMENTS = {"segment.bytes": str(2**26), "segment.ms": str(3_600_000)}


class Connection:
    def __init__(self, settings: Settings, retry: Retry) -> None:
        self.settings, self.retry, self.clients = settings, retry, Clients(settings)
        self.topics = Topics(self.clients, retry)
        self.journal, self.control, self.snapshots = (
            f"{settings.name}.{role}" for role in ("journal", "control", "snapshots")
        )
        self.commands = commands_topic(settings)
        self.topics.require(settings.input_sides())
        self.topics.create(settings.topics.outputs.values())
        self.topics.create([self.journal], 1, _JOURNAL, _SEGMENTS)
        self.topics.create([self.commands], 1, {"cleanup.policy": "delete"})
        self.topics.create([self.control], 1, _COMPACTED, _SEGMENTS)
        self.topics.create([self.snapshots], _SNAPSHOT_PARTITIONS, _COMPACTED, _SEGMENTS)
        written = [*settings.topics.outputs.values(), self.journal, self.control, self.snapshots]
        self.topics.layouts([*written, self.commands])  # which waits until the new ones are known
        configs = self.topics.configs([*written, *settings.input_sides()])
        self._check(configs)
        largest = min(int(settings.kafka.client.get("message.max.bytes", _USUAL_MESSAGE_BYTES)), _USUAL_MESSAGE_BYTES)
        self.max_bytes = {t: min(int(configs[t].get("max.message.bytes", largest)), largest) for t in written}
        for topic in (topic for topic in written if self.max_bytes[topic] < LEAST_MESSAGE_BYTES):
            raise UserError(f"raise max.message.bytes of the topic {topic!r} to {LEAST_MESSAGE_BYTES} or more")
        # A restart needs the journal and the input since the last snapshot.
        needed = [configs[topic] for topic in (self.journal, *settings.input_sides())]
        ages = [int(config.get("retention.ms", -1)) for config in needed]
        self.retention_seconds = min((age / 1e3 for age in ages if age >= 0), default=float("inf"))

    def room(self, topic: str) -> int:
        """The largest value that it takes."""
        return self.max_bytes[topic] - _OVERHEAD_BYTES

    def end(self, topic: str, partition: int = 0, committed: bool = False) -> int:
        """Of an internal topic. What is `committed` ends at the first open transaction."""
        return self.topics.end(topic, partition, committed)

    def scan(self, topic: str, start: int, end: int, partition: int = 0, committed: bool = True) -> Iterator[Message]:
        """The messages in a range of offsets."""
        if start >= end:
            return
        consumer = self.clients.consumer(committed=committed, fetching=BULK)
        try:
            consumer.assign([TopicPartition(topic, partition, start)])
            while True:
                for message in self.retry.until(lambda: consume(consumer, 64) or None):
                    error, offset = message.error(), message.offset() or 0
                    if error and error.code() in LOST:
                        raise DamagedState(f"records that a restart needs are gone from the topic {topic}")
                    if error and error.code() != KafkaError._PARTITION_EOF:
                        raise_if_lasting(message)
                        continue
                    if not error and offset < end:
                        yield message
                    if offset + (not error) >= end:
                        return
        finally:
            consumer.close()

    def _check(self, configs: dict[str, dict[str, str]]) -> None:
        """Topics that someone else made may have any settings. Those that may not be read are taken on trust."""
        policies = {topic: config.get("cleanup.policy", "") for topic, config in configs.items()}
        for topic in (self.control, self.snapshots):
            limits = {configs[topic].get(key, "-1") for key in ("retention.ms", "retention.bytes")}
            if "delete" in policies[topic] and limits != {"-1"}:
                raise UserError(
                    f"retention would delete the state in the topic {topic!r}; set its cleanup.policy=compact"
                )
        if "compact" in policies[self.journal]:
            raise UserError(f"compaction would spoil the topic {self.journal!r}; set its cleanup.policy=delete")
        for topic in self.settings.topics.outputs.values():
            if "compact" in policies[topic]:
                log.warning("the topic %s is compacted, so in time Kafka keeps only each stream's last event", topic)
