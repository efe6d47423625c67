"""The commands topic. Every worker reads all of it, and copies what it finds into its next journal entry."""

import logging

import msgspec
from confluent_kafka import TopicPartition

from driftband.dataflows.kafka.clients import CONNECT_SECONDS, Clients, raise_if_lasting
from driftband.dataflows.kafka.topics import GIVING_UP, append
from driftband.errors import UserError
from driftband.schemas.commands import Command
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

_AT_ONCE = 100  # so that an entry stays small


def commands_topic(settings: Settings) -> str:
    return f"{settings.name}.commands"


class CommandReader:
    def __init__(self, clients: Clients, topic: str, start: int) -> None:
        self._consumer, self._offset = clients.consumer(rules={"auto.offset.reset": "earliest"}), start
        self._consumer.assign([TopicPartition(topic, 0, start)])

    def read(self) -> tuple[list[Command], int]:
        """Those that have come, without waiting, and the offset after them."""
        commands = []
        for message in self._consumer.consume(_AT_ONCE, 0):
            if message.error():
                raise_if_lasting(message)
                continue
            self._offset = (message.offset() or 0) + 1
            try:
                commands.append(msgspec.json.decode(message.value() or b"", type=Command))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                log.warning("ignored the record at offset %d of %s: %.200s", self._offset - 1, message.topic(), error)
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
