"""The alerts as a user gets them."""

import json
import re
import subprocess
import sys
import tomllib

import numpy as np
import polars as pl

from driftband.schemas.settings import Settings
from tests.brokers import ROOT

PAGE = (ROOT / "docs/alerts.md").read_text()


def test_each_broken_stream_gets_its_own_kind_and_the_healthy_one_none(tmp_path):
    rng, steps = np.random.default_rng(0), np.arange(3000)
    predictions, labels = [], []
    for stream in ("healthy", "noisier", "overconfident", "unlabelled"):
        errors = rng.normal(size=len(steps)) * np.where((stream == "noisier") & (steps >= 2800), 3, 1)
        radius = 1.0 if stream == "overconfident" else 10.0
        frame = pl.DataFrame({"stream": stream, "id": steps, "ts": 1_700_000_000 + 60 * steps})
        predictions.append(frame.with_columns(value=0.0, lower=-radius, upper=radius))
        labelled = frame.with_columns(ts=pl.col("ts") + 60, value=errors)
        labels.append(labelled[:2000] if stream == "unlabelled" else labelled)
    command = [sys.executable, "-m", "driftband", "replay", "--out", tmp_path / "out"]
    for side, frames in (("predictions", predictions), ("labels", labels)):
        pl.concat(frames).write_csv(tmp_path / f"{side}.csv")
        command += [f"--{side}", tmp_path / f"{side}.csv"]
    subprocess.run(command, check=True, capture_output=True)
    alerts = map(json.loads, (tmp_path / "out/alerts.jsonl").read_text().splitlines())
    assert {(alert["stream"], alert["kind"], alert["cause"], alert["state"]) for alert in alerts} == {
        ("noisier", "anomaly", "spike", "firing"),
        ("noisier", "drift", "grew", "firing"),
        ("overconfident", "coverage", "band", "firing"),
        ("unlabelled", "labels", "stopped", "firing"),
    }


def test_the_settings_in_the_manual_load():
    examples = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
    loaded = [Settings.model_validate(tomllib.loads(example)) for example in examples]
    usual, _, band, market = (settings.alerts for settings in loaded)
    assert loaded[1].watches()["boiler-*"].tags
    assert set(usual.kinds) == set(Settings().alerts.kinds)
    assert band.band_level == 0.8
    assert len(market.quiet) == 2


def test_the_manual_gives_the_true_figures_for_the_public_anomalies(public_data):
    command = [sys.executable, "-m", "bench.nab", public_data / "nab"]
    output = subprocess.run(command, check=True, capture_output=True, text=True, cwd=ROOT).stdout
    (totals,) = re.findall(r"\| All \| \d+ \| (\d+) \| (\d+) \| (\d+) \|", output)
    assert f"| 1 (default) | {output.split()[-1]} | {totals[1]} | {totals[2]} |" in PAGE
