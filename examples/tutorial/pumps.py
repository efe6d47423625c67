"""Plays a model and three pumps, until it is stopped: `pumps.py BROKERS FAULT_FILE`.

Ten times a second the model predicts each pump's next pressure, and the pump reports its last. While FAULT_FILE
exists, pump-2 shakes.
"""

import contextlib
import json
import math
import random
import signal
import sys
import threading
import time
from pathlib import Path

from confluent_kafka import KafkaException, Producer

STEP_MS, HISTORY_MS, NOISE, NOISE_WHEN_SHAKING = 100, 60_000, 0.1, 0.4


def has_topic(topic):
    """Asking makes the broker create it."""
    with contextlib.suppress(KafkaException):
        return bool(producer.list_topics(topic, timeout=1).topics[topic].partitions)


def send(topic, stream, number, ts, value):
    producer.produce(topic, json.dumps({"stream": stream, "id": number, "ts": ts, "value": round(value, 3)}), stream)


brokers, fault = sys.argv[1], Path(sys.argv[2])
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "log_level": 0})
while not (has_topic("predictions") and has_topic("labels")):
    time.sleep(0.5)
print("pumps: sending predictions and labels", flush=True)

stopped, noise = threading.Event(), random.Random(7)
signal.signal(signal.SIGTERM, lambda *_: stopped.set())
number, ts = 0, time.time_ns() // 1_000_000 - HISTORY_MS
while not stopped.wait((ts + STEP_MS) / 1_000 - time.time()):
    for pump in (1, 2, 3):
        expected = 10 * pump + math.sin(number / 20 + pump)
        error = noise.gauss(0, NOISE_WHEN_SHAKING if pump == 2 and fault.exists() else NOISE)
        send("predictions", f"pump-{pump}", number, ts, expected)
        send("labels", f"pump-{pump}", number, ts + STEP_MS, expected + error)
    number, ts = number + 1, ts + STEP_MS
producer.flush()
print(f"pumps: sent {3 * number:,} predictions, each with its label")
