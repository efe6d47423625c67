"""Checks a stopped pipeline's output against its input, from the topics alone: `audit.py BROKERS`."""

import json
import sys
from collections import Counter
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

# With `read_committed`, a consumer never sees the batch that a killed pipeline left unfinished.
CLIENT = {"group.id": "audit", "isolation.level": "read_committed", "enable.auto.commit": False}


def read(topic):
    with closing(Consumer(CLIENT | {"bootstrap.servers": sys.argv[1], "enable.partition.eof": True})) as consumer:
        unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
        while unread:
            message = consumer.poll()
            if not message.error():
                yield json.loads(message.value())
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(message.partition())
            else:
                raise KafkaException(message.error())


def count(events, *fields):
    return Counter(tuple(str(event[field]) for field in fields) for event in events)


def compare(name, wanted, found):
    print(f"{name}: {found.total():,}; missing {(wanted - found).total()}, repeated {(found - wanted).total()}")


intervals, alerts = list(read("intervals")), list(read("alerts"))
compare("intervals", count(read("predictions"), "stream", "id"), count(intervals, "stream", "id"))
compare("outcomes", count(read("labels"), "stream", "id"), count(read("outcomes"), "stream", "id"))
events = count(alerts, "alert_id", "state")
print(f"alerts: {events.total()}; repeated {events.total() - len(events)}")
print(f"intervals in warm-up: {sum(interval['status'] == 'warmup' for interval in intervals)}")
