"""`replay` works on threads, and its files must not show it."""

import hashlib

import numpy as np
import polars as pl

from driftband.dataflows import replay
from driftband.formats.files import parquet, read_table
from driftband.schemas.settings import Settings


def test_two_runs_write_the_same_bytes(tmp_path, monkeypatch):
    random, path, written = np.random.default_rng(0), tmp_path / "table.parquet", []
    values = {name: random.normal(size=20_000) for name in ("prediction", "label")}
    pl.DataFrame({"stream": random.zipf(1.5, 20_000) % 50} | values).write_parquet(path, row_group_size=500)
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 500)
    for run in "ab":
        replay.replay([read_table(path, Settings(), 1)], Settings(), tmp_path / run)
        # The report also holds the time at which it was made.
        files = [file for file in (tmp_path / run).iterdir() if file.name != "report.html"]
        written.append({file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files})
    assert written[0] == written[1]
    assert (tmp_path / "a/intervals.jsonl").read_bytes().count(b"\n") == 20_000
