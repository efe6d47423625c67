"""What version 0.1.0 stored goes on as it would have there. The sample is never remade."""

import json
import os
import pickle
import tarfile
from dataclasses import asdict
from pathlib import Path

import pytest
from bytewax.recovery import RecoveryConfig
from bytewax.testing import TestingSource, cluster_main

import driftband
from driftband.dataflows.warm_start import load_calibration, save_calibration
from driftband.errors import UserError
from driftband.formats.stored_v2 import unseal
from driftband.operators.processor.migration import from_format_2
from tests.join import released, test_operator
from tests.join.records import Plain, prediction
from tests.pipeline.rig import traffic


@pytest.fixture
def sample(tmp_path):
    with tarfile.open(Path(__file__).with_name("stored") / "format-2-parts.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "expected.json").read_text())


def assert_same(found, expected):
    def key(event):
        return [str(event.get(name)) for name in ("stream", "model", "horizon", "id", "level")]

    for ours, theirs in zip(sorted(found, key=key), sorted(expected, key=key), strict=True):
        for name, value in theirs.items():
            assert ours[name] == (pytest.approx(value) if isinstance(value, float) else value)


@pytest.mark.parametrize("name", released.SETTINGS)
def test_shards_are_taken_in_whole(tmp_path, sample, name):
    run, expected = Plain(workers=3, **released.SETTINGS[name]), sample[name]
    for envelope in pickle.loads((tmp_path / f"{name}.pickle").read_bytes()):
        header, pieces = from_format_2(unseal(envelope, "the sample"))
        run.processors[0].add_totals(header)
        for number, processor in enumerate(run.processors):
            for piece in pieces:
                processor.restore(piece, header, number, 3)
    run.restart(workers=2)
    assert sorted(alert.alert_id for each in run.processors for alert in each.open_alerts()) == expected["open"]
    run.feed(released.second_half(name))
    assert_same(run.intervals, expected["intervals"])
    assert_same(run.outcomes, expected["outcomes"])
    assert expected["totals"].items() <= asdict(run.totals).items()


def test_a_warm_start_file_opens_and_is_saved_again_without_pickles(tmp_path, sample):
    for old, new in (("warm.state", "again.state"), ("again.state", "last.state")):
        run = Plain(**released.SETTINGS["models"])
        for header, piece in load_calibration(tmp_path / old):
            run.processors[0].restore(piece, header)
        save_calibration(tmp_path / new, run.processors[0])
        run.feed([prediction(released.HALF, 0, 1.0, "s2", model="a")])
        wanted = "s2", str(released.HALF), "a"
        assert_same(run.intervals, [
            {name: value for name, value in e.items() if name != "carried"}
            for e in sample["models"]["intervals"]
            if (e["stream"], e["id"], e.get("model")) == wanted
        ])  # fmt: skip
    (tmp_path / "cut.state").write_bytes((tmp_path / "last.state").read_bytes()[:-20])
    with pytest.raises(UserError, match="damaged"):
        list(load_calibration(tmp_path / "cut.state"))


def test_an_old_file_cannot_run_code(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "warm").write_bytes(b"driftband calibration\n" + pickle.dumps(Hostile()))
    with pytest.raises(UserError, match="damaged"):
        list(load_calibration(tmp_path / "warm"))
    assert not (tmp_path / "ran").exists()


def test_the_operators_recovery_store_goes_on(tmp_path, sample, monkeypatch):
    monkeypatch.setattr(test_operator, "SETTINGS", driftband.Settings(outcomes="all", method={"name": "cop"}))
    sides, recovery = traffic(0, 40, streams=20), RecoveryConfig(tmp_path / "recovery")
    sides["predictions"].insert(600, TestingSource.EOF())
    sides["labels"].insert(580, TestingSource.EOF())
    found = test_operator.calibrated(sides, 10**6, lambda flow: cluster_main(flow, [], 0, recovery_config=recovery))
    assert_same(found["outcomes"], sample["operator"])
