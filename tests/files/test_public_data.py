"""Public files run as they are, with the settings that docs/files.md gives."""

import json

import numpy as np
import polars as pl
import pytest

from driftband.cli import main
from tests.brokers import ROOT


def replay(out, *words):
    assert main(["replay", *map(str, words), "--out", str(out)]) == 0
    outcomes = pl.read_ndjson(out / "outcomes.jsonl", infer_schema_length=None)
    return json.loads((out / "summary.json").read_text()), outcomes


def test_sensor_files(public_data, tmp_path):
    paths = sorted((public_data / "nab").glob("*.csv"))
    assert paths
    for path in paths:
        summary, outcomes = replay(tmp_path, path)
        readings = pl.read_csv(path, infer_schema_length=None).sort("timestamp", maintain_order=True)["value"]
        assert outcomes["value"].to_list() == readings[:-1].to_list()
        assert outcomes["label"].to_list() == readings[1:].to_list()
        assert summary["rejects"] == 0
        assert summary["levels"][0]["coverage"] > 0.88, path


@pytest.mark.parametrize("symbol", ["aig", "bac", "ibm"])
def test_the_price_one_second_ahead(public_data, tmp_path, symbol):
    path = public_data / f"ticks/{symbol}.csv"
    summary, outcomes = replay(tmp_path, path, "--set", "forecast.horizon=1s")
    times, prices = (pl.read_csv(path, infer_schema_length=None)[name].to_numpy() for name in ("timestamp", "value"))
    later = np.searchsorted(times, times + 1_000)
    settled = later < len(times)
    expected = zip(times[later[settled]], prices[settled], prices[later[settled]], strict=True)
    assert sorted(outcomes.select("ts", "value", "label").rows()) == sorted(expected)
    assert summary["levels"][0]["coverage"] > 0.89


def test_flu_forecasts_by_horizon(public_data, tmp_path):
    forecasts, truth = public_data / "flusight/forecasts.csv", public_data / "flusight/truth.csv"
    config = ROOT / "examples/flusight.toml"
    summary, outcomes = replay(tmp_path, "--config", config, "--predictions", forecasts, "--labels", truth)
    known = pl.read_csv(truth, infer_schema=False).filter(pl.col("value") != "NA")
    joined = pl.read_csv(forecasts, infer_schema=False).join(
        known, left_on=["location", "target_end_date"], right_on=["location", "date"]
    )
    assert summary["books"]["predictions_matched"] == len(outcomes) == len(joined)
    assert "01" in outcomes["stream"]
    assert set(outcomes["horizon"]) == {0, 1, 2, 3}
