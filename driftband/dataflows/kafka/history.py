"""The history topic, which holds the live view's archive. Results do not depend on it, so it never stops a pipeline."""

from confluent_kafka import Producer

from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.topics import GIVING_UP, append

_OVERHEAD_BYTES = 256  # of a batch's header and a record's
# A start reads the whole topic, and Kafka compacts only the segments that it has closed.
_SEGMENTS = {"segment.bytes": str(2**24), "segment.ms": str(3_600_000)}


class HistoryTopic:
    def __init__(self, kafka: Connection) -> None:
        self._kafka, self._topic = kafka, f"{kafka.settings.name}.history"
        self._producer: Producer | None = None
        self.room = 0

    def load(self) -> dict[str, bytes]:
        kafka, topic = self._kafka, self._topic
        kafka.topics.create([topic], 1, {"cleanup.policy": "compact"}, _SEGMENTS)
        kafka.topics.layouts([topic])  # which waits until a new one is known
        largest = kafka.topics.configs([topic])[topic].get("max.message.bytes", min(kafka.max_bytes.values()))
        self.room = int(largest) - _OVERHEAD_BYTES
        messages = kafka.scan(topic, kafka.topics.start(topic), kafka.end(topic), committed=False)
        latest = {(message.key() or b"").decode(errors="replace"): message.value() for message in messages}
        return {name: value for name, value in latest.items() if value}

    def save(self, records: dict[str, bytes | None]) -> None:
        producer, self._producer = self._producer, None  # one that has failed is not used again
        if producer is None:
            producer = self._kafka.clients.producer([self._topic], **GIVING_UP | {"batch.size": self.room})
        append(producer, self._topic, records.items())
        self._producer = producer
