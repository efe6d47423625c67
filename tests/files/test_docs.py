"""Runs the commands and settings in the pages on files, forecasts and tuning."""

import contextlib
import json
import re
import shlex

import numpy as np
import polars as pl
import pytest

from driftband.cli import main
from tests.brokers import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pl.DataFrame({"ts": np.arange(1_000), "value": np.random.default_rng(0).normal(size=1_000)})
    frame.write_csv("readings.csv")
    frame.write_csv("labels.csv")
    frame.with_columns(value=0).write_csv("predictions.csv")
    frame.select("ts", prediction=0, label="value").write_csv("table.csv")
    return tmp_path


def run(folder, line):
    command, _, target = line.partition(" > ")
    with open(target or "printed", "w") as printed, contextlib.redirect_stdout(printed):
        assert main(shlex.split(command)[1:]) == 0
    if not target:
        assert json.loads((folder / "out/summary.json").read_text())["levels"][0]["coverage"] > 0.87


@pytest.mark.parametrize("page", ["files", "tune"])
def test_commands(folder, page):
    for line in blocks(page, "sh")[0].splitlines():
        run(folder, line)


def test_commands_on_public_files(public_data, folder):
    for path in (*public_data.iterdir(), ROOT / "examples"):
        (folder / path.name).symlink_to(path)
    for line in blocks("files", "sh")[1].splitlines():
        run(folder, line)


def test_forecast_settings(folder):
    (folder / "forecast.toml").write_text(blocks("forecast", "toml")[0])
    run(folder, "driftband replay readings.csv --config forecast.toml --out out")
    assert set(pl.read_ndjson("out/outcomes.jsonl", infer_schema_length=None)["horizon"]) == {1, 6}
