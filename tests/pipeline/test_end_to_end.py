import csv
import json
import signal
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.brokers import free_port
from tests.conftest import lacking
from tests.pipeline.rig import DRIFTBAND, START_MS, Rig, canonical, eventually, traffic


def test_the_demo_shows_intervals_and_the_alert(tmp_path):
    done = subprocess.run([*DRIFTBAND, "demo", "--out", tmp_path], capture_output=True, text=True, check=True)
    alerts = [json.loads(line) for line in (tmp_path / "alerts.jsonl").read_text().splitlines()]
    assert "90% interval [" in done.stdout
    assert "ALERT drift firing" in done.stdout
    assert {alert["stream"] for alert in alerts} == {"pump-2"}
    assert json.loads((tmp_path / "summary.json").read_text())["books"]["predictions_matched"] == 7_200


def test_a_backlog_gives_what_replay_gives(broker, tmp_path):
    rig = Rig(broker.address, tmp_path, level=[0.8, 0.95])
    rig.send(traffic(0, 700, breaks_at=600))
    rig.catch_up()
    rig.assert_equals_replay()
    assert rig.read("alerts")


@pytest.mark.parametrize("method", ["auto", "cop"])
@pytest.mark.parametrize("name", ["paper/elec2.csv", "ticks/ibm.csv"])
def test_real_input_gives_the_same_intervals_as_replay(rig, public_data, name, method):
    with (public_data / name).open() as file:
        rows = list(csv.DictReader(file))
    if "ticks" in name:
        made = [("IBM", a["timestamp"], a["value"], b["timestamp"], b["value"]) for a, b in pairwise(rows)]
    else:
        made = [(r["stream"], r["ts"], r["prediction"], int(r["ts"]) + 86_400_000, r["label"]) for r in rows]
    sides = {"predictions": [], "labels": []}
    for id, (stream, *fields) in enumerate(sorted(made, key=lambda row: int(row[1]))):
        for events, (ts, value) in zip(sides.values(), (fields[:2], fields[2:]), strict=True):
            events.append({"stream": stream, "id": id, "ts": int(ts), "value": float(value)})
    rig.configure(method__name=method)
    rig.send(sides)
    rig.catch_up("--workers", "3" if method == "auto" else "1")
    # The number of workers moves the threshold of a page a little.
    rig.assert_equals_replay(("intervals", "outcomes", "alerts")[: 2 if method == "auto" else 3])
    covered = [outcome["covered"] for outcome in rig.read("outcomes")]
    print(f"{name} {method}: {sum(covered) / len(covered):.2%} of {len(covered)}")
    assert len(covered) == len(made)
    assert sum(covered) / len(covered) >= 0.89


def test_topics_partitioned_differently_join_in_time_order(kafka, tmp_path):
    rig = Rig(kafka, tmp_path, partitions=(1, 12))
    sides = traffic(0, 3_000, streams=8)  # so that some partitions of the labels are empty
    rig.send({"predictions": sides["predictions"]})
    rig.send({"labels": sides["labels"]}, partitioner="consistent")
    rig.catch_up("--workers", "2")
    rig.assert_equals_replay()


def test_a_stream_whose_labels_come_long_before_its_predictions_does_not_look_ahead(kafka, tmp_path):
    rig, steps = Rig(kafka, tmp_path, (1, 1), state__snapshot_interval="1ms"), 6_000
    errors = np.convolve(np.random.default_rng(0).normal(size=steps), np.ones(24), "same").round(3).tolist()
    for side, streams, late in (("labels", "ab", 24), ("predictions", "ba", 0)):
        values = errors if late else [0.0] * steps
        rows = [(stream, step, START_MS + 1_000 * (step + late)) for stream in streams for step in range(steps)]
        rig.send({side: [{"stream": s, "id": step, "ts": ts, "value": values[step]} for s, step, ts in rows]})
    assert rig.attempt(SIGNAL_AT="KILL dataflows.worker:Worker._end_snapshot after 1 0").returncode < 0
    rig.catch_up(SMALL_BATCHES="1")
    ours, replayed = (
        [e for e in each if e["stream"] == "a"] for each in (rig.read("intervals"), rig.replay()["intervals"])
    )
    assert canonical(ours) == canonical(replayed) and len(ours) == steps


def test_output_is_keyed_by_stream_with_javas_partitioner(rig):
    rig.send(traffic(0, 2, streams=30))
    rig.catch_up()
    placed = [{(m.key(), m.partition()) for m in rig.messages(rig.topics[r])} for r in ("predictions", "intervals")]
    assert placed[0] == placed[1]


def test_bad_records_are_rejected_and_change_nothing_else(rig):
    bad = [b"{", b"", None, b"null", b'{"stream":"sensor-1","id":3}', b'{"stream":"sensor-1","id":3,"value":NaN}']
    bad += [
        b'{"stream":"sensor-1","id":3,"value":1e999}',
        b'{"stream":"sensor-1","id":3,"value":{}}',
        b"\xff" * 900_000,
    ]
    rig.send(traffic(0, 50))
    rig.send({"predictions": bad, "labels": bad}, partition=1)
    rig.send(traffic(50, 100))
    rig.catch_up()
    rig.assert_equals_replay()
    rejects = rig.read("rejects")
    assert len({(r["topic"], r["partition"], r["offset"]) for r in rejects}) == len(rejects) == 2 * len(bad)
    assert all(reject["reason"] and reject["partition"] == 1 for reject in rejects)


def test_a_far_future_time_stalls_nothing(rig):
    rig.send(traffic(0, 20))
    for partition in range(4):
        wild = {"stream": "wild", "id": partition, "ts": START_MS * 2, "value": 1.0}
        rig.send({"predictions": [wild]}, partition=partition)
    rig.send(traffic(20, 400))
    rig.catch_up(SMALL_BATCHES="1")
    rig.assert_equals_replay()


def test_a_far_future_time_in_a_busy_stream_loses_nothing_and_spares_the_others(rig):
    rig.send(traffic(0, 20))
    rig.send({"predictions": [{"stream": "sensor-1", "id": "wild", "ts": START_MS * 2, "value": 1.0}]})
    rig.send(traffic(20, 400))
    rig.catch_up(SMALL_BATCHES="1")
    both = rig.read("intervals"), rig.replay()["intervals"]
    ours, replayed = (sorted((e["stream"], e["id"]) for e in found) for found in both)
    assert ours == replayed
    # Its own stream may differ, since `replay` sorts the wild record to the end.
    ours, replayed = (canonical([e for e in found if e["stream"] != "sensor-1"]) for found in both)
    assert ours == replayed != []


def test_transactional_input_skips_aborted_records_and_ends(rig):
    producer = Producer({"bootstrap.servers": rig.brokers, "transactional.id": rig.name, "log_level": 0})
    producer.init_transactions(60)
    for id, finish in enumerate((producer.commit_transaction, producer.abort_transaction) * 2):
        producer.begin_transaction()
        producer.produce(rig.topics["predictions"], json.dumps({"id": id, "value": 1}), "s")
        producer.flush(30)
        finish(30)
    rig.catch_up()
    rig.catch_up()
    assert [event["id"] for event in rig.read("intervals")] == ["0", "2"]


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGTERM, "1"), (signal.SIGINT, "3")])
def test_a_signal_ends_with_a_snapshot_and_committed_offsets(rig, number, workers):
    rig.send(traffic(0, 100))
    with rig.running("--workers", workers) as process:
        rig.wait_for("outcomes", 1_200)
        process.send_signal(number)
        assert process.wait(60) == 0
    consumer = Consumer({"bootstrap.servers": rig.brokers, "group.id": rig.name})
    committed = consumer.committed([TopicPartition(rig.topics["labels"], n) for n in range(4)], 30)
    consumer.close()
    assert sum(partition.offset for partition in committed) == 1_200
    # With the input gone, only a final snapshot lets it go on.
    rig.empty("predictions", "labels", "journal")
    rig.send(traffic(100, 150))
    rig.catch_up()
    rig.assert_equals_replay()


def test_a_cluster_stops_cleanly_when_any_process_is_told_to(rig):
    addresses = ",".join(f"127.0.0.1:{free_port()}" for _ in range(2))
    rig.send(traffic(0, 100))
    with (
        rig.running("--process-id", "0", "--addresses", addresses) as first,
        rig.running("--process-id", "1", "--addresses", addresses) as second,
    ):
        rig.wait_for("outcomes", 1_200)
        second.terminate()
        assert (first.wait(60), second.wait(60)) == (0, 0)
    rig.send(traffic(100, 150))
    rig.catch_up()
    rig.assert_equals_replay()


@pytest.mark.parametrize("workers", ["1", "2"])
def test_added_partitions_are_read_without_a_restart(rig, workers):
    rig.send(traffic(0, 10))
    with rig.running("--workers", workers):
        rig.wait_for("outcomes", 120)
        added = rig.admin.create_partitions([NewPartitions(rig.topics[side], 7) for side in rig.sent])
        [future.result() for future in added.values()]
        for topic in added:
            eventually(lambda t=topic: len(rig.producer().list_topics(t).topics[t].partitions) == 7)
        rig.send(traffic(10, 20), partition=6)
        rig.wait_for("outcomes", 240)
    rig.catch_up()
    rig.assert_each_once()


def test_starting_at_the_end_loses_nothing_that_comes_later(rig):
    rig.configure(kafka__start="latest")
    rig.send(traffic(0, 10))
    rig.catch_up()
    rig.send(traffic(10, 20))
    rig.catch_up()
    assert sorted(int(event["id"]) for event in rig.read("intervals")) == sorted([*range(10, 20)] * 12)


def test_a_warm_start_goes_on_where_the_history_ended(rig):
    rig.sent = traffic(0, 300)
    rig.replay("--save-state", rig.folder / "warm")
    rig.send(traffic(300, 320))
    rig.catch_up("--warm-start", str(rig.folder / "warm"))
    expected = [event for event in rig.replay()["intervals"] if int(event["id"]) >= 300]
    assert canonical(rig.read("intervals")) == canonical(expected)


def test_it_says_quickly_that_nothing_joins(rig):
    sides = traffic(0, 5)
    rig.send(sides | {"labels": [event | {"id": f"p-{event['id']}"} for event in sides["labels"]]})
    log = rig.catch_up().stderr
    assert "nothing joins" in log
    assert "id '0'" in log
    assert "id 'p-0'" in log


def test_a_labels_alert_fires_in_total_silence(rig):
    rig.configure(alerts__min_silence="3s")
    with rig.running() as process:
        eventually(lambda: "running" in process.log.read_text())
        for step in range(140):
            now = time.time_ns() // 1_000_000
            rig.send({side: [{"stream": "s", "id": step, "ts": now, "value": 1.0}] for side in rig.sent})
            time.sleep(0.05)
        assert not rig.read("alerts")
        (alert,) = eventually(lambda: rig.read("alerts"))
    assert (alert["kind"], alert["state"]) == ("labels", "firing")


def test_no_file_is_needed_or_left(rig):
    for first, workers in ((0, "2"), (50, "9")):
        rig.send(traffic(first, first + 50))
        rig.catch_up("--workers", workers)
    rig.assert_equals_replay()
    assert not rig.state.exists()


def test_a_topic_left_out_for_one_run_goes_on_where_it_was(rig):
    rig.send(traffic(0, 50))
    rig.catch_up("--set", "join.remember=8")
    rig.create("other", 1)
    rig.catch_up("--set", f"topics.predictions={rig.name}.other", "--workers", "2")
    rig.send(traffic(50, 60))
    rig.catch_up()
    rig.assert_equals_replay()


def test_a_snapshot_of_a_quiet_fleet_holds_only_the_streams_that_changed(rig):
    def stored():
        return sum(len(message) for message in rig.messages(f"{rig.name}.snapshots"))

    rig.send(traffic(0, 3, streams=300))
    rig.catch_up()
    rig.send(traffic(3, 4, streams=300))
    rig.catch_up()
    before = stored()
    rig.catch_up()
    assert stored() == before
    rig.send(traffic(4, 40, streams=2))
    rig.catch_up()
    assert 0 < stored() - before < before / 50
    rig.send({side: events[2:] for side, events in traffic(40, 41, streams=300).items()})
    rig.catch_up("--workers", "2")
    rig.assert_equals_replay()


def test_compacted_outputs_with_small_messages_are_adapted_to(rig):
    rig.create("rejects", 1, **{"cleanup.policy": "compact", "max.message.bytes": "5000"})
    rig.create("intervals", 1, **{"max.message.bytes": "5000"})
    rig.create("snapshots", 1, **{"cleanup.policy": "compact", "max.message.bytes": "20000"})
    wide = {"stream": "wide", "id": 1, "ts": START_MS, "probs": {f"{n:0100}": 0.01 for n in range(100)}}
    rig.send({"predictions": [b"\x01" * 20_000, json.dumps(wide).encode()]})
    for first in (0, 300):
        rig.send(traffic(first, first + 300))
        rig.catch_up()
    rig.assert_equals_replay()
    reasons = sorted(reject["reason"] for reject in rig.read("rejects"))
    assert len(reasons) == 2 and "JSON" in reasons[0] and "max.message.bytes" in reasons[1]


def test_a_record_that_inflates_beyond_the_clients_limit_is_one_reject(rig):
    rig.configure(**{'kafka.client."receive.message.max.bytes"': 5_000_000})
    rig.send(traffic(0, 20))
    config = {"bootstrap.servers": rig.brokers, "compression.type": "zstd", "message.max.bytes": 10**8}
    (producer := Producer(config)).produce(rig.topics["predictions"], b" " * 20_000_000, "sensor-1")
    assert producer.flush(30) == 0
    rig.send(traffic(20, 400))
    assert rig.attempt(SIGNAL_AT="KILL dataflows.worker:Worker.commit after 12 0").returncode < 0
    rig.catch_up()
    rig.assert_equals_replay()
    assert ["decompressed" in reject["reason"] for reject in rig.read("rejects")] == [True]


def test_output_goes_on_when_the_wall_clock_steps_back(rig, tmp_path):
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")) or lacking("libfaketime")
    (offset := tmp_path / "offset").write_text("+0")
    faked = {"LD_PRELOAD": str(libraries[0]), "FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_CACHE_DURATION": "1"}
    with rig.running(**faked, FAKETIME_DONT_FAKE_MONOTONIC="1") as process:
        rig.send(traffic(0, 10))
        rig.wait_for("outcomes", 120)
        # Ahead and back, since the kernel's clock is not faked: timed waits then overrun as after a real step.
        for step in ("+1h", "+0"):
            offset.write_text(step)
            time.sleep(2.5)
        rig.send(traffic(10, 20))
        rig.wait_for("outcomes", 240)
        process.terminate()
        assert process.wait(60) == 0
    assert not rig.read("alerts")
