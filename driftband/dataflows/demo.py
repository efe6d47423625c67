"""Simulated sensors, one of which breaks, and an embedded broker to run them through."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator

import numpy as np
import orjson
from confluent_kafka import Producer

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.retry import Retry
from driftband.schemas.settings import Settings

SENSORS = ("boiler-1", "boiler-2", "pump-1", "pump-2", "fan-1", "chiller-1")
BROKEN = "pump-2"
BREAKS_AT, ROUND = 900, 1_200  # in readings of each sensor
_NOISE_WHEN_BROKEN = 4


@contextlib.contextmanager
def embedded_broker() -> Iterator[str]:
    """librdkafka's mock cluster listens on loopback for as long as its client lives."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"


def send_traffic(settings: Settings, retry: Retry, readings: int | None, pace: float, step_ms: int) -> None:
    """Each sensor gets a forecast and, one step later, its reading. `pace` is the real seconds a step takes."""
    producer, random = Clients(settings).producer(), np.random.default_rng(7)
    (predictions, *_), (labels, *_) = settings.topics.of("predictions"), settings.topics.of("labels")
    first_ms = time.time_ns() // 1_000_000 - (readings or 0) * step_ms
    for step in itertools.islice(itertools.count(), readings):
        if retry.stop_requested:
            break
        now = first_ms + step * step_ms
        for number, sensor in enumerate(SENSORS):
            forecast = 20 + 10 * number + 3 * math.sin(step / 40 + number)
            noise = 0.3 * (_NOISE_WHEN_BROKEN if sensor == BROKEN and step % ROUND >= BREAKS_AT else 1)
            reading = forecast + random.normal(0, noise)
            for topic, ts, value in ((predictions, now, forecast), (labels, now + step_ms, reading)):
                event = {"stream": sensor, "id": now + step_ms, "ts": ts, "value": round(value, 3)}
                producer.produce(topic, orjson.dumps(event), sensor)
        producer.poll(0)
        time.sleep(pace)
    producer.flush(10)
