"""The oldest and newest messages of a topic, read without joining a group or committing an offset."""

from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import KafkaError, TopicPartition

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.topics import Topics
from driftband.errors import DriftbandError
from driftband.schemas.settings import Settings

_MOST_BYTES = 16 * 2**20  # from each end
_SILENCE_SECONDS = 15


class Sample(NamedTuple):
    values: list[bytes | None]
    keys: list[bytes | None]
    timestamps: np.ndarray


class Sampler:
    def __init__(self, settings: Settings) -> None:
        self._clients = Clients(settings)
        self._from_start = settings.kafka.start == "earliest"
        self.topics = Topics(self._clients, Retry())

    def sample(self, topic: str, size: int) -> Sample:
        """Both ends, since late labels line up with their predictions at the start, if not at the end."""
        layouts = self.topics.layouts([topic])
        bounds = zip(self.topics.starts(layouts)[topic], self.topics.ends(layouts)[topic], strict=True)
        held = {partition: range(start, end) for partition, (start, end) in enumerate(bounds) if end > start}
        total = sum(map(len, held.values()))
        oldest, newest = {}, {}
        for partition, offsets in held.items():
            share = min(len(offsets), 1 + size * len(offsets) // total)
            early = share // 2 if self._from_start else 0
            oldest[partition], newest[partition] = offsets[:early], offsets[early - share :]
        messages = self._read(topic, oldest) + self._read(topic, newest)
        timestamps = np.array([message.timestamp()[1] for message in messages], np.int64)
        return Sample([m.value() for m in messages], [m.key() for m in messages], timestamps)

    def _read(self, topic: str, wanted: dict[int, range]) -> list[Any]:
        stops = {partition: offsets.stop for partition, offsets in wanted.items() if offsets}
        messages, size = [], 0
        with closing(self._clients.consumer()) as consumer:
            consumer.assign([TopicPartition(topic, partition, wanted[partition].start) for partition in stops])
            while stops and size < _MOST_BYTES:
                message: Any = consumer.poll(_SILENCE_SECONDS)
                error = None if message is None else message.error()
                if message is None or (error and error.code() != KafkaError._PARTITION_EOF):
                    cause = error.str() if error else "no message came"
                    raise DriftbandError(f"cannot read the topic {topic!r}: {cause}")
                if (partition := message.partition()) not in stops:
                    continue
                if not error and message.offset() < stops[partition]:
                    messages.append(message)
                    size += len(message)
                if error or message.offset() + 1 >= stops[partition]:
                    del stops[partition]
                    consumer.pause([TopicPartition(topic, partition)])
        return messages
