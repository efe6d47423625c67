"""Pools, groups and joint regions in the pipeline: no batch size, restart or number of workers changes an interval."""

import json
import subprocess
import tomllib

import numpy as np
import polars as pl
import pytest
from bytewax.recovery import init_db_dir

import driftband
from driftband.errors import UserError
from driftband.formats.decoding import Decoder
from driftband.formats.encoding import plain_events
from driftband.operators.merge import time_order
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Events
from driftband.schemas.settings import parse_settings
from tests.join import records, test_operator
from tests.pipeline.rig import DRIFTBAND, START_MS, canonical, traffic

PATTERNS = """
[[streams]]
match = "sku-*"
pool = true
[[streams]]
match = "pump-*"
joint = "fields"
[[streams]]
match = "fan-*"
joint = { over = "fields", shape = "ellipsoid", parts = ["a", "b", "c"] }
[[streams]]
match = "path"
joint = "horizons"
"""
STREAMS = [
    *(f"sku-{n}" for n in range(8)),
    *(f"{d}/{f}" for d in ("pump-1", "pump-2", "fan-1") for f in "abc"),
    "alone",
]


def sides(steps):
    found, random = {"predictions": [], "labels": []}, np.random.default_rng(0)
    for step in range(steps):
        for stream in random.permutation([*STREAMS, "path"]).tolist():
            event = {"stream": stream, "id": step, "ts": START_MS + step * 1_000}
            found["labels"].append(event | {"ts": event["ts"] + 3_000, "value": round(random.normal(), 3)})
            if stream == "path":
                found["predictions"] += [event | {"id": step + h, "horizon": h, "value": 0.0} for h in (0, 1)]
            else:
                found["predictions"].append(
                    event | {"value": 0.0} | ({"group": step % 3} if stream[-1] in "a1e" else {})
                )
    return found


@pytest.fixture
def events(monkeypatch):
    """In order, as the records of a `Plain` pipeline."""
    decoded = Events.concat([Decoder(driftband.Settings(), [s]).from_objects(e)[0] for s, e in sides(150).items()])
    ordered = decoded.take(time_order(decoded, by_stream=True))
    monkeypatch.setattr(records, "batch", lambda rows: ordered.take(np.array(rows)))
    return list(range(len(ordered)))


def plain(workers=1, **changes):
    return records.Plain(workers, **{"method": {}, "level": [0.8, 0.9]} | tomllib.loads(PATTERNS) | changes)


def test_batches_restarts_and_workers_change_nothing(events):
    whole = plain().feed(events)
    moved = plain(3).feed(events[:700], 7).store().feed(events[700:1500]).store().feed(events[1500:1511]).restart()
    moved.feed(events[1511:3001], 100).restart(workers=5).feed(events[3001:])
    assert canonical(moved.intervals) == canonical(whole.intervals)
    assert canonical(moved.outcomes) == canonical(whole.outcomes)
    assert {event["stream"] for event in whole.intervals if "ellipsoid" in event} == {"fan-1/a", "fan-1/b", "fan-1/c"}


@pytest.mark.parametrize("changes", [{"level": [0.5, 0.9]}, {"streams": []}, {"streams": [], "pool": True}], ids=str)
def test_changed_settings_keep_what_was_learnt_and_judge_what_was_published(events, changes):
    pipeline = plain(3).feed(events[:3001]).restart(workers=3, **changes).feed(events[3001:])
    key = lambda e: (e["stream"], e["id"], e.get("horizon"), e["level"])  # noqa: E731
    published = {key(e): (e["lower"], e["upper"]) for e in pipeline.intervals}
    assert all(published[key(e)] == (e["lower"], e["upper"]) for e in pipeline.outcomes)
    assert {e["status"] for e in pipeline.intervals if e["level"] == 0.9 and int(e["id"]) > 30} == {"ok"}


def test_what_a_stream_taught_its_pool_is_stored_even_if_it_goes_first(events):
    last = [records.batch([row]).stream.tolist()[0] for row in events[:1000]][-1]
    pipelines = [plain(streams=[], pool=True).feed(events[:999]).store().feed(events[999:1000]) for _ in range(2)]
    for pipeline in pipelines:
        pipeline.processors[0].remove([last])
    restarted, kept = (p.processors[0] for p in (pipelines[0].restart(), pipelines[1]))
    pools = [
        next(p.snapshot(p.slots()))["series"]["cohorts"][0]["bank"]["layers"]["pool"]["rows"] for p in (restarted, kept)
    ]
    assert pools[0].tobytes() == pools[1].tobytes()


def test_a_users_dataflow_takes_up_a_pool_after_one_run_with_one_worker(tmp_path, monkeypatch):
    init_db_dir(tmp_path, 1)
    inputs = traffic(0, 120, streams=20)

    def run(workers):
        return test_operator.calibrated(
            test_operator.as_one_input(inputs, (3, 7)), 1, test_operator.on_workers(workers, tmp_path)
        )

    first = run(2)
    monkeypatch.setattr(test_operator, "SETTINGS", driftband.Settings(outcomes="all", pool=True))
    with pytest.raises(UserError, match="run once with one worker"):
        run(2)
    later = [run(1), run(3)]
    assert sum(len(each["outcomes"]) for each in (first, *later)) == 2_400
    assert {event["status"] for each in later for event in each["intervals"]} == {"ok"}


def test_features_and_groups_are_read_only_where_they_make_sense():
    def rejects(method, **fields):
        settings = parse_settings({"method": {"name": method}})
        events, refused = Decoder(settings, ["predictions"]).from_objects(
            [{"stream": "s", "ts": 1, "value": 1} | fields]
        )
        results = StreamProcessor(settings).process(events)
        assert len(refused) + len(results.rejects) + sum(len(plain_events(each)) for each in results.intervals) == 1
        return [reject.reason for reject in (*(reject for _, reject in refused), *results.rejects)]

    assert not rejects("auto", features={"colour": "red"}, group={"id": 7})
    assert not rejects("spci", features=[1, None, True], group=False)
    assert rejects("spci", features=["red"]) == ["features: Input should be a number"]
    assert "method.features" in rejects("spci", features=[0] * 9)[0]


def test_a_table_replays_as_its_frame_does(tmp_path):
    random, config = np.random.default_rng(0), 'pool = true\njoint = "fields"\nmethod.name = "kowcpi"\n'
    columns = {"stream": list("abc") * 200, "ts": START_MS + np.arange(600) // 3 * 1_000, "prediction": 0.0}
    frame = pl.DataFrame(columns | {name: random.normal(size=600) for name in ("label", "x", "z")})
    frame = frame.with_columns(group=(pl.col("x") > 0).cast(int))
    frame.write_csv(tmp_path / "t.csv")
    (tmp_path / "c.toml").write_text(config + 'predictions.features = ["x", "z"]\n')
    subprocess.run([*DRIFTBAND, "replay", "t.csv", "--config", "c.toml", "--out", "out"], cwd=tmp_path, check=True)
    found = [
        json.loads(line)["upper"] or np.inf for line in (tmp_path / "out/intervals.jsonl").read_text().splitlines()
    ]
    wanted = driftband.FrameCalibrator(pool=True, joint="fields", method="kowcpi").run(frame, features=["x", "z"])
    np.testing.assert_allclose(found, wanted["upper"])
