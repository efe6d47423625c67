"""The cluster's topics: their partitions, identities and offsets, and writing to one outside a transaction."""

import contextlib
import difflib
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from itertools import filterfalse
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic, OffsetSpec, ResourceType

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.retry import Retry
from driftband.errors import DriftbandError, UserError

log = logging.getLogger(__name__)

Offsets = dict[str, list[int]]  # by topic, then partition
Result = TypeVar("Result")
_TIMEOUT_SECONDS = 3
_WRITE_SECONDS = 20
# For a producer whose caller would rather hear of an outage than wait it out.
GIVING_UP: dict[str, Any] = {"message.timeout.ms": _WRITE_SECONDS * 1_000}
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)


class Layout(NamedTuple):
    """A recreated topic has a new id."""

    id: str
    partitions: int


class Position(NamedTuple):
    """How far a topic has been read."""

    id: str
    offsets: list[int]  # the next of each partition


def offsets_of(positions: Mapping[str, Position]) -> list[tuple[str, int, int]]:
    """Each topic, partition and offset."""
    return [(topic, *at) for topic, position in positions.items() for at in enumerate(position.offsets)]


def moved(positions: dict[str, Position], offsets: Iterable[tuple[str, int, int]]) -> dict[str, Position]:
    """A copy that has got at least as far as each topic, partition and offset."""
    copy = {topic: Position(position.id, list(position.offsets)) for topic, position in positions.items()}
    for topic, number, offset in offsets:
        copy[topic].offsets[number] = max(copy[topic].offsets[number], offset)
    return copy


def append(
    producer: Producer, topic: str, records: Iterable[tuple[str | None, bytes | None]], retry: Retry | None = None
) -> None:
    """Write keys and values to the first partition, and return once Kafka has them all.

    With `retry` an outage is waited out. Without, the producer should be `GIVING_UP`.
    """
    reports: list[KafkaError | None] = []
    try:
        for key, value in records:
            producer.produce(topic, value, key, partition=0, on_delivery=lambda error, _: reports.append(error))
        if retry:
            retry.until(lambda: producer.flush(0.2) == 0 or None)
        else:
            producer.flush(2 * _WRITE_SECONDS)  # a message that is on its way outlasts its timeout
    except KafkaException as failure:
        reports.append(failure.args[0])
    if (error := next(filter(None, reports), None)) or len(producer):
        raise DriftbandError(f"cannot write to {topic}: {error.str() if error else 'no answer'}")


def _layout(description: Any) -> Layout:
    return Layout(str(description.topic_id), len(description.partitions))


class Topics:
    def __init__(self, clients: Clients, retry: Retry) -> None:
        clients.on_error = retry.note
        self._admin, self._retry = clients.connect(), retry
        # librdkafka's mock cluster has no controller to describe or create topics; it makes those a producer names.
        cluster = self._ask(lambda: self._admin.list_topics(timeout=_TIMEOUT_SECONDS)).cluster_id or ""
        self._mock = clients.producer() if cluster.startswith("mockCluster") else None
        self._watch: dict[str, Future[Any]] = {}

    def names(self) -> set[str]:
        return self._ask(lambda: set(self._admin.list_topics(timeout=_TIMEOUT_SECONDS).topics))

    def require(self, sides: Mapping[str, Sequence[str]]) -> None:
        """`sides` is what each input topic holds."""
        names = self.names()
        for topic in filterfalse(names.__contains__, sides):
            setting = f"topics.{sides[topic][0]}"
            nearest = "".join(f" (did you mean {n!r}?)" for n in difflib.get_close_matches(topic, names, 1))
            raise UserError(
                f"the input topic {topic!r} does not exist or may not be read{nearest}; create it, or set {setting}"
            )

    def create(
        self,
        topics: Iterable[str],
        partitions: int = -1,
        config: dict[str, str] | None = None,
        wishes: dict[str, str] | None = None,
    ) -> None:
        """Create those that are missing; by default as the broker would. `wishes` are settings that it may refuse."""
        for topic in sorted(set(topics) - self.names()):
            if self._mock is not None:
                self._mock.list_topics(topic, timeout=_TIMEOUT_SECONDS)
                continue
            wanted = NewTopic(topic, partitions, -1, config=(config or {}) | (wishes or {}))
            try:
                self._admin.create_topics([wanted], request_timeout=30)[topic].result()
            except KafkaException as failure:
                error = failure.args[0]
                if wishes and error.code() in (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION):
                    self.create([topic], partitions, config)
                elif error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise UserError(
                        f"cannot create the topic {topic!r}: {error.str()}; create it as docs/deploy.md says"
                    ) from None

    def configs(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        """Empty for a topic whose settings may not be read."""
        found: dict[str, dict[str, str]] = {topic: {} for topic in topics}

        def query() -> dict[str, dict[str, str]]:
            resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in found]
            for resource, future in self._admin.describe_configs(resources, request_timeout=_TIMEOUT_SECONDS).items():
                error = future.exception()
                if error is None or error.args[0].code() not in (*_DENIED, KafkaError._UNSUPPORTED_FEATURE):
                    found[resource.name] = {key: e.value for key, e in future.result().items() if e.value is not None}
            return found

        return found if self._mock is not None else self._ask(query)

    def layouts(self, topics: Iterable[str]) -> dict[str, Layout]:
        names = sorted(set(topics))
        if self._mock is not None:
            found = self._admin.list_topics(timeout=_TIMEOUT_SECONDS).topics
            return {topic: Layout("", len(found[topic].partitions)) for topic in names}
        return self._ask(lambda: {topic: _layout(f.result()) for topic, f in self._describe(names).items()})

    def changed(self, known: dict[str, Layout]) -> bool:
        """Whether the answer to the previous call differs from `known`. It never waits."""
        self._admin.poll(0)
        if self._mock is not None or not all(future.done() for future in self._watch.values()):
            return False
        answers, self._watch = self._watch, self._describe(list(known))
        for topic, future in answers.items():
            if (error := future.exception()) is None:
                found = _layout(future.result())
                if found.id != known[topic].id or found.partitions > known[topic].partitions:
                    return True
            elif error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART and topic not in self.names():
                return True
        return False

    def starts(self, layouts: dict[str, Layout]) -> Offsets:
        return self._offsets(
            {topic: range(layout.partitions) for topic, layout in layouts.items()}, OffsetSpec.earliest()
        )

    def ends(self, layouts: dict[str, Layout]) -> Offsets:
        """Up to the first open transaction, like the consumers."""
        return self._offsets(
            {topic: range(layout.partitions) for topic, layout in layouts.items()}, OffsetSpec.latest()
        )

    def start(self, topic: str) -> int:
        """Of the first partition."""
        return self._offsets({topic: [0]}, OffsetSpec.earliest())[topic][0]

    def end(self, topic: str, partition: int, committed: bool) -> int:
        return self._offsets({topic: [partition]}, OffsetSpec.latest(), committed)[topic][0]

    def _describe(self, topics: list[str]) -> dict[str, Future[Any]]:
        return self._admin.describe_topics(TopicCollection(topics), request_timeout=_TIMEOUT_SECONDS)

    def _offsets(self, numbers: Mapping[str, Sequence[int]], spec: Any, committed: bool = True) -> Offsets:
        if not numbers:
            return {}
        wanted = {topic: [TopicPartition(topic, number) for number in each] for topic, each in numbers.items()}

        def query() -> Offsets:
            futures = self._admin.list_offsets(
                {partition: spec for partitions in wanted.values() for partition in partitions},
                isolation_level=IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED,
                request_timeout=_TIMEOUT_SECONDS,
            )
            found = {topic: [futures[p].result().offset for p in partitions] for topic, partitions in wanted.items()}
            # While a partition's leader is dead the client answers with a negative number, and no error.
            if min(map(min, found.values())) < 0:
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
            return found

        return self._ask(query)

    def _ask(self, query: Callable[[], Result]) -> Result:
        unknown_since = None

        def attempt() -> Result | None:
            nonlocal unknown_since
            try:
                return query()
            except KafkaException as failure:
                error = failure.args[0]
            self._retry.note(error.str())
            if error.code() in _DENIED:
                raise UserError(f"Kafka denies access: {error.str()}; grant the rights listed in docs/security.md")
            # A new topic is unknown for a moment.
            if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                unknown_since = unknown_since or time.monotonic()
                if time.monotonic() - unknown_since > 30:
                    raise DriftbandError(f"a topic of this pipeline was deleted: {error.str()}; start it again")
            self._admin.poll(0.1)
            # After a leader changes, the admin client keeps using its cached epoch until it is made to look again.
            with contextlib.suppress(KafkaException):
                self._admin.list_topics(timeout=1)
            return None

        return self._retry.until(attempt)
