"""What the methods publish, as a user of `driftband replay` sees it."""

import json
import re
import subprocess
import sys
import tomllib

import numpy as np
import pytest

from driftband.schemas.settings.loading import parse_settings
from tests.brokers import ROOT
from tests.calibration.driving import noise
from tests.calibration.test_bank import classified


def replay(folder, settings, rows):
    """`rows` are (stream, the prediction's fields, label). Returns intervals, outcomes and the summary."""
    keys = [{"stream": stream, "id": number} for number, (stream, _, _) in enumerate(rows)]
    sides = {"predictions": [row[1] for row in rows], "labels": [{"value": row[2]} for row in rows]}
    (folder / "settings.toml").write_text(settings)
    command = [sys.executable, "-m", "driftband", "replay", "--config", "settings.toml", "--out", "out"]
    for late, (side, fields) in enumerate(sides.items()):
        times = ({"ts": 1_700_000_000_000 + 2 * key["id"] + late} for key in keys)
        lines = (json.dumps(a | b | c) for a, b, c in zip(keys, times, fields, strict=True))
        (folder / f"{side}.jsonl").write_text("\n".join(lines))
        command += [f"--{side}", f"{side}.jsonl"]
    subprocess.run(command, cwd=folder, check=True)

    def strictly(text):
        return json.loads(text, parse_constant=pytest.fail)

    intervals, outcomes = (
        [strictly(line) for line in (folder / f"out/{name}.jsonl").read_text().splitlines()]
        for name in ("intervals", "outcomes")
    )
    return intervals, outcomes, strictly((folder / "out/summary.json").read_text())


def test_an_unbounded_interval_is_strict_json(tmp_path):
    labels = [*0.1 * noise(200), *range(1, 11)]
    rows = [("s", {"value": 0}, label) for label in labels]
    intervals, outcomes, summary = replay(tmp_path, 'method = {name = "aci-alpha", step = 0.02}', rows)
    assert (intervals[-1]["status"], intervals[-1]["upper"]) == ("unbounded", None)
    assert outcomes[-1]["covered"] and summary


def test_only_the_new_stream_is_in_warm_up(tmp_path):
    streams = [f"old-{number}" for number in range(999)]
    names = streams * 20 + ["new"] * 2 + streams + ["new"]
    rows = [(name, {"value": 0}, label) for name, label in zip(names, noise(len(names)), strict=True)]
    intervals, _, _ = replay(tmp_path, "", rows)
    latest = {interval["stream"]: interval for interval in intervals}
    assert [name for name, interval in latest.items() if interval["status"] != "ok"] == ["new"]
    assert (latest["new"]["status"], latest["new"]["lower"]) == ("warmup", None)


def test_class_sets_and_intervals_share_a_pipeline(tmp_path):
    events, names = classified(2000)
    rows = [("kinds", {"probs": probs}, int(name)) for probs, name in zip(events.probs, names, strict=True)]
    rows += [("sizes", {"value": 0, "lower": -1, "upper": 1}, label) for label in noise(2000)]
    intervals, outcomes, _ = replay(tmp_path, "", rows)
    published, covered = {interval["id"]: interval for interval in intervals}, {"kinds": [], "sizes": []}
    for outcome in outcomes:
        interval, label = published[outcome["id"]], rows[int(outcome["id"])][2]
        if interval["status"] != "warmup":
            sets = interval["stream"] == "kinds"
            inside = str(label) in interval["classes"] if sets else interval["lower"] <= label <= interval["upper"]
            assert outcome["covered"] == inside
            covered[interval["stream"]].append(inside)
    np.testing.assert_allclose([np.mean(each) for each in covered.values()], 0.9, atol=0.015)


@pytest.mark.parametrize("page", ["methods", "sharing"])
def test_the_settings_in_the_manual_are_valid(page):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert examples and all(parse_settings(tomllib.loads(example)) for example in examples)
