"""Large backlogs and large state."""

import time

import numpy as np

from bench.harness import Pipeline, measure, running, wait_for_intervals
from bench.traffic import Shape


def backlog(brokers):
    size, memory = 10_000_000, []
    with Pipeline(brokers, Shape(partitions=(1, 12), settings={"outcomes": "all"})) as pipeline:
        pipeline.load(0, size)
        peak = measure(pipeline.catch_up, memory).peak_mb
        assert pipeline.count("intervals") == pipeline.count("outcomes") == size
    third, fourth = (np.median(quarter) for quarter in np.array_split(memory, 4)[2:])
    yield (
        "Memory in a backlog of 10 million pairs, in 1 and 12 partitions",
        f"peak {peak:,.0f} MB; last two quarters {third:,.0f} and {fourth:,.0f} MB",
    )


def restart(brokers):
    with Pipeline(brokers, Shape(streams=100_000)) as pipeline:
        pipeline.load(0, 2_000_000)
        pipeline.load(2_000_000, 3_000_000, sides=["predictions"])
        measure(pipeline.catch_up)
        assert not pipeline.count("rejects")
        pipeline.load(3_000_000, 3_000_001, sides=["predictions"])
        started, before = time.perf_counter(), pipeline.written("intervals")
        with running(pipeline.run) as (_, alive):
            wait_for_intervals(pipeline, alive, before + 1)
            seconds = time.perf_counter() - started
    yield "Restart to first interval: 100,000 streams, a million waiting", f"{seconds:.1f} s"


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
        f"peak {first.peak_mb:,.0f} MB; {again.peak_mb:,.0f} MB after a restart",
    )
