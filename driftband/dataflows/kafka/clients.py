"""Kafka clients: our tuning, then the user's settings, then what correctness depends on."""

import contextlib
import logging
import pkgutil
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient

from driftband.errors import DriftbandError, UserError
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)
Client = TypeVar("Client")

CONNECT_SECONDS = 8
_NAP_SECONDS = 0.002
# Failures that trying again will not mend.
_REFUSALS = (KafkaError._AUTHENTICATION, KafkaError._SSL, KafkaError.SASL_AUTHENTICATION_FAILED)

LOST = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)
_UNREADABLE = (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED)
_CONSUMER_TUNING = {
    "fetch.queue.backoff.ms": 2,
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": 100,
    # These count compressed bytes, and a decompressed message takes about twenty times more.
    "max.partition.fetch.bytes": 256 * 1024,
    "fetch.max.bytes": 2 * 1024 * 1024,
    "message.max.bytes": 1_000_000,
    "queued.min.messages": 20_000,
}
_CONSUMER_RULES = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
}
# For internal topics, which are read once and to a known end.
BULK = {"fetch.wait.max.ms": 10, "max.partition.fetch.bytes": 2**22, "fetch.max.bytes": 2**22}
# For input. A fetch that every produced message ends would keep the broker too busy to commit promptly.
GATHERING = {"fetch.wait.max.ms": 4, "fetch.min.bytes": 2**16}
_PRODUCER_TUNING = {
    "compression.type": "lz4",
    "linger.ms": 0.5,
    "queue.buffering.max.messages": 300_000,
    "queue.buffering.max.kbytes": 128 * 1024,
    "retry.backoff.ms": 2,  # a new leader, or a coordinator that was busy, is soon ready
}
_EVENT_HUBS = ".servicebus."  # in the name of an Azure Event Hubs broker, which refuses lz4
_PRODUCER_RULES = {
    "enable.idempotence": True,
    "acks": "all",
    "message.timeout.ms": 0,  # an outage is waited out; in a transaction, for as long as that may last
    "partitioner": "murmur2_random",  # Java's
}


def consume(consumer: Consumer, most: int) -> list[Message]:
    """Naps if there is nothing. The client's own timeout waits for all of `most`, and goes by the wall clock."""
    if not (messages := consumer.consume(most, 0)):
        time.sleep(_NAP_SECONDS)
    return messages


def raise_if_lasting(message: Message) -> None:
    """The client retries any other error by itself, from the same offset."""
    error = message.error()
    if error and (error.fatal() or error.code() in (*_DENIED, *_UNREADABLE)):
        raise DriftbandError(f"cannot read {message.topic()} partition {message.partition()}: {error.str()}")


class Clients:
    """Makes clients for one pipeline, and remembers the last thing that went wrong with a connection."""

    def __init__(self, settings: Settings) -> None:
        self._kafka, self._group = settings.kafka, settings.name
        self.last_error: KafkaError | None = None
        self.on_error: Callable[[str], None] = lambda _: None

    def consumer(
        self, committed: bool = True, fetching: dict[str, int] | None = None, rules: dict[str, Any] | None = None
    ) -> Consumer:
        tuning: dict[str, Any] = _CONSUMER_TUNING | (fetching or {}) | {"group.id": self._group}
        # The client refuses to fetch less than a message, whichever of the two the user has set.
        if largest := self._number("message.max.bytes"):
            tuning["fetch.max.bytes"] = max(largest, tuning["fetch.max.bytes"])
        elif fetched := self._number("fetch.max.bytes"):
            tuning["message.max.bytes"] = min(fetched, tuning["message.max.bytes"])
        isolation = {"isolation.level": "read_committed" if committed else "read_uncommitted"}
        return self._make(Consumer, tuning, _CONSUMER_RULES | isolation | (rules or {}))

    def producer(self, topics: Iterable[str] = (), **rules: Any) -> Producer:
        """Looks `topics` up now, or the first message to each would wait up to a second."""
        codec = {"compression.type": "none"} if _EVENT_HUBS in self._kafka.brokers.lower() else {}
        producer = self._make(Producer, _PRODUCER_TUNING | codec, _PRODUCER_RULES | rules)
        with contextlib.suppress(KafkaException):
            for topic in topics:
                producer.list_topics(topic, timeout=CONNECT_SECONDS)
        return producer

    def connect(self) -> AdminClient:
        """An admin client that has reached the cluster. It never creates a topic by asking about it."""
        admin = self._make(AdminClient, {}, {"allow.auto.create.topics": False})
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                admin.list_topics(timeout=1)
                return admin
            except KafkaException as failure:
                admin.poll(0)
                error = self.last_error or failure.args[0]
            if error.code() in _REFUSALS or time.monotonic() > deadline:
                fix = "the security settings in kafka.client" if error.code() in _REFUSALS else "kafka.brokers"
                raise UserError(f"cannot connect to Kafka at {self._kafka.brokers}: {error.str()}; check {fix}")

    def _number(self, key: str) -> int | None:
        """One of the user's settings. If it is no number, the client will say so."""
        return int(text) if (text := str(self._kafka.client.get(key))).isdecimal() else None

    def _on_error(self, error: KafkaError) -> None:
        log.debug("Kafka client: %s", error.str())
        # "All brokers are down" follows every other error, and says less.
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last_error = error
            self.on_error(error.str())

    def _make(self, kind: Callable[[Any], Client], tuning: dict[str, Any], rules: dict[str, Any]) -> Client:
        quiet: dict[str, Any] = {"logger": log} if "debug" in self._kafka.client else {"log_level": 0}
        shared = {"bootstrap.servers": self._kafka.brokers, "client.id": self._group, "reconnect.backoff.max.ms": 2000}
        config = shared | quiet | tuning | self._kafka.client | rules | {"error_cb": self._on_error}
        if "transactional.id" in self._kafka.client:
            raise UserError("remove transactional.id from kafka.client: the workers have their own, made from `name`")
        if self._kafka.oauth_callback:
            try:
                config["oauth_cb"] = pkgutil.resolve_name(self._kafka.oauth_callback)
            except (ImportError, AttributeError, ValueError) as error:
                raise UserError(f"cannot load kafka.oauth_callback: {error}") from None
        try:
            return kind(config)
        except KafkaException as error:
            raise UserError(f"Kafka's client refuses the settings in [kafka]: {error.args[0].str()}") from None
