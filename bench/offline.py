"""`replay`, the operators in a user's dataflow, and start-up."""

import statistics
import tempfile
import time
from pathlib import Path

import bytewax.operators as op
import polars as pl
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSource, run_main

import driftband
from bench.harness import DRIFTBAND, measure
from bench.rivals.job import stateful
from bench.traffic import pairs


def write_table(path, rows):
    predictions, labels = pairs(0, rows)
    table = predictions.rename({"value": "prediction"}).with_columns(label=labels["value"])
    (pl.DataFrame.write_parquet if path.suffix == ".parquet" else pl.DataFrame.write_csv)(table, path)
    return [*DRIFTBAND, "replay", path, "--out", path.parent / "out"]


def replay(_):
    with tempfile.TemporaryDirectory() as folder:
        measure(write_table(Path(folder, "small.parquet"), 2_000))
        small, large = (measure(write_table(Path(folder, "table.parquet"), rows)) for rows in (10**6, 10**7))
    yield "`replay`, 10 million rows of Parquet", f"{10**7 / large.seconds:,.0f} rows/s, in {large.peak_mb:,.0f} MB"
    yield "The same, 1 million", f"{10**6 / small.seconds:,.0f} rows/s, in {small.peak_mb:,.0f} MB"


def start_up(_):
    with tempfile.TemporaryDirectory() as folder:
        small = write_table(Path(folder, "small.csv"), 5_000)
        first = measure(["env", f"NUMBA_CACHE_DIR={folder}/cache", *small]).seconds
        usage, later = (min(measure(c).seconds for _ in range(3)) for c in ([*DRIFTBAND, "--help"], small))
    yield "Start-up: `--help`, a small `replay`, the first run", f"{usage:.2f}, {later:.1f} and {first:.0f} s"


def with_driftband(predictions, labels):
    return driftband.calibrate("calibrate", predictions, labels).intervals


def by_hand(predictions, labels):
    tagged = op.merge(
        "merge",
        op.map("tag_predictions", predictions, lambda event: (event["stream"], (False, event))),
        op.map("tag_labels", labels, lambda event: (event["stream"], (True, event))),
    )
    return op.stateful_flat_map("cop", tagged, stateful)


def doing_nothing(predictions, labels):
    return op.merge("merge", predictions, op.flat_map_batch("drop", labels, lambda _: []))


def pairs_a_second(build, sides, batch_size):
    flow, counts = Dataflow("user"), []
    ups = [op.input(f"in{n}", flow, TestingSource(events, batch_size)) for n, events in enumerate(sides)]
    counted = op.flat_map_batch("count", build(*ups), lambda items: [len(items)])
    op.inspect("out", counted, lambda _, count: counts.append(count))
    started = time.perf_counter()
    run_main(flow)
    assert sum(counts) == len(sides[0])
    return len(sides[0]) / (time.perf_counter() - started)


def operators(_):
    sides = [frame.to_dicts() for frame in pairs(0, 300_000)]
    pairs_a_second(with_driftband, [events[:2_000] for events in sides], 1_000)
    for batch_size, count in ((1_000, 300_000), (1, 50_000)):
        some = [events[:count] for events in sides]
        runs = [[pairs_a_second(b, some, batch_size) for b in (with_driftband, by_hand, doing_nothing)] for _ in "123"]
        ours, theirs, empty = map(statistics.median, zip(*runs, strict=True))
        yield (
            f"The operator in your own dataflow, on dicts that come {batch_size:,} at a time",
            f"{ours:,.0f} pairs/s, {ours / theirs:.1f} times plain COP in `stateful_flat_map`; "
            f"an empty dataflow takes {empty:,.0f}",
        )
