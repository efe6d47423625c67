"""Reads a range of offsets once, for the journal and for the tail of the output."""

from collections.abc import Iterator

from confluent_kafka import KafkaError, Message, TopicPartition

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.retry import Retry
from driftband.errors import DriftbandError

LOST = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
_UNREADABLE = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)


def raise_if_lasting(message: Message) -> None:
    """The client retries any other error by itself, from the same offset."""
    error = message.error()
    if error and (error.fatal() or error.code() in (*LOST, *_DENIED, *_UNREADABLE)):
        raise DriftbandError(f"cannot read {message.topic()} partition {message.partition()}: {error.str()}")


def scan(clients: Clients, retry: Retry, topic: str, starts: list[int], ends: list[int]) -> Iterator[Message]:
    """Yield the messages from `starts` up to `ends`, by partition. Later ones may come too."""
    unread = {partition for partition, end in enumerate(ends) if starts[partition] < end}
    if not unread:
        return
    consumer = clients.consumer()
    try:
        consumer.assign([TopicPartition(topic, partition, starts[partition]) for partition in unread])
        while unread:
            for message in retry.until(lambda: consumer.consume(10_000, 0.02) or None):
                error, partition, offset = message.error(), message.partition() or 0, message.offset() or 0
                if error is None:
                    yield message
                    offset += 1
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise_if_lasting(message)
                    continue
                if offset >= ends[partition]:
                    unread.discard(partition)
    finally:
        consumer.close()
