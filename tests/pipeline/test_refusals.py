"""What cannot go on safely stops with one line that names the cause and the way on."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition

from driftband.dataflows import state_folder
from driftband.errors import DriftbandError
from tests.brokers import free_port
from tests.pipeline.rig import DRIFTBAND, eventually, traffic


@pytest.fixture
def used(rig):
    """A pipeline that has run, and has input waiting."""
    rig.send(traffic(0, 50))
    rig.catch_up()
    rig.send(traffic(50, 60))
    return rig


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--brokers", f"127.0.0.1:{free_port()}"], "cannot connect to Kafka"),
        (["--set", "join.timout=1s"], "did you mean join.timeout?"),
        (["--level", "1.5"], "bad setting level"),
        (["--set", "kafka.client.sasl.pasword=hunter2"], "sasl.pasword"),
        (["--workers", "9"], "1 to 8"),
    ],
)
def test_mistakes_get_one_line(tmp_path, flags, words):
    done = subprocess.run([*DRIFTBAND, "run", *flags], capture_output=True, text=True, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert words in line
    assert "hunter2" not in line


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_missing_input_topic_is_named_and_not_created(rig, workers):
    rig.configure(topics__labels=f"{rig.name}.lables")
    assert "topics.labels" in rig.refusal("--workers", workers)
    assert f"{rig.name}.lables" not in rig.admin.list_topics(timeout=30).topics


def test_offsets_lost_to_retention(used):
    deleted = used.admin.delete_records([TopicPartition(used.topics["predictions"], n, -1) for n in range(4)])
    [future.result() for future in deleted.values()]
    used.send(traffic(60, 70))
    line = used.refusal()
    assert "retention" in line
    assert "kafka.on_lost_input" in line
    used.catch_up("--set", "kafka.on_lost_input=skip")
    assert len(used.read("intervals")) == 60 * 12


def recreate_labels(used):
    topic = used.topics["labels"]
    used.admin.delete_topics([topic])[topic].result()
    eventually(lambda: topic not in used.admin.list_topics(timeout=30).topics)
    used.reconnect()
    used.create("labels", 4)
    used.send({"labels": traffic(0, 100)["labels"]})


def test_a_recreated_topic_even_when_it_is_longer(used):
    recreate_labels(used)
    assert "recreated" in used.refusal()
    used.catch_up("--set", "kafka.on_lost_input=skip")
    used.assert_each_once()


def test_a_missing_state_folder(used):
    shutil.rmtree(used.state)
    line = used.refusal()
    assert "missing" in line
    assert "--recover" in line
    used.catch_up("--recover")
    used.catch_up()
    used.assert_each_once()


def test_a_state_folder_older_than_the_output(used, tmp_path):
    shutil.copytree(used.state, tmp_path / "backup")
    used.catch_up()
    shutil.rmtree(used.state)
    (tmp_path / "backup").rename(used.state)
    assert "older than the output" in used.refusal()
    used.send(traffic(60, 70))
    used.catch_up("--recover")
    used.assert_equals_replay()


def test_the_state_folder_of_another_pipeline(used):
    assert "does not belong" in used.refusal("--set", f"name={used.name}-other")


@pytest.mark.parametrize("damage", ["cut short", "overwritten", "one bit"])
def test_a_damaged_state_folder(used, damage):
    database = used.state / "snapshots/part-0.sqlite3"
    data = database.read_bytes()
    changed = {"cut short": data[: len(data) // 2], "overwritten": b"x" * len(data)}
    database.write_bytes(changed.get(damage) or data.replace(b"sensor-3", b"sensor-2"))
    assert "damaged" in used.refusal()


def test_a_state_folder_from_a_newer_version(used):
    (used.state / "snapshots/format").write_text("99")
    assert "newer driftband" in used.refusal()


def test_a_disk_that_fills_loses_nothing(used):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = subprocess.run(used.command("--until-caught-up"), capture_output=True, text=True, preexec_fn=limit_file_size)
    assert done.returncode == 1
    assert "is full" in done.stderr.splitlines()[-1]
    used.catch_up()
    used.assert_equals_replay()


def test_a_disk_that_is_full_at_the_start(tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    with pytest.raises(DriftbandError, match="is full"), state_folder.open_state_folder(tmp_path):
        pass


def test_recovering_still_notices_a_recreated_topic(used):
    shutil.rmtree(used.state)
    recreate_labels(used)
    assert "recreated" in used.refusal("--recover")


def test_input_that_reads_differently_after_a_crash(rig):
    """As after compaction, which leaves the first and last offsets as they were."""
    rig.send(traffic(0, 300), partition=0)
    assert rig.attempt(KILL_AT="dataflows.kafka.sink:Writer._produce:after:100").returncode < 0
    assert "compaction" in rig.attempt(LOSE_ROWS="1").stderr.splitlines()[-1]
    rig.catch_up("--recover", LOSE_ROWS="1")
    published = [(event["stream"], event["id"]) for event in rig.read("intervals")]
    assert len(set(published)) == len(published) > 3_000


@pytest.mark.parametrize("victim", [0, 1])
def test_when_a_worker_dies_they_all_stop_with_one_line(rig, victim):
    with rig.running("--workers", "2") as process:
        eventually(lambda: '"running"' in process.log.read_text())
        workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(workers[victim]), signal.SIGKILL)
        assert process.wait(60) == 1
        lines = [line for line in process.log.read_text().splitlines() if not line.startswith("{")]
    assert lines == ["driftband: a worker died of SIGKILL; start again to go on"]


def test_a_shard_too_large_to_store_is_named(used):
    assert "outgrown the 1 GB" in used.refusal(LARGEST_SNAPSHOT="100")
    used.catch_up()
    assert len(used.read("intervals")) == len(traffic(0, 60)["predictions"])
