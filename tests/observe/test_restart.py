"""The live view of a real pipeline on real Kafka, through a freeze, a kill and a change in the number of workers."""

import contextlib
import re
import signal
import subprocess
import sys
import uuid

from confluent_kafka import Consumer, TopicPartition
from playwright.sync_api import expect

from tests.observe.samples import eventually, get, two_free_ports
from tests.observe.test_running import STREAMS, send_a_breakdown


@contextlib.contextmanager
def running(config, workers):
    with subprocess.Popen([sys.executable, "-m", "driftband", "run", "--config", config, "--workers", workers]) as run:
        try:
            yield run
        finally:
            run.kill()


def test_the_page_tells_of_a_freeze_and_keeps_an_alerts_chart_through_a_kill(page, kafka, tmp_path):
    name, config, port = f"restart-{uuid.uuid4().hex}", tmp_path / "driftband.toml", two_free_ports()
    roles = ("predictions", "labels", "intervals", "outcomes", "alerts", "rejects")
    topics = "".join(f'topics.{role} = "{name}.{role}"\n' for role in roles)
    config.write_text(f'name = "{name}"\nkafka.brokers = "{kafka}"\nhttp.port = {port}\n{topics}')
    send_a_breakdown(kafka, name)
    url, labels = f"http://127.0.0.1:{port}", "charts.series.label.slice(550, 600)"
    scores = page.locator("#series td:not(:first-child)")

    with (
        running(config, "1") as run,
        contextlib.closing(Consumer({"bootstrap.servers": kafka, "group.id": name})) as peek,
    ):
        eventually(lambda: get(f"{url}/readyz")[0] == 200, seconds=240)
        page.goto(f"{url}#stream=pump-3")
        expect(page.locator("#sampling")).to_contain_text("in 641 labels")
        before, figures = page.evaluate(labels), scores.all_inner_texts()
        stored = set()
        peek.assign([TopicPartition(f"{name}.history", 0, 0)])
        eventually(
            lambda: stored.update(message.key() for message in peek.consume(99, 0.2)) or len(stored) == len(STREAMS)
        )

        run.send_signal(signal.SIGSTOP)
        expect(page.locator("#problem")).to_contain_text("does not answer")
        expect(page.locator("#subtitle")).not_to_contain_text("running")
        run.send_signal(signal.SIGCONT)
        expect(page.locator("#problem")).to_be_hidden()

    with running(config, "2"):
        expect(page.locator("#sampling")).to_contain_text("before the last restart", timeout=240_000)
        expect(page.locator("#problem")).to_be_hidden()
        expect(page.locator("#alerts")).to_contain_text("still open")
        assert set(before) < set(page.evaluate("charts.series.label"))
        assert scores.all_inner_texts() == figures
        eventually(lambda: all(re.search(r'"gaps":\[\d', get(f"{url}/api/stream?name={s}")[1]) for s in STREAMS))
