"""Kills, frozen copies and outages must leave exactly what an undisturbed run leaves."""

import json
import os
import random
import signal
import time
from pathlib import Path

import pytest

from tests.brokers import LocalKafka, three_brokers
from tests.pipeline.rig import Rig, canonical, eventually, traffic

WRITER, WORKER, SNAPSHOTS = (
    "dataflows.kafka.writer:Writer",
    "dataflows.worker:Worker",
    "dataflows.kafka.snapshots:Snapshots",
)
OUTPUT = "dataflows.kafka.output:Output"
# Each is a number of workers, and the call at which one of them dies.
COMMIT_STEPS = [
    (2, f"{WRITER}._open before 1 0"),  # claimed, nobody fenced
    (2, f"{WRITER}._open after 3 1"),  # fenced, nothing done
    (2, f"{WORKER}._process before 5 1"),  # the entry on its way
    (2, f"{OUTPUT}.send before 4 0"),  # journalled, no output
    (2, f"{WRITER}.send_all after 9 1"),  # half the output sent
    (2, f"{OUTPUT}.send after 1 1"),  # while publishing what the last run owed
    (2, f"{WORKER}._process after 2 0"),  # while following the journal silently
    (2, f"{WORKER}._publish after 4 0"),  # just committed, with the next batch in hand
    (3, f"{WORKER}.recover after 1 0"),  # changing the number of workers: one old worker finished
    (3, f"{SNAPSHOTS}.write after 3 0"),  # some of the new ones dealt their streams
    (3, f"{SNAPSHOTS}.send_manifest after 2 0"),  # the change half written
    (3, f"{OUTPUT}.send after 3 2"),
]
SNAPSHOT_STEPS = [
    (2, f"{SNAPSHOTS}._place before 3 1"),  # some pieces committed, one not
    (2, f"{SNAPSHOTS}.write after 1 1"),  # copied, and on its way
    (2, f"{WORKER}._end_snapshot before 1 1"),  # all written, later batches published, and not current
    (2, f"{SNAPSHOTS}.send_manifest after 2 1"),  # its manifest not committed
    (2, f"{SNAPSHOTS}.send_deletion after 1 0"),  # nor the deletion of the one before
    (2, f"{WORKER}._end_snapshot after 1 0"),  # just made current
    (1, f"{SNAPSHOTS}._place before 5 0"),
]


def load(rig, steps):
    for first in range(0, steps, 100):
        rig.send(traffic(first, first + 100, breaks_at=500))
        rig.send({"labels": [b"not json"]})


def kill_at(rig, workers, point, **environment):
    done = rig.attempt("--workers", str(workers), SIGNAL_AT=f"KILL {point}", **environment)
    assert done.returncode == -signal.SIGKILL or "died of SIGKILL" in done.stderr, (point, done.stderr)


def assert_undisturbed(rig, folder):
    """Compare output and final state with a second pipeline that reads the same topics in one go."""
    (folder / "twin").mkdir()
    twin = Rig(rig.brokers, folder / "twin")
    twin.topics |= {side: rig.topics[side] for side in rig.sent}
    twin.configure()
    for each in (rig, twin):
        each.catch_up(FINAL_STATE=str(each.folder / "final.json"))
    for role in ("intervals", "outcomes", "rejects"):
        assert canonical(rig.read(role)) == canonical(twin.read(role)) != [], role
    # The number of workers moves the threshold of a page a little, and so its time and id.
    alerts = [(alert["alert_id"], alert["state"]) for alert in rig.read("alerts")]
    assert len(set(alerts)) == len(alerts)
    assert (
        {alert["stream"] for alert in rig.read("alerts")} == {alert["stream"] for alert in twin.read("alerts")} != set()
    )
    assert set(canonical(rig.read("intervals", committed=False))) == set(canonical(twin.read("intervals")))
    state, expected = (json.loads((each.folder / "final.json").read_text()) for each in (rig, twin))
    assert state == expected
    assert state["sensor-3"]["matched"] == len(rig.sent["labels"]) // 12


@pytest.mark.parametrize(
    ("steps", "interval"), [(COMMIT_STEPS, "1h"), (SNAPSHOT_STEPS, "1ms")], ids=["commit", "snapshot"]
)
def test_kills_at_every_step(rig, tmp_path, steps, interval):
    rig.configure(state__snapshot_interval=interval)
    load(rig, 5_000)
    for workers, point in steps:
        kill_at(rig, workers, point)
    assert len(rig.read("intervals", committed=False)) > 0 and len(rig.read("intervals")) < 60_000
    assert_undisturbed(rig, tmp_path)


def test_live_kills_with_a_changing_worker_count(rig):
    rng, step = random.Random(0), 0
    rig.configure(state__snapshot_interval="1s")
    for workers in ("3", "1", "2"):
        with rig.running("--workers", workers) as process:
            eventually(lambda: '"running"' in process.log.read_text())
            for _ in range(rng.randrange(20, 60)):
                rig.send(traffic(step, step + 20))
                step += 20
                time.sleep(0.03)
    rig.catch_up("--workers", "2")
    rig.assert_each_once()


def test_outcomes_that_were_deferred_outlive_a_kill(rig):
    rig.send(traffic(0, 400))
    kill_at(rig, 1, f"{WRITER}.send_all after 5 0", DEFER_OUTCOMES="1")
    assert len(rig.read("outcomes")) < len(rig.read("intervals")) / 2
    rig.catch_up()
    rig.assert_equals_replay()


def test_settings_changed_after_a_crash_never_change_a_published_interval(rig):
    rig.configure(method__name="aci", method__step=0.1)
    load(rig, 500)
    kill_at(rig, 1, f"{WRITER}.send_all after 7 0")
    before = rig.read("intervals")
    rig.configure(method__name="cop")
    assert "on_changed_method" in rig.refusal()
    rig.configure(method__name="aci", level=[0.9, 0.95], outcomes="none")
    rig.catch_up()
    after = rig.read("intervals")
    assert set() < set(canonical(before)) < set(canonical(after))
    assert len({(e["stream"], e["id"], e["level"]) for e in after}) == len(after)
    assert sum(e["level"] == 0.9 for e in after) == 6_000 < len(after)


def test_a_restart_needs_no_output_topic(rig):
    load(rig, 300)
    kill_at(rig, 1, f"{WRITER}.send_all after 7 0")
    before = rig.read("intervals")
    rig.empty("intervals", "outcomes")
    rig.catch_up()
    assert before and canonical(before + rig.read("intervals")) == canonical(rig.replay()["intervals"])


def test_arrays_of_events_are_held_and_repeated_exactly(rig):
    sides = traffic(0, 4_000)
    for side, events in sides.items():
        rig.sent[side] = events
        rig.send({side: [json.dumps(events[n : n + 70]).encode() for n in range(0, len(events), 70)]}, partition=0)
    rig.configure(state__snapshot_interval="1ms")
    for count in (3, 2):
        kill_at(rig, 1, f"{OUTPUT}.send after {count} 0")
    rig.catch_up()
    rig.assert_equals_replay()


def is_frozen(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("T")


@pytest.mark.parametrize(
    "point", [f"{OUTPUT}.send before 6 0", f"{WRITER}.send_all after 8 0", f"{SNAPSHOTS}._place before 9 0"]
)
def test_a_copy_frozen_with_work_in_hand_is_fenced_when_it_wakes(rig, point):
    rig.configure(state__snapshot_interval="1ms")
    rig.send(traffic(0, 600))
    with rig.running(SIGNAL_AT=f"STOP {point}") as frozen:
        eventually(lambda: is_frozen(frozen.pid))
        with rig.running("--workers", "2") as successor:
            rig.wait_for("outcomes", 7_200)
            os.kill(frozen.pid, signal.SIGCONT)
            assert frozen.wait(60) == 1
            assert "fenced" in frozen.log.read_text()
            rig.send(traffic(600, 620))
            rig.wait_for("outcomes", 7_440)
            assert successor.poll() is None
    rig.catch_up()
    rig.assert_each_once()


def test_a_tiny_producer_queue_loses_nothing(rig):
    rig.configure(**{'kafka.client."queue.buffering.max.messages"': 10, "outcomes": "none"})
    rig.send({"predictions": traffic(0, 1_000, streams=10)["predictions"]})
    rig.catch_up()
    assert len({(e["stream"], e["id"]) for e in rig.read("intervals")}) == len(rig.read("intervals")) == 10_000


@pytest.mark.usefixtures("own_kafka")
def test_it_waits_out_a_stalled_broker_and_an_outage(tmp_path):
    with LocalKafka(tmp_path, "--set", "transaction.abort.timed.out.transaction.cleanup.interval.ms=500") as kafka:
        rig = Rig(kafka.address, tmp_path)
        # Timeouts far shorter than the stall and the outage, so that both outlast them.
        timeouts = {"request": 1_000, "socket": 2_000, "transaction": 3_000}
        rig.configure(**{f'kafka.client."{name}.timeout.ms"': ms for name, ms in timeouts.items()})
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
            assert "will be made again" in process.log.read_text()
        rig.assert_each_once()


@pytest.mark.usefixtures("own_kafka")
def test_of_three_brokers_one_dies_during_a_restart_and_another_later(tmp_path):
    with three_brokers(tmp_path) as brokers:
        rig = Rig(",".join(broker.address for broker in brokers), tmp_path)
        load(rig, 600)
        kill_at(rig, 2, f"{OUTPUT}.send after 8 1")
        brokers[0].stop()
        with rig.running("--workers", "2") as process:
            rig.wait_for("outcomes", 7_200)
            brokers[0].start()
            eventually(rig.is_replicated)
            rig.send(traffic(600, 1_500))
            brokers[1].stop()
            rig.send(traffic(1_500, 1_600))
            rig.wait_for("outcomes", 19_200)
            assert process.poll() is None
        rig.catch_up()
        rig.assert_each_once()
