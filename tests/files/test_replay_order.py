"""`replay` runs its shards on threads, and its files must not show it."""

import numpy as np
import polars as pl

from driftband.dataflows import replay
from driftband.formats.files import parquet, read_table
from driftband.schemas.settings import Settings


def test_any_number_of_threads_writes_the_same_bytes(tmp_path, monkeypatch):
    random, path, written = np.random.default_rng(0), tmp_path / "table.parquet", []
    values = {name: random.normal(size=20_000) for name in ("prediction", "label")}
    pl.DataFrame({"stream": random.zipf(1.5, 20_000) % 50} | values).write_parquet(path, row_group_size=500)
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 500)
    for cores in (1, 8):
        monkeypatch.setattr(replay.os, "cpu_count", lambda cores=cores: cores)
        replay.replay([read_table(path, Settings(), 1)], Settings(), tmp_path / str(cores))
        written.append({file.name: file.read_bytes() for file in (tmp_path / str(cores)).iterdir()})
    assert written[0] == written[1]
    assert written[0]["intervals.jsonl"].count(b"\n") == 20_000
