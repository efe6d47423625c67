"""A real pipeline of two workers on real Kafka, as the person on call meets it."""

import contextlib
import json
import subprocess
import sys
import time
import uuid

import numpy as np
from confluent_kafka import Producer

from driftband.cli import main
from tests.observe.samples import Receiver, eventually, get

STREAMS = [f"pump-{number}" for number in range(24)]


def send_a_breakdown(kafka, name):
    producer, rng = Producer({"bootstrap.servers": kafka}), np.random.default_rng(0)
    start_ms = time.time_ns() // 1_000_000 - 660_000  # a breakdown long ago would page nobody
    for step in range(660):
        for stream in STREAMS:
            for side, late, value in (("predictions", 0, 0), ("labels", 500, rng.normal(0, 1 if step < 600 else 30))):
                event = {"id": step, "ts": start_ms + 1_000 * step + late, "value": value}
                producer.produce(f"{name}.{side}", json.dumps(event), stream)
    assert producer.flush(60) == 0


@contextlib.contextmanager
def running(config):
    with subprocess.Popen([sys.executable, "-m", "driftband", "run", "--config", config, "--workers", "2"]) as run:
        try:
            yield
            run.terminate()
            assert run.wait(120) == 0
        finally:
            run.kill()


def test_a_breakdown_pages_once_and_can_be_looked_at_and_outlives_a_restart(kafka, tmp_path, capsys):
    name, config = f"observe-{uuid.uuid4().hex}", tmp_path / "driftband.toml"
    send_a_breakdown(kafka, name)
    (producer := Producer({"bootstrap.servers": kafka})).produce(f"{name}.labels", "not JSON")
    assert producer.flush(60) == 0

    def caught_up():
        code, printed = (main(["status", "--config", str(config), "--json", "--limit", "50"]), capsys.readouterr().out)
        overview = json.loads(printed) if code == 0 else {"books": {}}
        return overview["books"].get("labels_matched") == 660 * 24 and not overview["missing"] and overview

    with Receiver() as receiver:
        roles = ("predictions", "labels", "intervals", "outcomes", "alerts", "rejects")
        config.write_text(
            f'name = "{name}"\nkafka.brokers = "{kafka}"\n'
            f'notify = {{webhook = "{receiver.url}", severity = "page", group_wait = "2s"}}\n'
            + "".join(f'topics.{role} = "{name}.{role}"\n' for role in roles)
        )
        with running(config):
            (page,) = eventually(lambda: list(receiver.posts), seconds=240)
            overview = eventually(caught_up)
            assert {row["stream"] for row in overview["streams"] if row["open"]} == set(STREAMS)
            view, _, stream = page["url"].partition("/#stream=")
            assert sum(json.loads(get(f"{view}/api/stream?name={stream}")[1])["series"][0]["outcomes"]) == 660
            eventually(lambda: get(f"{view}/readyz")[0] == 200)
            counters = [line for line in get(f"{view}/metrics")[1].splitlines() if "driftband_records_total{" in line]
            assert sum(float(line.split()[-1]) for line in counters) == 2 * 660 * 24
        with running(config):
            eventually(lambda: len(receiver.posts) == 2, seconds=240)
            assert all(row["open"] for row in eventually(caught_up)["streams"])
            (cause,) = eventually(lambda: eventually(caught_up)["reject_causes"])
            assert (cause["count"], cause["example"]["record"]) == (1, "not JSON")
        assert [(post["incident"], post["state"]) for post in receiver.posts] == [(page["incident"], "firing")] * 2
