"""Sends each line of standard input to a Kafka topic: `publish.py BROKERS TOPIC`."""

import sys

from confluent_kafka import Producer


def check(error, _):
    if error:
        sys.exit(f"not delivered: {error.str()}")


brokers, topic = sys.argv[1:]
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "message.timeout.ms": 30_000})
for count, line in enumerate(sys.stdin.buffer, 1):
    # One key keeps the lines in order. A real producer would key by stream.
    producer.produce(topic, line.strip(), key=b"example", on_delivery=check)
    if count % 10_000 == 0:
        producer.flush()
producer.flush()
