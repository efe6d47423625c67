"""Runs the commands in examples/README.md."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.brokers import ROOT
from tests.messages.topics import ROLES, Pipeline

SENSORS, ON_KAFKA, TICKS, DATAFLOW, OUTSIDE = re.findall(
    r"```sh\n(.*?)```", (ROOT / "examples/README.md").read_text(), re.DOTALL
)


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def shell(commands, **variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        words, env = ["bash", "-eo", "pipefail", "-c", commands], os.environ | {"PATH": path} | variables
        return subprocess.run(words, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout

    return shell


def read(path):
    return pl.read_ndjson(path, infer_schema_length=None)


def test_sensors(shell, tmp_path):
    shell(SENSORS)
    assert read(tmp_path / "out/pumps/outcomes.jsonl")["covered"].mean() == pytest.approx(0.95, abs=0.01)
    alerts = read(tmp_path / "out/pumps/alerts.jsonl")
    assert set(alerts["stream"]) == {"pump-3"}
    minutes = (alerts["ts"] - 1_767_225_600_000) / 60_000
    assert 2_500 <= minutes[0] < 2_530 and minutes.filter(alerts["kind"] == "drift")[0] < 2_550


def test_sensors_on_kafka(shell, kafka, tmp_path):
    pipeline = Pipeline(kafka, tmp_path)
    topics = {f"DRIFTBAND_TOPICS__{role.upper()}": pipeline.topic(role) for role in ROLES}
    commands = ON_KAFKA.replace("localhost:9092", kafka).replace("pump-readings", pipeline.topic("labels"))
    shell(commands, DRIFTBAND_NAME=pipeline.name, **topics)
    assert len(pipeline.read("intervals")) == 4 * 2_880
    assert {json.loads(alert)["stream"] for alert in pipeline.read("alerts")} == {"pump-3"}


def test_ticks(shell, tmp_path):
    shell(TICKS)
    assert len(read(tmp_path / "out/ticks/intervals.jsonl")) == 2 * 20_000
    coverage = dict(read(tmp_path / "out/ticks/outcomes.jsonl").group_by("horizon").agg(pl.mean("covered")).rows())
    assert coverage.keys() == {"1s", "10s"}
    assert min(coverage.values()) > 0.89


def test_own_dataflow(shell):
    printed = shell(DATAFLOW)
    widths = [int(high) - int(low) for low, high in re.findall(r"order \d+: (-?\d+) to (\d+) minutes", printed)]
    assert len(widths) == 20
    assert max(widths[:15]) < 12 < 20 < min(widths[15:])
    assert printed.count("drift firing") == 1


def weekday_mean(days, sales, coming):
    means = [np.mean(sales[(len(sales) + ahead) % 7 :: 7]) for ahead in range(len(coming))]
    return [(mean, mean - 10, mean + 10) for mean in means]


def test_an_outside_model_with_a_light_one_in_place_of_prophet(shell, tmp_path):
    runpy.run_path(ROOT / "examples/outside_model.py")["write_events"](tmp_path / "out/shop", weekday_mean)
    shell(OUTSIDE.splitlines()[1])
    summary = json.loads((tmp_path / "out/shop/summary.json").read_text())
    assert summary["books"]["predictions_matched"] == 980
    assert summary["levels"][0]["coverage"] == pytest.approx(0.9, abs=0.02)
