"""Kills, restarts and outages must leave exactly what an undisturbed run leaves."""

import json
import random
import shutil
import signal
import sqlite3
import time

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.brokers import LocalKafka
from tests.pipeline.rig import Rig, canonical, eventually, traffic

CHOSEN_POINTS = [
    "dataflows.kafka.journal:Journal.append:after:1",  # before anything is stored
    "dataflows.kafka.journal:Journal.append:after:6",  # journalled, not computed
    "dataflows.kafka.sink:Writer._produce:after:150",  # half published
    "dataflows.kafka.journal:Journal.append:after:1",  # claimed, nothing repeated yet
    "dataflows.kafka.sink:Published.lacks:after:3",  # while repeating
    "dataflows.steps:Store.snapshot:after:2",  # some shards handed over, not committed
    "dataflows.kafka.sink:Writer.snapshot:before:3",  # the epoch's output not flushed
    "dataflows.kafka.lane:Lane._on_durable:before:4",  # just committed
]


def load(rig, steps):
    for first in range(0, steps, 100):
        rig.send(traffic(first, first + 100, breaks_at=500))
        rig.send({"labels": [b"not json"]})


def assert_undisturbed(rig, folder):
    """Compare output and final state with a second pipeline that reads the same topics in one go."""
    (folder / "twin").mkdir()
    twin = Rig(rig.brokers, folder / "twin")
    twin.topics |= {side: rig.topics[side] for side in rig.sent}
    twin.configure()
    for each in (rig, twin):
        each.catch_up(STANDINGS=str(each.folder / "final.json"))
    for role in ("intervals", "outcomes", "alerts", "rejects"):
        assert canonical(rig.read(role)) == canonical(twin.read(role)) != [], role
    state, expected = (json.loads((each.folder / "final.json").read_text()) for each in (rig, twin))
    assert state == expected
    assert state["sensor-3"]["matched"] == len(rig.sent["labels"]) // 12


def test_kills_at_chosen_points(rig, tmp_path):
    rig.configure(state__snapshot_interval="400ms")
    load(rig, 4_000)
    for point in CHOSEN_POINTS:
        done = rig.attempt(KILL_AT=point)
        assert done.returncode == -signal.SIGKILL, (point, done.stderr)
    assert 0 < len(rig.read("intervals")) < 48_000
    assert_undisturbed(rig, tmp_path)


@pytest.mark.parametrize("seed", [1, 2])
def test_kills_at_random_points(rig, tmp_path, seed):
    rng = random.Random(seed)
    rig.configure(state__snapshot_interval="300ms")
    load(rig, 3_000)
    for _ in range(4):
        name = rng.choice(["dataflows.kafka.sink:Writer._produce", "operators.shard:Shard.process"])
        assert rig.attempt(KILL_AT=f"{name}:after:{rng.randrange(20, 300)}").returncode == -signal.SIGKILL
    assert_undisturbed(rig, tmp_path)


def test_a_stop_in_any_part_of_an_epoch_stores_every_shard(rig):
    """At the end of its input Bytewax takes a snapshot of every key, whether or not it was touched."""
    for first in range(0, 150, 50):
        rig.send(traffic(first, first + 50))
        rig.catch_up("--workers", "2", SMALL_BATCHES="1")
    rig.assert_equals_replay()


def test_live_kills_with_a_changing_worker_count(rig):
    rng, step = random.Random(0), 0
    rig.configure(state__snapshot_interval="2s")
    for workers in ("3", "1", "2"):
        with rig.running("--workers", workers) as process:
            eventually(lambda: '"running"' in process.log.read_text())
            for _ in range(rng.randrange(20, 60)):
                rig.send(traffic(step, step + 20))
                step += 20
                time.sleep(0.03)
    rig.catch_up("--workers", "2")
    rig.assert_each_once()


def test_a_snapshot_from_an_epoch_that_never_completed_applies_nothing_twice(rig, tmp_path):
    """Bytewax can load such a snapshot beside the source's older position."""
    load(rig, 700)
    rig.catch_up()
    database = rig.state / "snapshots/part-0.sqlite3"
    with sqlite3.connect(database) as connection:
        (old,) = connection.execute(
            "SELECT ser_change FROM snaps WHERE state_key = 'lane' ORDER BY snap_epoch DESC"
        ).fetchone()
    connection.close()
    rig.send(traffic(700, 800))
    rig.catch_up()
    with sqlite3.connect(database) as connection:
        connection.execute("UPDATE snaps SET ser_change = ? WHERE state_key = 'lane'", [old])
    connection.close()
    rig.catch_up("--recover")
    assert_undisturbed(rig, tmp_path)


def test_settings_changed_after_a_crash_never_change_a_published_interval(rig):
    rig.configure(method__name="aci", method__step=0.1)
    load(rig, 500)
    assert rig.attempt(KILL_AT="dataflows.kafka.sink:Writer._produce:after:20").returncode < 0
    before = rig.read("intervals")
    rig.configure(method__name="cop")
    assert "on_changed_method" in rig.refusal()
    rig.configure(method__name="aci", level=[0.9, 0.95], outcomes="none")
    rig.catch_up()
    after = rig.read("intervals")
    assert set(canonical(before)) < set(canonical(after))
    assert len({(e["stream"], e["id"], e["level"]) for e in after}) == len(after)
    assert sum(e["level"] == 0.9 for e in after) == 6_000 < len(after)


def test_arrays_of_events_are_cut_and_repeated_exactly(rig):
    sides = traffic(0, 1_000)
    for side, events in sides.items():
        rig.sent[side] = events
        rig.send({side: [json.dumps(events[n : n + 70]).encode() for n in range(0, len(events), 70)]}, partition=0)
    rig.configure(state__snapshot_interval="200ms")
    for count in (200, 250):
        assert rig.attempt(KILL_AT=f"dataflows.kafka.sink:Writer._produce:after:{count}").returncode < 0
    rig.catch_up()
    rig.assert_equals_replay()


def test_a_second_copy_is_refused(rig, tmp_path):
    rig.send(traffic(0, 20))
    rig.catch_up()
    shutil.copytree(rig.state, tmp_path / "copy")
    with rig.running() as process:
        eventually(lambda: '"running"' in process.log.read_text())
        assert "another copy" in rig.refusal()
        assert "another copy" in rig.refusal("--state-dir", str(tmp_path / "copy"), "--recover")
        rig.refusal("--state-dir", str(tmp_path / "empty"))
        rig.send(traffic(20, 40))
        rig.wait_for("outcomes", 480)
    rig.assert_each_once()


def test_a_frozen_copy_is_fenced_when_it_wakes(rig, tmp_path):
    rig.send(traffic(0, 20))
    with rig.running() as frozen:
        rig.wait_for("outcomes", 240)
        frozen.send_signal(signal.SIGSTOP)
        shutil.copytree(rig.state, tmp_path / "copy")
        rig.send(traffic(20, 40))
        rig.catch_up("--state-dir", str(tmp_path / "copy"))
        frozen.send_signal(signal.SIGCONT)
        assert frozen.wait(60) == 1
        assert "fenced" in frozen.log.read_text()
    rig.assert_each_once()


def test_a_tiny_producer_queue_loses_nothing(rig):
    rig.configure(**{'kafka.client."queue.buffering.max.messages"': 10, "outcomes": "none"})
    rig.send({"predictions": traffic(0, 1_000, streams=10)["predictions"]})
    rig.catch_up()
    assert len({(e["stream"], e["id"]) for e in rig.read("intervals")}) == len(rig.read("intervals")) == 10_000


def test_a_failed_delivery_stops_the_run_and_loses_nothing(rig):
    def limit(size):
        entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", rig.topics["intervals"], incremental_configs=[entry])
        rig.admin.incremental_alter_configs([resource])[resource].result()

    rig.create("intervals", 4)
    limit(10)
    rig.send(traffic(0, 50))
    assert f"cannot write to {rig.topics['intervals']}" in rig.refusal(status=1)
    limit(1_000_000)
    rig.catch_up()
    rig.assert_equals_replay()


@pytest.mark.usefixtures("own_kafka")
def test_it_waits_out_a_stalled_broker_and_an_outage(tmp_path):
    with LocalKafka(tmp_path) as kafka:
        rig = Rig(kafka.address, tmp_path)
        # Timeouts far shorter than the stall and the outage, so that both outlast them.
        rig.configure(**{'kafka.client."request.timeout.ms"': 1_000, 'kafka.client."socket.timeout.ms"': 2_000})
        with rig.running() as process:
            eventually(lambda: '"running"' in process.log.read_text())
            rig.send(traffic(0, 2_000))
            kafka.process.send_signal(signal.SIGSTOP)
            time.sleep(6)
            kafka.process.send_signal(signal.SIGCONT)
            rig.send(traffic(2_000, 4_000))
            kafka.stop()
            time.sleep(8)
            kafka.start()
            rig.send(traffic(4_000, 4_100))
            rig.wait_for("outcomes", 49_200)
            process.terminate()
            assert process.wait(60) == 0
            assert "waiting for Kafka" in process.log.read_text()
        rig.assert_each_once()
