"""The limit: read both topics and copy each prediction to the output, undecoded. Arguments: BROKERS NAME PAIRS."""

import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

brokers, name, pairs = sys.argv[1:4]
shared = {"bootstrap.servers": brokers, "log_level": 0}
consumer = Consumer(shared | {"group.id": name, "enable.auto.commit": False, "fetch.queue.backoff.ms": 5})
producer = Producer(
    shared | {"compression.type": "lz4", "enable.idempotence": True, "linger.ms": 2, "queue.buffering.max.messages": 0}
)
predictions, labels, intervals = (f"{name}.{role}" for role in ("predictions", "labels", "intervals"))
found = {topic: producer.list_topics(topic, timeout=10).topics[topic] for topic in (predictions, labels, intervals)}
consumer.assign([TopicPartition(t, n, OFFSET_BEGINNING) for t in (predictions, labels) for n in found[t].partitions])
unread = 2 * int(pairs)
while unread:
    messages = consumer.consume(10_000, 0) or consumer.consume(1, 0.1)
    unread -= len(messages)
    for message in messages:
        if message.topic() == predictions:
            producer.produce(intervals, message.value(), message.key())
    producer.poll(0)
producer.flush()
