"""`silence`, `ack` and `reset`, from the command line to a webhook."""

import subprocess
import time
from collections import Counter
from contextlib import closing

import numpy as np
import psutil

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.commands import CommandReader, commands_topic, send_command
from driftband.schemas.commands import Command
from driftband.schemas.settings import load_settings
from tests.observe.samples import Receiver
from tests.pipeline.rig import DRIFTBAND, START_MS, Rig, eventually, traffic

STREAMS = ("boiler-1", "boiler-2", "boiler-3", "pump-1")


def tell(rig, *words):
    return subprocess.run([*DRIFTBAND, *words, "--config", rig.config], capture_output=True, text=True)


def dying(last_ms):
    values = np.r_[np.random.default_rng(0).normal(80, 0.5, 700), np.full(20, -9_999.0)].tolist()
    times = range(last_ms - 1_000 * len(values), last_ms, 1_000)
    return {"labels": [{"stream": s, "ts": t, "value": v} for t, v in zip(times, values, strict=True) for s in STREAMS]}


def prepare(kafka, folder, receiver):
    notify = {"notify__webhook": receiver.url, "notify__group_wait": "2s", "notify__settle": "1s"}
    return Rig(kafka, folder, (1, 1), forecast__model="last", alerts__kinds=["anomaly"], **notify)


def told(receiver):
    return {stream for post in receiver.posts if post["state"] == "firing" for stream in post["streams"]}


def endings(rig):
    return sorted((a["stream"], a["message"].split()[3]) for a in rig.read("alerts") if a["state"] == "resolved")


def test_commands_reach_every_worker_and_outlive_a_kill_and_a_resize(kafka, tmp_path):
    with Receiver() as receiver:
        rig = prepare(kafka, tmp_path, receiver)
        assert "no pipeline named" in tell(rig, "ack", "*").stderr
        rig.catch_up()
        assert "--for needs a duration" in tell(rig, "silence", "*", "--for", "2").stderr
        assert tell(rig, "silence", "boiler-*", "--for", "2h").returncode == 0
        rig.producer().produce(f"{rig.name}.commands", b"\xff not a command")
        rig.send(dying(time.time_ns() // 1_000_000))
        with rig.running("--workers", "2"):
            assert eventually(lambda: told(receiver)) == {"pump-1"}
            tell(rig, "ack", "boiler-1")
            tell(rig, "reset", "boiler-2")
            eventually(lambda: len(endings(rig)) == 4)
        with rig.running():
            eventually(lambda: "silenced until" in tell(rig, "status").stdout)
            assert told(receiver) == {"pump-1"}
            tell(rig, "silence", "boiler-*", "--for", "0s")
            eventually(lambda: told(receiver) == {"pump-1", "boiler-3"})
    assert endings(rig) == [("boiler-1", "as")] * 2 + [("boiler-2", "reset,")] * 2


def test_a_first_start_on_old_data_pages_only_for_a_stream_that_is_still_there(kafka, tmp_path):
    with Receiver() as receiver:
        rig = prepare(kafka, tmp_path, receiver)
        rig.send(dying(1_500_000_000_000))
        rig.send({"labels": [{"stream": "pump-1", "ts": time.time_ns() // 1_000_000, "value": -9_999.0}]})
        with rig.running():
            assert eventually(lambda: told(receiver)) == {"pump-1"}
        assert len(rig.read("alerts")) == 2 * len(STREAMS)


def test_commands_sent_while_it_was_down_are_there_for_its_first_batch(rig):
    rig.create("commands", 1)
    settings, sent = load_settings(rig.config), [Command("ack", "old"), Command("reset", "a"), Command("ack", "b")]
    for command in sent:
        send_command(settings, command)
    with closing(CommandReader(Clients(settings), commands_topic(settings), 1)) as reader:
        assert reader.read() == (sent[1:], 3)
        assert reader.read() == ([], 3)


def test_a_command_that_only_one_worker_had_obeyed_is_obeyed_once_by_all_after_a_resize(kafka, tmp_path):
    rig = Rig(kafka, tmp_path, (1, 1), forecast__model="last")

    def send(first, last):
        rig.send({"labels": traffic(first, last)["labels"]})

    send(0, 30)
    with rig.running("--workers", "2") as supervisor:
        rig.wait_for("intervals", 30 * 12)
        (second,) = [p for p in psutil.Process(supervisor.pid).children() if "--process-id 1" in " ".join(p.cmdline())]
        second.suspend()
        tell(rig, "reset", "*")
        rig.wait_for("rejects", 1)  # the waiting predictions of the first worker's streams
        send(30, 60)
        eventually(lambda: any(e["ts"] == START_MS + 60_000 for e in rig.read("intervals")))
    rig.catch_up()
    send(60, 90)
    rig.catch_up()
    warming = Counter(e["stream"] for e in rig.read("intervals") if e["status"] == "warmup")
    assert warming == {f"sensor-{n}": 2 * 19 for n in range(12)}  # at the start, and after the reset
