"""Kafka to Kafka, from a backlog. A run on a tiny load is subtracted, so start-up is not counted."""

import functools
import json

from bench import traffic
from bench.harness import Cost, Pipeline, measure, rival
from bench.traffic import Shape, on_both_sides
from tests.messages.registry import FakeRegistry

TINY, PAIRS = 2_000, 3_000_000


def per_pair(brokers, size, command, shape=Shape()):  # noqa: B008
    """Seconds and CPU seconds for each pair, and the peak memory."""
    costs = []
    for count in (TINY, TINY, size):
        with Pipeline(brokers, shape) as pipeline:
            pipeline.load(0, count)
            costs.append(measure(command(pipeline, count)))
            written = pipeline.count("intervals")
            assert written == count or (written and shape.settings.get("output.format") in ("json-array", "arrow"))
            assert not pipeline.count("rejects")
    start_up, full = min(costs[:2]), costs[2]
    return Cost(*((full[n] - start_up[n]) / (size - TINY) for n in (0, 1)), full.peak_mb)


def ours(brokers, shape=Shape(), size=PAIRS, workers=1):  # noqa: B008
    return per_pair(brokers, size, lambda pipeline, _: [*pipeline.catch_up, "--workers", str(workers)], shape)


@functools.cache
def rival_rate(brokers, name):
    size = {"per_event": 500_000, "quix": 150_000, "bare": PAIRS}[name]
    return 1 / per_pair(brokers, size, functools.partial(rival, name)).seconds


def shape_row(brokers, what, shape, times, size=PAIRS):
    rate = 1 / ours(brokers, shape, size).seconds
    ratio = rate / rival_rate(brokers, "per_event")
    return f"Kafka, {what}", f"{times} times per-event Bytewax", f"{rate:,.0f} pairs/s: {ratio:.1f} times"


def headline(brokers):
    rates = {name: rival_rate(brokers, name) for name in ("per_event", "quix", "bare")}
    yield "Rival: per-event Bytewax", "", f"{rates['per_event']:,.0f} pairs/s"
    yield "Rival: Quix Streams", "", f"{rates['quix']:,.0f} pairs/s"
    yield "Limit: the bare Kafka client", "", f"{rates['bare']:,.0f} pairs/s"
    one, two = ours(brokers), ours(brokers, workers=2)
    rate = 1 / one.seconds
    yield (
        "Kafka, JSON, one event a message",
        "6 times per-event Bytewax, 20 times Quix Streams",
        f"{rate:,.0f} pairs/s in {one.peak_mb:,.0f} MB: {rate / rates['per_event']:.1f} and "
        f"{rate / rates['quix']:.0f} times; {rate / rates['bare']:.0%} of the limit",
    )
    yield (
        "Two workers",
        "at most 1.3 times one worker's CPU a pair",
        f"{two.cpu_seconds * 1e6:.1f} against {one.cpu_seconds * 1e6:.1f} µs: "
        f"{two.cpu_seconds / one.cpu_seconds:.2f} times",
    )
    mapping = on_both_sides(stream="data.s", id="data.t", ts="data.T", value="data.p")
    for what, shape in {
        "1 stream": Shape(streams=1),
        "100,000 streams": Shape(streams=100_000),
        "a skewed mix of 10,000 streams": Shape(streams=10_000, skewed=True),
        "mapped nested fields": Shape(traffic.nested, settings=mapping),
        "long unique ids and unrounded floats": Shape(traffic.unrounded),
        "records of nine layouts": Shape(traffic.irregular),
        "64 partitions a topic": Shape(partitions=(64, 64)),
    }.items():
        found = 1 / ours(brokers, shape).seconds
        yield f"Kafka, {what}", "half the JSON rate", f"{found:,.0f} pairs/s: {found / rate:.0%}"


def formats(brokers):
    with FakeRegistry() as registry:
        registry.schemas.append({"schema": json.dumps(traffic.AVRO)})
        settings = {"registry.url": registry.url, "output.format": "avro"}
        yield shape_row(brokers, "Avro in and out", Shape(traffic.avro, settings=settings), 3)
    by_time = Shape(traffic.without_ids, settings={"join.by": "next", "join.ahead": "2s"})
    yield shape_row(brokers, "joined by time", by_time, 3)
    yield shape_row(brokers, "class sets", Shape(traffic.classes), 3)


def arrays(brokers):
    shape = Shape(traffic.json_arrays, settings={"output.format": "json-array"})
    yield shape_row(brokers, "JSON arrays in and out", shape, 20, 2 * PAIRS)
    shape = Shape(traffic.arrow, settings=on_both_sides(format="arrow") | {"output.format": "arrow"})
    yield shape_row(brokers, "Arrow in and out", shape, 20, 2 * PAIRS)
