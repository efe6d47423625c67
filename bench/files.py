"""CPU time and peak memory of reading a table, alone: `uv run bench/files.py [ROWS]`."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STREAMS = 1_000


def write(folder, rows):
    import numpy as np
    import polars as pl

    random, steps = np.random.default_rng(0), pl.int_range(int(rows))
    frame = pl.select(
        stream=pl.format("sensor-{}", steps % STREAMS),
        ts=1_700_000_000_000 + steps // STREAMS * 1_000,
        prediction=random.normal(size=int(rows)),
        label=random.normal(size=int(rows)),
    )
    frame.write_parquet(f"{folder}/by-time.parquet")
    frame.sort("stream", maintain_order=True).write_parquet(f"{folder}/by-stream.parquet")
    frame.head(len(frame) // 5).write_csv(f"{folder}/by-time.csv")
    frame.head(len(frame) // 20).write_ndjson(f"{folder}/by-time.jsonl")


def read(path):
    from driftband.formats.files import read_table
    from driftband.schemas.settings import Settings

    started = time.process_time()
    rows = sum(len(events) for events, _ in read_table(Path(path), Settings(), 1)) // 2
    each = (time.process_time() - started) / rows * 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1_024
    print(f"{Path(path).name:20}{rows:>12,} rows {each:6.2f} µs a row {peak:6.0f} MB", flush=True)


def apart(job, *arguments):
    """In a process of its own, so that the peak is its own."""
    subprocess.run([sys.executable, __file__, job.__name__, *map(str, arguments)], check=True)


if __name__ == "__main__":
    if job := {"write": write, "read": read}.get("".join(sys.argv[1:2])):
        job(*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as folder:
            apart(write, folder, *sys.argv[1:] or [10_000_000])
            for path in sorted(Path(folder).iterdir()):
                apart(read, path)
