"""CPU time to decode and encode one event in each format, with no broker: `uv run -m bench.messages`."""

import json
import random
import time

import numpy as np
import pyarrow as pa
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from driftband.formats.encoding import Encoder
from driftband.schemas.batches import Intervals, Results, Totals
from driftband.schemas.columns import objects
from driftband.schemas.settings import parse_settings
from tests.messages.registry import FakeRegistry, record_schema
from tests.messages.support import NOW, NOW_MS, decoder, ipc

EVENTS, BUNDLE = 10_000, 100
BAD = [
    None,
    b"{",
    b'{"id":1}',
    b'{"value":NaN}',
    b'{"value":"x"}',
    b'{"stream":[],"value":1}',
    b'{"ts":true,"value":1}',
]


def least_seconds(work, repeats):
    least = float("inf")
    for _ in range(repeats):
        started = time.thread_time()
        work()
        least = min(least, time.thread_time() - started)
    return least


def report(name, batch, single):
    each, fixed = least_seconds(batch, 25) / EVENTS, least_seconds(single, 200)
    print(f"{name:36} {each * 1e9:7,.0f} ns an event {fixed * 1e6:6,.0f} µs for one message")


def decoding(name, messages, settings=None, **mapping):
    compact = json.JSONEncoder(separators=(",", ":")).encode
    values = [compact(m).encode() if isinstance(m, dict | list) else m for m in messages]
    reader, keys, times = (
        decoder("predictions", settings, **mapping),
        ([b"key"] * EVENTS).copy,
        np.full(EVENTS, NOW_MS).copy,
    )
    report(f"in: {name}", lambda: reader.decode(values, keys, times), lambda: reader.decode(values[:1], keys, times))


def encoding(form, settings):
    value, lower, upper, center = np.random.default_rng(0).normal(size=(4, EVENTS))
    streams, ids = (
        objects(f"sensor-{at % (EVENTS // BUNDLE)}" for at in range(EVENTS)),
        objects(map(str, range(EVENTS))),
    )
    ts, level, status = NOW + np.arange(EVENTS) * 10**6, np.full(EVENTS, 0.9), np.zeros(EVENTS, np.int8)
    batch = Intervals(streams, ids, ts, value, level, lower, upper, center, status)
    every, one = (Results(Totals(), [rows]) for rows in (batch, batch.take(slice(1))))
    encoder = Encoder(parse_settings(settings | {"output": {"format": form}}))
    report(f"out: {form}", lambda: list(encoder.encode(every)), lambda: list(encoder.encode(one)))


def main():
    rng = random.Random(0)
    events = [
        {"stream": f"sensor-{at % 1000}", "id": str(at // 1000), "ts": NOW_MS + at, "value": rng.gauss()}
        for at in range(EVENTS)
    ]
    bundles = [events[at : at + BUNDLE] for at in range(0, EVENTS, BUNDLE)]
    decoding("JSON", events)
    decoding("1% bad", [rng.choice(BAD) if at % 100 == 50 else event for at, event in enumerate(events)])
    decoding("1% bad values", [e | {rng.choice(["ts", "value"]): "x"} if rng.random() < 0.01 else e for e in events])
    decoding("all bad", rng.choices(BAD, k=EVENTS))
    decoding("nested", [{"data": e, "v": 1} for e in events], **{name: f"data.{name}" for name in events[0]})
    decoding("numbers as text", [e | {"ts": str(e["ts"]), "value": f"{e['value']:.4f}"} for e in events])
    decoding("ISO times", [e | {"ts": f"{np.datetime64(e['ts'], 'ms')}Z"} for e in events])
    decoding("300 unread bytes", [e | {"note": "x" * 300} for e in events])
    decoding("nine layouts", [e | {"tags": [0] * rng.randrange(9)} for e in events])
    decoding("every record unlike the last", [e | {f"tag-{at}": 0} for at, e in enumerate(events)])
    decoding("three classes", [e | {"probs": {"a": 0.2, "b": 0.3, "c": 0.5}} for e in events])
    decoding(f"JSON arrays of {BUNDLE}", bundles)
    decoding(f"Arrow of {BUNDLE}", [ipc(pa.Table.from_pylist(b), None) for b in bundles], format="arrow")
    with FakeRegistry() as registry:
        settings, topic = {"registry": {"url": registry.url}}, SerializationContext("in", "value")
        schema = record_schema(stream="string", id="string", ts="long", value="double")
        write = AvroSerializer(SchemaRegistryClient({"url": registry.url}), schema)
        decoding("Avro", [write(event, topic) for event in events], settings)
        for form in ("json", "json-array", "arrow", "avro", "protobuf"):
            encoding(form, settings)


if __name__ == "__main__":
    main()
