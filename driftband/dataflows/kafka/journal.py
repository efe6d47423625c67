"""The journal: an internal topic that records how the input was cut into batches, before any output is written.

Everything after the source is deterministic, so following the journal makes the same output again, byte for byte.

It also admits one writer only. An entry names the offset it expects to get, and is void if it gets another. A copy
of the pipeline whose entry is void has been overtaken, and stops before publishing anything for that batch.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from confluent_kafka import KafkaError, Message

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.scan import scan
from driftband.dataflows.kafka.topics import Layout, Offsets, Topics
from driftband.errors import DriftbandError, UserError
from driftband.formats.stored import FORMAT, check_format
from driftband.schemas.batches import Clock

# By topic and partition: the place of the first row not yet released, and the offset not yet read.
Positions = dict[str, list[tuple[int, int]]]
_STOP_REQUEST = b'"stop"'
_RETENTION = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": str(2**30),
    "segment.bytes": str(2**26),
}


class Setup(msgspec.Struct, frozen=True):
    """What holds from one entry until the next that has a setup."""

    settings: str
    release: str  # of driftband
    inputs: dict[str, Layout]
    outputs: dict[str, Layout]
    marks: Offsets  # everything published later is at or after these offsets


class Entry(msgspec.Struct, omit_defaults=True, kw_only=True):
    """A batch is the rows between the previous entry's positions and these. One with a setup jumps there instead."""

    format: int
    pipeline: str
    offset: int
    number: int
    durable: int  # the last entry that the state folder is known to account for
    positions: Positions
    topic_ids: dict[str, str]
    rows: int = 0
    unreadable: int  # records rejected by the decoder so far
    setup: Setup | None = None
    clock: Clock | None = None
    tick: bool = False  # every shard gets the clock, even with no rows
    last: bool = False  # of a run that stopped on request


def journal_topic(name: str) -> str:
    return f"{name}.journal"


def request_stop(clients: Clients, name: str) -> None:
    """Ask the running pipeline to stop, from any of its processes."""
    producer = clients.producer()
    producer.produce(journal_topic(name), _STOP_REQUEST, partition=0)
    producer.flush(10)


class Journal:
    def __init__(self, name: str, clients: Clients, topics: Topics, retry: Retry) -> None:
        self.topic, self._clients, self._topics, self._retry = (journal_topic(name), clients, topics, retry)
        topics.create([self.topic], partitions=1, config=_RETENTION)
        self._layout = {self.topic: topics.layouts([self.topic])[self.topic]._replace(partitions=1)}
        self._producer = clients.producer([self.topic], **{"linger.ms": 0})
        self.start, self.end = topics.starts(self._layout)[self.topic][0], self._end_now()

    def read(self, start: int, end: int) -> Iterator[Entry]:
        """The valid entries in a range of offsets."""
        for message in scan(self._clients, self._retry, self.topic, [max(start, self.start)], [end]):
            if (message.offset() or 0) < end and (entry := self._parse(message)):
                yield entry

    def last_entry(self) -> Entry | None:
        for end in range(self.end, self.start, -100):
            if entries := list(self.read(end - 100, end)):
                return entries[-1]
        return None

    def refuse_if_written_to(self) -> None:
        if any(self.read(self.end, self._end_now())):
            raise UserError(
                f"another copy of this pipeline is running and writing {self.topic}; "
                "stop it, or give this one its own `name` and output topics"
            )

    def append(self, entry: Entry) -> None:
        """Return once the entry is durable and valid."""
        while True:
            entry.offset = self.end
            offset = self._deliver(msgspec.json.encode(entry))
            self.end = offset + 1
            if offset == entry.offset:
                return
            if offset < entry.offset:
                raise DriftbandError(f"{self.topic} was recreated or truncated; start again with state.recover = true")
            for message in scan(self._clients, self._retry, self.topic, [entry.offset], [offset]):
                if self._parse(message):
                    raise DriftbandError(f"fenced: another copy of this pipeline has taken over {self.topic}")
                self._retry.stop_requested |= message.value() == _STOP_REQUEST

    def _end_now(self) -> int:
        return self._topics.ends(self._layout)[self.topic][0]

    def _parse(self, message: Message) -> Entry | None:
        if (value := message.value()) == _STOP_REQUEST:
            return None
        try:
            check_format(msgspec.json.decode(value or b"", type=_Versioned).format, f"the topic {self.topic}")
            entry = msgspec.json.decode(value or b"", type=Entry)
        except msgspec.DecodeError:
            raise UserError(
                f"the topic {self.topic} holds records that are not driftband's; set another `name`"
            ) from None
        return entry if entry.offset == message.offset() else None

    def _deliver(self, value: bytes) -> int:
        reports: list[tuple[KafkaError | None, Any]] = []
        self._producer.produce(self.topic, value, partition=0, on_delivery=lambda *report: reports.append(report))

        def delivered() -> Any:
            self._producer.poll(0.1)
            return reports[0] if reports else None

        error, message = self._retry.until(delivered)
        if error:
            raise DriftbandError(f"cannot write to {self.topic}: {error.str()}")
        if message.offset() is None or message.offset() < 0:
            # A broker that recognises a retry may not say where the first try landed.
            found = scan(self._clients, self._retry, self.topic, [self.end], [self._end_now()])
            return next(m.offset() or 0 for m in found if m.value() == value)
        return message.offset()


class _Versioned(msgspec.Struct):
    format: int = FORMAT
