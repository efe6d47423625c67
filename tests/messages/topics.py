"""Fresh topics on a real broker, and the command run against them."""

import json
import signal
import uuid
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from driftband.cli import main
from tests.messages.support import NOW_MS

ROLES = ("predictions", "labels", "intervals", "outcomes", "alerts", "rejects")


class Pipeline:
    def __init__(self, brokers, folder, settings="", topics=None, client=None):
        self.name, self.client = (f"messages-{uuid.uuid4().hex[:12]}", {"bootstrap.servers": brokers} | (client or {}))
        (config := folder / "driftband.toml").write_text(settings)
        self.flags = ["--config", str(config), "--brokers", brokers]
        named = {role: role for role in ROLES} | (topics or {})
        changes = {"name": self.name, "state.dir": folder / "state", "outcomes": "all"}
        for role, names in named.items():
            changes[f"topics.{role}"] = (
                self.topic(names) if isinstance(names, str) else json.dumps([*map(self.topic, names)])
            )
        self.set(changes)
        self._producer, self._sent = Producer(self.client), 0

    def set(self, changes):
        self.flags += [f"--set={key}={value}" for key, value in changes.items()]

    def topic(self, name):
        return f"{self.name}-{name}"

    def produce(self, name, values, key=None):
        for value in values:
            self._sent += 1
            self._producer.produce(self.topic(name), value, key, partition=0, timestamp=NOW_MS + self._sent)
        assert self._producer.flush(30) == 0

    def command(self, *words):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            return main([*words, *self.flags])
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def existing_topics(self):
        return {name for name in self._producer.list_topics(timeout=10).topics if name.startswith(self.name)}

    def read(self, name, mark="-"):
        """With a dot for `mark`, one of the pipeline's own topics."""
        topic, values = f"{self.name}{mark}{name}", []
        options = {"group.id": f"{self.name}-test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        with closing(Consumer(self.client | options | {"enable.auto.commit": False})) as consumer:
            unread = set(consumer.list_topics(topic, timeout=10).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
            while unread:
                message = consumer.poll(30)
                if message.error():
                    assert message.error().code() == KafkaError._PARTITION_EOF
                    unread.discard(message.partition())
                else:
                    values.append(message.value())
        return values
