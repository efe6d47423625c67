"""The history topic, which holds the live view's archive. Results do not depend on it, so it never stops a pipeline."""

from confluent_kafka import KafkaError, KafkaException, Producer

from driftband.dataflows.kafka.connection import Connection
from driftband.errors import DriftbandError

_TIMEOUT_SECONDS = 20
_OVERHEAD_BYTES = 256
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
        options = {"message.timeout.ms": _TIMEOUT_SECONDS * 1_000, "batch.size": self.room}
        if self._producer is None:
            self._producer = self._kafka.clients.producer([self._topic], **options)
        reports: list[KafkaError | None] = []
        try:
            for name, value in records.items():
                self._producer.produce(self._topic, value, name, 0, on_delivery=lambda e, _: reports.append(e))
            self._producer.flush(2 * _TIMEOUT_SECONDS)
        except KafkaException as failure:
            reports.append(failure.args[0])
        if (error := next(filter(None, reports), None)) or len(reports) < len(records):
            self._producer = None
            raise DriftbandError(f"cannot write to {self._topic}: {error.str() if error else 'no answer'}")
