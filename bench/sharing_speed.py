"""The rates of pools, groups and joint regions, each beside that of the same records with none of them."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from bench import traffic
from bench.harness import DRIFTBAND, Pipeline, measure
from driftband import FrameCalibrator

TINY, PAIRS = 2_000, 1_000_000
# Streams, and the groups of a stream or the fields of a region. All streams are in one pool.
SIZES = (1_000, 4), (10_000, 4), (1_000, 40)


def features(parts):
    ellipsoid = {"joint.over": "fields", "joint.shape": "ellipsoid", "joint.parts": list(range(parts))}
    return {
        "plain": {},
        "pool": {"pool": True},
        "groups": {"predictions.group": "shift"},
        "box": {"joint.over": "fields"},
        "ellipsoid": ellipsoid,
    }


def pairs(count, streams, parts):
    """The usual traffic as readings of `parts` fields, in which each prediction has one of as many shifts."""
    index = pl.int_range(count)
    name = pl.format("sensor-{}/{}", index % streams // parts, index % parts)
    predictions, labels = (
        side.with_columns(stream=name, ts=pl.col("ts") - index % parts) for side in traffic.pairs(0, count, streams)
    )
    shifts = pl.Series(np.random.default_rng(0).integers(parts, size=count))
    return predictions.with_columns(shift=pl.format("shift-{}", shifts)), labels


def table(count, streams, parts):
    predictions, labels = pairs(count, streams, parts)
    return predictions.rename({"value": "prediction"}).with_columns(label=labels["value"])


def flags(settings):
    return [f"--set={key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]


def in_library(_, count, streams, parts, cases):
    frame = table(count, streams, parts)
    for settings in cases:
        joint = {key.removeprefix("joint."): value for key, value in settings.items() if key.startswith("joint.")}
        calibrator = FrameCalibrator(pool="pool" in settings, joint=joint or None)
        started = time.perf_counter()
        calibrator.run(frame, **{"group": "shift"} if "predictions.group" in settings else {})
        yield time.perf_counter() - started


def in_replay(_, count, streams, parts, cases):
    with tempfile.TemporaryDirectory() as folder:
        table(count, streams, parts).write_parquet(path := Path(folder, "table.parquet"))
        for settings in cases:
            yield measure([*DRIFTBAND, "replay", path, "--out", f"{folder}/out", *flags(settings)]).seconds


def in_kafka(brokers, count, streams, parts, cases):
    """The topics are loaded once, and each case reads them under a name of its own."""
    with Pipeline(brokers) as pipeline:
        for role, frame in zip(("predictions", "labels"), pairs(count, streams, parts), strict=True):
            for key, value in zip(*traffic.as_json(frame, role == "labels"), strict=True):
                pipeline.producer.produce(pipeline.topics[role], value, key)
        assert pipeline.producer.flush(120) == 0
        for number, settings in enumerate(cases):
            before = pipeline.written("intervals")
            seconds = measure([*pipeline.catch_up, *flags(settings | {"name": f"{pipeline.name}-{number}"})]).seconds
            assert pipeline.written("intervals") - before >= count
            yield seconds


def speed(brokers, count=PAIRS, sizes=SIZES):
    """The quicker of two runs on a tiny load is subtracted, so neither start-up nor compiling is counted."""
    streams, parts = sizes[0]
    list(in_library(brokers, TINY, streams, parts, features(parts).values()))
    for interface, timed in (("A frame", in_library), ("`replay`", in_replay), ("Kafka", in_kafka)):
        start_up = min(timed(brokers, TINY, *sizes[0], [{}, {}]))
        for streams, parts in sizes:
            cases = features(parts)
            plain, *others = (seconds - start_up for seconds in timed(brokers, count, streams, parts, cases.values()))
            shares = (f"{name} {plain / seconds:.0%}" for name, seconds in zip(list(cases)[1:], others, strict=True))
            yield (
                f"{interface}, {streams:,} streams, {parts} groups or fields",
                f"{(count - TINY) / plain:,.0f} pairs/s plain; of that rate, {', '.join(shares)}",
            )
