"""`calibrate` inside a user's own dataflow."""

import subprocess
import sys
import threading
from datetime import timedelta

import bytewax.operators as op
import pytest
from bytewax.dataflow import Dataflow
from bytewax.recovery import RecoveryConfig, init_db_dir
from bytewax.testing import TestingSink, TestingSource, cluster_main, run_main

import driftband
from driftband.formats.decoding import Decoder
from driftband.operators.arrivals import Gather
from driftband.operators.bytewax import GROUP_KEYS, SHARD_KEYS
from driftband.operators.merge import time_order
from driftband.schemas.batches import Events
from tests.pipeline.rig import canonical, traffic

SETTINGS = driftband.Settings(outcomes="all")
ROLES = ("intervals", "outcomes", "alerts", "rejects")


def calibrated(sides, batch_size=1, execute=run_main, **options):
    flow, found = Dataflow("user"), {role: [] for role in ROLES}
    ups = [op.input(side, flow, TestingSource(items, batch_size)) for side, items in sides.items()]
    streams = driftband.calibrate("bands", *ups, SETTINGS, **options)
    for role, sink in found.items():
        op.output(role, getattr(streams, role), TestingSink(sink))
    execute(flow)
    return found


def test_dicts_models_pairs_and_batches_give_the_same():
    sides = traffic(0, 400, streams=3, breaks_at=330)
    kinds = {"predictions": driftband.Prediction, "labels": driftband.Label}
    expected = calibrated(sides, batch_size=10**6)
    assert len(expected["intervals"]) == len(expected["outcomes"]) == 1_200
    assert {alert["stream"] for alert in expected["alerts"]} == {"sensor-0"}
    for convert in (
        lambda side, events: [kinds[side](**event) for event in events],
        lambda _, events: [(e["stream"], {k: v for k, v in e.items() if k != "stream"}) for e in events],
        lambda side, events: [Decoder(SETTINGS, [side]).from_objects(events)[0]],
    ):
        found = calibrated({side: convert(side, events) for side, events in sides.items()}, batch_size=10**6)
        assert {role: canonical(found[role]) for role in ROLES} == {role: canonical(expected[role]) for role in ROLES}


def test_items_one_at_a_time_give_what_one_batch_gives():
    sides = traffic(0, 300, streams=1)
    assert calibrated(sides)["intervals"] == calibrated(sides, batch_size=10**6)["intervals"]


@pytest.mark.parametrize(("rounds_a_wait", "waits"), [(1, 1), (99, 1), (100, 10)])
def test_only_a_backlog_is_gathered_for_more_than_one_wait(rounds_a_wait, waits):
    gather, released = Gather(None), []
    for _ in range(waits):
        assert not released
        for _ in range(rounds_a_wait):
            assert not gather.on_batch([(True, ["label"])])[0]
        assert gather.notify_at() is not None
        released, _ = gather.on_notify()
    count = rounds_a_wait * waits
    assert released == [(([], []), (["label"] * count, list(range(count))))]
    assert gather.notify_at() is None


def test_what_was_being_gathered_leaves_first_after_a_restart():
    format_2, gather = [[(False, ["a"]), (True, ["b"])], [(False, ["c"])]], Gather(None)
    for arrivals in format_2:
        gather.on_batch(arrivals)
    snapshot = gather.snapshot()
    gather.on_batch([(False, ["after the snapshot"])])
    for stored in (snapshot, format_2):
        assert Gather(stored).on_batch([(True, ["d"])])[0] == [((["a", "c"], [0, 1]), (["b", "d"], [0, 2]))]


def test_column_batches_out():
    batches = calibrated(traffic(0, 50), batch_size=100, batches=True)["intervals"]
    assert sum(len(batch.lower) for batch in batches) == 600


def test_a_bad_item_is_rejected_alone():
    sides = traffic(0, 5, streams=1)
    sides["predictions"] += [{"stream": "s", "id": 1, "ts": 1, "value": float("nan")}, None, 7]
    found = calibrated(sides)
    assert (len(found["rejects"]), len(found["intervals"])) == (3, 5)


def test_state_survives_a_stop_and_an_abort(tmp_path):
    init_db_dir(tmp_path, 1)
    sides = traffic(0, 120, streams=4)
    expected = calibrated(sides, batch_size=4)["intervals"]
    sides["predictions"].insert(200, TestingSource.EOF())
    sides["labels"].insert(200, TestingSource.EOF())
    sides["predictions"].insert(401, TestingSource.ABORT())
    options = {"epoch_interval": timedelta(0), "recovery_config": RecoveryConfig(tmp_path)}
    runs = [calibrated(sides, 4, lambda flow: run_main(flow, **options))["intervals"] for _ in range(3)]
    assert all(runs)
    assert set(canonical(event for run in runs for event in run)) == set(canonical(expected))


def on_workers(count, folder):
    return lambda flow: cluster_main(flow, [], 0, worker_count_per_proc=count, recovery_config=RecoveryConfig(folder))


def as_one_input(sides, stops=()):
    """Both sides as batches on one input, so that their order does not depend on the workers."""
    events = Events.concat([Decoder(SETTINGS, [side]).from_objects(items)[0] for side, items in sides.items()])
    items = events.take(time_order(events)).pieces(500)
    for stop in stops:
        items.insert(stop, TestingSource.EOF())
    return {"predictions": items, "labels": []}


def test_streams_move_when_the_number_of_workers_changes(tmp_path):
    init_db_dir(tmp_path, 1)
    sides = traffic(0, 60, streams=50)
    runs = [calibrated(as_one_input(sides, (3, 6, 9)), 1, on_workers(n, tmp_path))["outcomes"] for n in (2, 12, 5, 1)]
    assert all(runs)
    assert canonical(e for run in runs for e in run) == canonical(calibrated(as_one_input(sides))["outcomes"])


@pytest.mark.parametrize(("keys", "workers"), [(SHARD_KEYS, 3), (SHARD_KEYS, 8), (GROUP_KEYS, 5), (GROUP_KEYS, 12)])
def test_keys_land_on_workers_in_turn(keys, workers):
    flow, threads = Dataflow("keys"), {}
    keyed = op.input("in", flow, TestingSource([(key, None) for key in keys]))
    named = op.stateful_map("where", keyed, lambda state, _: (state, threading.get_ident()))
    op.inspect("out", named, lambda _, item: threads.update([item]))
    cluster_main(flow, [], 0, worker_count_per_proc=workers)
    landed = [threads[key] for key in keys]
    assert len(set(landed)) == workers
    assert landed == [landed[shard % workers] for shard in range(len(landed))]


def test_the_core_imports_without_the_engine_or_kafka():
    code = (
        "import sys, driftband.operators.processor; print(*{'bytewax', 'confluent_kafka', 'polars'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
