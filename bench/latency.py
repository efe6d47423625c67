"""From producing a prediction to consuming its interval, at a steady rate, snapshots included."""

import gc
import time

import numpy as np
import orjson
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from bench.harness import ON_JVM, Pipeline, rival, running, wait_for_intervals
from bench.traffic import LABEL_DELAY_MS, START_MS, Shape, as_json, pairs

RATE, SECONDS, SETTLE_SECONDS = 10_000, 25, 3
BACKLOG = 500_000


def latencies_ms(pipeline, first):
    count, topics = RATE * SECONDS, pipeline.topics
    (keys, predictions), (_, labels) = (as_json(f, None) for f in pairs(first, first + count, pipeline.shape.streams))
    client = {"bootstrap.servers": pipeline.brokers, "log_level": 0}
    producer = Producer(client | {"linger.ms": 0, "enable.idempotence": True, "partitioner": "murmur2_random"})
    consumer = Consumer(client | {"group.id": "latency", "enable.auto.commit": False, "fetch.wait.max.ms": 100})
    consumer.assign([TopicPartition(topics["intervals"], n, OFFSET_END) for n in range(4)])
    for side in ("predictions", "labels"):
        producer.list_topics(topics[side], timeout=10)
    consumer.poll(2)
    sent_at, arrivals, sent, received = np.zeros(count), [], 0, 0
    gc.disable()
    started = time.perf_counter()
    while received < count and (now := time.perf_counter()) < started + 2 * SECONDS:
        due = min(count, int((now - started) * RATE))
        sent_at[sent:due] = now
        for n in range(sent, due):
            producer.produce(topics["predictions"], predictions[n], keys[n])
            if (known := n - LABEL_DELAY_MS) >= 0:
                producer.produce(topics["labels"], labels[known], keys[known])
        sent = due
        producer.poll(0)
        values = [message.value() for message in consumer.consume(10_000, 0.002)]
        arrivals.append((time.perf_counter(), values))
        received += len(values)
    gc.enable()
    consumer.close()
    assert received == count
    found = [(at, orjson.loads(value)["ts"] - START_MS - first) for at, values in arrivals for value in values]
    return np.array([(at - sent_at[n]) * 1e3 for at, n in found if n >= RATE * SETTLE_SECONDS])


def _figures(pipeline, command):
    """The contender first takes a backlog, which also warms up the JVM."""
    pipeline.load(0, BACKLOG)
    with running(command) as (process, alive):
        wait_for_intervals(pipeline, alive, BACKLOG)
        time.sleep(SETTLE_SECONDS)
        median, tail = np.percentile(latencies_ms(pipeline, BACKLOG), [50, 99])
        time.sleep(2)
        idle = process.cpu_percent(5)
    return f"median {median:.0f} ms, 99th percentile {tail:.0f} ms; idle, {idle:.0f}% of a core"


def rows(brokers):
    for streams in (1_000, 100_000):
        with Pipeline(brokers, Shape(streams=streams)) as pipeline:
            yield f"driftband, {streams:,} streams", _figures(pipeline, pipeline.run)
    for name, title in (ON_JVM | {"bare": "The bare Kafka client, with no transactions"}).items():
        with Pipeline(brokers) as pipeline:
            yield title, _figures(pipeline, rival(name, pipeline, 10**9, commit_ms=100))
