"""What cannot go on safely stops with one line that names the cause and the way on."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.brokers import free_port
from tests.pipeline.rig import DRIFTBAND, Rig, eventually, traffic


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
        (["--workers", "0"], "1 or more"),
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
    used.empty("predictions")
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


def test_a_topic_recreated_while_running_stops_it(used):
    with used.running() as process:
        used.wait_for("outcomes", 720)
        recreate_labels(used)
        assert process.wait(60) == 2
        assert "topic" in process.log.read_text().splitlines()[-1]


def test_another_pipeline_with_the_same_name_is_refused_and_harms_nothing(used, tmp_path):
    (tmp_path / "other").mkdir()
    other = Rig(used.brokers, tmp_path / "other", name=used.name)
    with used.running() as process:
        used.wait_for("outcomes", 720)
        assert "another `name`" in other.refusal()
        used.send(traffic(60, 70))
        used.wait_for("outcomes", 840)
        assert process.poll() is None
    used.topics["intervals"] += "-2"
    used.configure()
    assert "state.adopt_topics" in used.refusal()
    used.send(traffic(70, 71))
    used.catch_up("--set", "state.adopt_topics=true")
    assert {(event["id"], event["status"]) for event in used.read("intervals")} == {("70", "ok")}


@pytest.mark.parametrize(
    ("role", "config", "words"),
    [
        ("snapshots", {"retention.ms": "604800000"}, "cleanup.policy=compact"),
        ("journal", {"cleanup.policy": "compact"}, "cleanup.policy=delete"),
        ("alerts", {"max.message.bytes": "100"}, "raise max.message.bytes"),
    ],
)
def test_a_topic_made_with_settings_that_cannot_work(rig, role, config, words):
    rig.create(role, 1, **config)
    assert words in rig.refusal()


def delete(rig, role):
    topic = f"{rig.name}.{role}"
    rig.admin.delete_topics([topic])[topic].result()
    eventually(lambda: topic not in rig.admin.list_topics(timeout=30).topics)


def test_lost_snapshots(used):
    delete(used, "snapshots")
    assert "--recover" in used.refusal()
    used.catch_up("--recover")
    used.catch_up()
    used.assert_each_once()


def test_a_lost_control_topic(used):
    delete(used, "control")
    assert "publish everything again" in used.refusal()
    used.catch_up("--recover")
    used.catch_up()


def test_state_from_a_newer_version(used):
    used.producer().produce(f"{used.name}.control", b'{"format": 99}', "claim")
    used.producer().flush(30)
    assert "newer driftband" in used.refusal()


@pytest.mark.parametrize(("role", "words"), [("labels", "retention"), ("journal", "has lost records")])
def test_what_a_restart_after_a_crash_needs_is_gone(rig, role, words):
    rig.send(traffic(0, 100))
    with rig.running():
        rig.wait_for("outcomes", 1_200)
    rig.empty(role)
    assert words in rig.refusal()
    rig.send(traffic(100, 110))
    rig.catch_up("--recover")
    rig.catch_up()
    published = [(event["stream"], event["id"]) for event in rig.read("intervals")]
    assert len(set(published)) == 1_320
    assert len(published) == 1_320 or role == "journal"


def test_output_that_cannot_be_written_is_published_once_the_settings_are_mended(rig):
    rig.send(traffic(0, 50))
    assert "registry.url" in rig.refusal("--set", "output.format=avro")
    assert rig.messages(f"{rig.name}.journal", committed=False)
    rig.catch_up()
    rig.assert_equals_replay()


def test_a_process_that_waits_for_its_peers_can_be_stopped(rig):
    with rig.running("--process-id", "1", "--addresses", f"127.0.0.1:{free_port()},127.0.0.1:{free_port()}") as process:
        eventually(lambda: "retrying" in process.log.read_text())
        process.terminate()
        assert process.wait(60) == 0


def test_a_native_crash_leaves_a_trace(rig):
    with rig.running() as process:
        eventually(lambda: '"running"' in process.log.read_text())
        process.send_signal(signal.SIGSEGV)
        assert process.wait(60) == -signal.SIGSEGV
    assert "Segmentation fault" in process.log.read_text() and "dataflows/" in process.log.read_text()


@pytest.mark.parametrize("victim", [0, 1])
def test_when_a_worker_dies_they_all_stop_with_one_line(rig, victim):
    with rig.running("--workers", "2") as process:
        eventually(lambda: '"running"' in process.log.read_text())
        workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(workers[victim]), signal.SIGKILL)
        assert process.wait(60) == 1
        lines = [line for line in process.log.read_text().splitlines() if not line.startswith("{")]
    assert lines == ["driftband: a worker died of SIGKILL; start again to go on"]
