"""A worker's transactional producers. All that they write is fenced, and committed or else written again."""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from operator import length_hint
from typing import Any, NamedTuple, Self

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from driftband.dataflows.kafka.connection import LEAST_MESSAGE_BYTES, Connection
from driftband.dataflows.kafka.control import Claim, check_claim
from driftband.errors import DriftbandError, UserError

log = logging.getLogger(__name__)

_DRAIN_NAP = 0.0004  # seconds
_DENIED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_CODEC_REFUSED = (KafkaError.UNSUPPORTED_COMPRESSION_TYPE, KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT)
_LASTING = (
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)
_COORDINATOR = (
    "Kafka's transaction coordinator, which needs as many brokers as transaction.state.log.replication.factor"
)


class Writer:
    def __init__(self, kafka: Connection, claim: Claim, transactional_id: str) -> None:
        """Fences whoever had that id."""
        self._kafka, self._claim, self._id = kafka, claim, transactional_id
        self._refused: tuple[str, KafkaError] | None = None  # the first message that was, in this transaction
        self._open()

    def commit(self, write: Callable[[], None], is_committed: Callable[[], bool] = lambda: False) -> None:
        """Run `write` in a transaction. After a failure whose outcome is unknown, `is_committed` has to tell."""

        def attempt() -> bool | None:
            try:
                self._producer.begin_transaction()
                write()
                self.flush()
                self._finish(self._producer.commit_transaction, "Kafka")
                return True
            except KafkaException as failure:
                with contextlib.suppress(KafkaException):  # for the reports, which name the topic and the cause
                    self._producer.poll(0)
                self._judge(*(self._refused or ("Kafka", failure.args[0])))
            self._producer.purge()
            self._open()
            return is_committed() or None

        self._kafka.retry.until(attempt)

    def send(self, topic: str, key: str | None, value: bytes | None, partition: int = -1, **options: Any) -> None:
        def attempt() -> bool | None:
            try:
                self._producer.produce(topic, value, key, partition, **options)
            except BufferError:
                self._kafka.retry.note(f"the queue of messages for {topic} is full")
                self._is_drained()
                return None
            return True

        self._kafka.retry.until(attempt)

    def send_all(self, topic: str, keys: Sequence[str | None], values: list[bytes]) -> None:
        # The loop runs in C. After a full queue it goes on with the next message; `left` tells which was refused.
        left = iter(values)
        sending = map(self._producer.produce, repeat(topic), left, keys)
        while length_hint(left):
            try:
                deque(sending, maxlen=0)
            except BufferError:
                refused = len(values) - length_hint(left) - 1
                self.send(topic, keys[refused], values[refused])

    def flush(self) -> None:
        self._kafka.retry.until(self._is_drained)
        if self._refused:
            raise KafkaException(self._refused[1])

    def wake(self) -> None:
        """The client's timers sleep by the wall clock, so after a step back in it they need an answer to wake them."""
        with contextlib.suppress(KafkaException):
            self._producer.list_topics(self._kafka.journal, timeout=1)

    def _is_drained(self) -> bool | None:
        """With reports of errors only, the client's own `flush` looks every 10 ms, and by the wall clock."""
        self._producer.poll(0)
        if len(self._producer):
            time.sleep(_DRAIN_NAP)
        return not len(self._producer) or None

    def _open(self) -> None:
        kafka = self._kafka
        while True:
            check_claim(kafka, self._claim)
            self._refused = None
            reports = {"delivery.report.only.error": True, "on_delivery": self._on_report}
            self._producer: Producer = kafka.clients.producer(
                kafka.max_bytes,
                **reports,
                **{"transactional.id": self._id, "batch.size": min(kafka.max_bytes.values())},
            )
            try:
                self._finish(self._producer.init_transactions, _COORDINATOR)
            except KafkaException as failure:
                self._judge(f"the transactional id {self._id}", failure.args[0])
            else:
                check_claim(kafka, self._claim)
                return

    def _finish(self, call: Callable[[float], None], what: str) -> None:
        def attempt() -> bool | None:
            try:
                call(1)
            except KafkaException as failure:
                if failure.args[0].retriable():
                    self._kafka.retry.note(failure.args[0].str())
                    return None
                raise
            return True

        self._kafka.retry.until(attempt, what)

    def _judge(self, place: str, error: KafkaError) -> None:
        """Raise unless trying again may help."""
        code, limits = error.code(), self._kafka.max_bytes
        if code in _DENIED:
            raise UserError(f"cannot write to {place}: {error.str()}; grant the rights listed in docs/security.md")
        if code in _TOO_LARGE and limits.get(place, 0) >= 2 * LEAST_MESSAGE_BYTES:
            limits[place] //= 2  # its limit could not be read, or has been lowered
        elif code in _CODEC_REFUSED:
            raise UserError(f'cannot write to {place}: {error.str()}; try kafka.client.compression.type = "none"')
        elif code in _TOO_LARGE or code in _LASTING:
            raise DriftbandError(
                f"cannot write to {place}: {error.str()}; nothing is lost, and the next run publishes it"
            )
        self._kafka.retry.note(error.str())
        log.warning("a transaction failed, and will be made again: %s", error.str())

    def _on_report(self, error: KafkaError | None, message: Message) -> None:
        if error and error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
            self._refused = self._refused or (str(message.topic()), error)


class Writers(NamedTuple):
    """Batches take turns between two. A broker refuses an id's next transaction until it has finished with the last,
    and the client then waits for 20 ms, whatever its settings."""

    even: Writer
    odd: Writer
    snapshots: Writer  # used beside the other two, on another thread

    @classmethod
    def open(cls, kafka: Connection, claim: Claim, worker: int) -> Self:
        ids = [f"{kafka.settings.name}.{worker}.{role}" for role in cls._fields]
        with ThreadPoolExecutor() as threads:
            return cls(*threads.map(partial(Writer, kafka, claim), ids))
