"""Kafka to Kafka, from a backlog. The time is from 30% to 90% of the output, past start-up and warm-up."""

import contextlib
import functools
import json
import time
from typing import NamedTuple

import numpy as np
import psutil

from bench import traffic
from bench.harness import ON_JVM, Pipeline, rival, running
from bench.traffic import Shape, on_both_sides
from tests.messages.registry import FakeRegistry

PAIRS = 3_000_000
TIMED = 0.3, 0.9
RIVALS = {  # the JVM needs a long run to reach its speed
    "OnFlink": ("Flink", 5_000_000),
    "OnKafkaStreams": ("Kafka Streams", PAIRS),
    "per_event": ("Bytewax, an event at a time", 300_000),
    "quix": ("Quix Streams", 150_000),
    "bare": ("The bare Kafka client, which only copies", PAIRS),
}


class PerPair(NamedTuple):
    seconds: float
    cpu_seconds: np.ndarray  # of each process, the busiest first

    def __str__(self):
        return f"{1 / self.seconds:,.0f} pairs/s"


def _timed(pipeline, command, size, endless=False):
    samples = []
    with running(command) as (process, alive), contextlib.suppress(psutil.NoSuchProcess):
        while alive() and not (endless and samples and samples[-1][0] >= size):
            family = [process, *process.children(recursive=True)]
            cpu = {member.pid: sum(member.cpu_times()[:2]) for member in family}
            samples.append((pipeline.written("intervals"), time.perf_counter(), cpu))
            time.sleep(0.05)
    total = pipeline.written("intervals")
    first, last = (next(sample for sample in samples if sample[0] >= share * total) for share in TIMED)
    pairs = size * (last[0] - first[0]) / total  # a message may hold many
    cpu = sorted((used - first[2][pid] for pid, used in last[2].items()), reverse=True)
    return PerPair((last[1] - first[1]) / pairs, np.array(cpu) / pairs)


def ours(brokers, shape=Shape(), size=PAIRS, workers=1):  # noqa: B008
    with Pipeline(brokers, shape) as pipeline:
        pipeline.load(0, size)
        cost = _timed(pipeline, [*pipeline.catch_up, "--workers", str(workers)], size)
        written, rejected = pipeline.count("intervals"), pipeline.count("rejects")
    if shape.encode is traffic.partly_bad:
        assert 0.98 * size < written < size <= written + rejected
    else:
        assert written == size or (written and shape.settings.get("output.format") in ("json-array", "arrow"))
        assert not rejected
    return cost


@functools.cache
def plain(brokers):
    return ours(brokers)


def rivals(brokers):
    yield "**driftband**", str(plain(brokers))
    for name, (title, size) in RIVALS.items():
        with Pipeline(brokers) as pipeline:
            pipeline.load(0, size)
            yield title, str(_timed(pipeline, rival(name, pipeline, size), size, endless=name in ON_JVM))


def shapes(brokers):
    nested = on_both_sides(stream="data.s", id="data.t", ts="data.T", value="data.p")
    arrow = on_both_sides(format="arrow") | {"output.format": "arrow"}
    with FakeRegistry() as registry:
        registry.schemas.append({"schema": json.dumps(traffic.AVRO)})
        avro = {"registry.url": registry.url, "output.format": "avro"}
        for what, shape, size in (
            (
                "JSON arrays, in and out",
                Shape(traffic.json_arrays, settings={"output.format": "json-array"}),
                2 * PAIRS,
            ),
            ("Arrow, in and out", Shape(traffic.arrow, settings=arrow), 2 * PAIRS),
            ("Avro, in and out", Shape(traffic.avro, settings=avro), PAIRS // 2),
            ("1 stream", Shape(streams=1), PAIRS),
            ("100,000 streams", Shape(streams=100_000), PAIRS),
            ("A skewed mix of 10,000 streams", Shape(streams=10_000, skewed=True), PAIRS),
            ("Mapped nested fields", Shape(traffic.nested, settings=nested), PAIRS),
            ("Long unique ids and unrounded floats", Shape(traffic.unrounded), PAIRS // 2),
            ("Records of nine layouts", Shape(traffic.irregular), PAIRS),
            ("1% bad records", Shape(traffic.partly_bad), PAIRS),
            ("64 partitions a topic", Shape(partitions=(64, 64)), PAIRS),
            ("Joined by time", Shape(traffic.without_ids, settings={"join.by": "next", "join.ahead": "2s"}), PAIRS),
            ("Class sets", Shape(traffic.classes), PAIRS // 2),
        ):
            cost = ours(brokers, shape, size)
            yield what, f"{cost}: {plain(brokers).seconds / cost.seconds:.0%}"


def workers(brokers):
    """With fewer cores than workers the rate says little, so this gives CPU time."""
    for count in (1, 2, 4, 8):
        cpu = (plain(brokers) if count == 1 else ours(brokers, workers=count)).cpu_seconds
        yield (
            f"{count} worker{'s' * (count > 1)}",
            f"{1e6 * cpu.sum():.1f} µs of CPU a pair; the busiest does {count * cpu[0] / cpu.sum():.2f} of its share",
        )
