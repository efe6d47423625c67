"""The commands topic. Every worker reads all of it, and copies what it finds into its next journal entry."""

import contextlib
import logging

import msgspec
from confluent_kafka import KafkaException, Message, TopicPartition

from driftband.dataflows.kafka.clients import CONNECT_SECONDS, Clients, raise_if_lasting
from driftband.dataflows.kafka.topics import GIVING_UP, append
from driftband.errors import UserError
from driftband.schemas.commands import Command
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

_AT_ONCE = 100  # so that an entry stays small


def commands_topic(settings: Settings) -> str:
    return f"{settings.name}.commands"


def commands_in(message: Message) -> list[Command]:
    """One, or none if the record is something else."""
    try:
        return [msgspec.json.decode(message.value() or b"", type=Command)]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        log.warning("ignored the record at offset %d of %s: %.200s", message.offset(), message.topic(), error)
        return []


class CommandReader:
    def __init__(self, clients: Clients, topic: str, start: int) -> None:
        """Waits for any that were sent while the pipeline was down, so that the backlog cannot overtake them."""
        self._consumer, self._offset = clients.consumer(rules={"auto.offset.reset": "earliest"}), start
        self._consumer.assign([partition := TopicPartition(topic, 0, start)])
        self._first: list[Message] = []
        with contextlib.suppress(KafkaException):  # in an outage they are read when it is over
            ends = self._consumer.get_watermark_offsets(partition, timeout=CONNECT_SECONDS)
            if ends and ends[1] > start:
                self._first = self._consumer.consume(1, CONNECT_SECONDS)

    def read(self) -> tuple[list[Command], int]:
        """Those that have come, without waiting, and the offset after them."""
        commands, messages, self._first = [], self._first + self._consumer.consume(_AT_ONCE, 0), []
        for message in messages:
            if message.error():
                raise_if_lasting(message)
            else:
                self._offset = (message.offset() or 0) + 1
                commands += commands_in(message)
        return commands, self._offset

    def close(self) -> None:
        self._consumer.close()


def send_command(settings: Settings, command: Command) -> None:
    clients, topic = Clients(settings), commands_topic(settings)
    if topic not in clients.connect().list_topics(timeout=CONNECT_SECONDS).topics:
        raise UserError(
            f"the topic {topic} does not exist or may not be seen, so no pipeline named {settings.name!r} has run "
            "here; give its --config and --brokers"
        )
    append(clients.producer(**GIVING_UP), topic, [(None, msgspec.json.encode(command))])
