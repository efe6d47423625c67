"""The folder that `replay` writes: always the same, and at the cost of neither its input nor its last results."""

import gc
import hashlib

import numpy as np
import polars as pl
import pytest

from driftband.cli import main
from driftband.dataflows import replay
from driftband.formats.files import parquet, read_table
from driftband.observe.report import Report
from driftband.schemas.settings import Settings

TABLE = "prediction,label\n1,2\n3,4\n"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def out(write, tmp_path):
    assert main(["replay", str(write(TABLE)), "--out", str(tmp_path / "out")]) == 0
    return tmp_path / "out"


def test_an_input_is_never_replaced(out, tmp_path, capsys):
    before, table = contents(out), str(tmp_path / "table.csv")
    (link := tmp_path / "link.jsonl").symlink_to(out / "outcomes.jsonl")
    for words in ([str(out / "outcomes.jsonl")], [str(link)], [table, "--save-state", table]):
        value = "prediction" if table in words else "value"
        assert main(["replay", *words, "--set", f"predictions.value={value}", "--out", str(out)]) == 2
        assert "would replace it" in capsys.readouterr().err
    assert (contents(out), (tmp_path / "table.csv").read_text()) == (before, TABLE)


@pytest.mark.parametrize("moment", ["observe", "write"])
def test_an_interrupted_replay_leaves_the_old_results_whole(out, write, monkeypatch, moment):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = contents(out)
    monkeypatch.setattr(Report, moment, interrupt)
    assert main(["replay", str(write(TABLE + "5,6\n")), "--out", str(out)]) == 130
    gc.collect()  # as the end of the process would
    assert contents(out) == before


def test_two_runs_write_the_same_bytes(tmp_path, monkeypatch):
    """It works on threads, and its files must not show it."""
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
