"""Large backlogs and large state."""

import time

from bench.harness import Pipeline, measure, serving
from bench.traffic import Shape


def backlog(brokers):
    costs = {}
    for size in (1_000_000, 10_000_000, 20_000_000):
        with Pipeline(brokers, Shape(partitions=(1, 12), settings={"outcomes": "all"})) as pipeline:
            pipeline.load(0, size)
            memory = []
            costs[size] = measure(pipeline.catch_up, memory)
            assert pipeline.count("intervals") == pipeline.count("outcomes") == size
    small, large, largest = costs.values()
    quarter = len(memory) // 4
    third, fourth = (sorted(memory[n * quarter : (n + 1) * quarter])[quarter // 2] for n in (2, 3))
    yield (
        "Kafka, from 1 to 10 million pairs",
        "at most 10 times the time and memory",
        f"{large.seconds / small.seconds:.1f} and {large.peak_mb / small.peak_mb:.1f} times",
    )
    yield (
        "A backlog of 20 million pairs, in 1 and 12 partitions",
        "all joined, under 1.5 GB, flat in its second half",
        f"all joined, peak {largest.peak_mb:,.0f} MB; last two quarters {third:,.0f} and {fourth:,.0f} MB",
    )


def restart(brokers):
    with Pipeline(brokers, Shape(streams=100_000)) as pipeline:
        pipeline.load(0, 2_000_000)
        pipeline.load(2_000_000, 3_000_000, sides=["predictions"])
        measure(pipeline.catch_up)
        assert not pipeline.count("rejects")
        pipeline.load(3_000_000, 3_000_001, sides=["predictions"])
        started, before = time.perf_counter(), pipeline.written("intervals")
        with serving(pipeline.run):
            while pipeline.written("intervals") == before:
                time.sleep(0.05)
            seconds = time.perf_counter() - started
    yield "Restart to first interval: 100,000 streams, a million waiting", "under 15 s", f"{seconds:.1f} s"


def snapshots(brokers):
    """What a run adds to the snapshots topic, for a fleet that is quiet and one that is busy."""
    with Pipeline(brokers, Shape(streams=100_000)) as pipeline:
        pipeline.load(0, 2_000_000)
        measure(pipeline.catch_up)
        at = 2_000_000
        for what, pairs in (("all", 200_000), ("1,000", 1_000), ("none", 0)):
            before = pipeline.snapshot_bytes()
            pipeline.load(at, at := at + pairs)
            measure(pipeline.catch_up)
            raw, stored = (after - was for after, was in zip(pipeline.snapshot_bytes(), before, strict=True))
            yield (
                f"A snapshot of 100,000 streams, of which {what} changed",
                "",
                f"{raw / 1e6:,.1f} MB; {stored / 1e6:,.1f} MB compressed",
            )


def million(brokers):
    with Pipeline(brokers, Shape(streams=1_000_000, settings={"method.name": "cop"})) as pipeline:
        pipeline.load(0, 4_000_000)
        first = measure(pipeline.catch_up)
        pipeline.load(4_000_000, 5_000_000)
        again = measure(pipeline.catch_up)
        assert pipeline.count("intervals") == 5_000_000
    yield (
        "A million streams under `cop`",
        "6 GB",
        f"peak {first.peak_mb:,.0f} MB; {again.peak_mb:,.0f} MB after a restart",
    )
