"""The live view, in headless Chromium."""

import contextlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect

from driftband.cli import main
from driftband.schemas.batches import Results
from driftband.schemas.commands import Command
from tests.observe.samples import Fed, FixedStreams, alert, get, results, sensor, service_for, settings_in

PREFIX = "/tools/driftband"


@pytest.fixture
def live(tmp_path):
    with service_for(settings := settings_in(tmp_path)) as service:
        fed, stop = Fed(service, settings), threading.Event()

        def turn():  # as an idle pipeline does
            while not stop.wait(0.5):
                service.observe(Results(fed.processor.totals()))

        threading.Thread(target=turn, daemon=True).start()
        yield fed
        stop.set()


class _Forward(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.flowing.wait()
        inside = self.path.startswith(PREFIX)
        status, body = get(self.server.target + (self.path.removeprefix(PREFIX) or "/")) if inside else (404, "")
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Driftband-Pipeline", "any")
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(live):
    """It serves the live view under a path, and holds all requests while `flowing` is clear."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forward) as server:
        server.target, server.flowing = live.url, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}{PREFIX}"
        server.flowing.set()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()


def test_an_empty_view_names_its_topics_and_then_follows_the_pipeline(page, live):
    page.goto(live.url)
    expect(page.locator("#notices")).to_contain_text("Waiting for predictions on the topic predictions")
    live.feed(sensor("a", 5))
    expect(page.locator("#latest")).to_contain_text("needs 14 more labels")
    expect(page.locator("#notices")).to_be_hidden()
    page.goto(f"{live.url}#stream=b")
    expect(page.locator("#sampling")).to_have_text("No stream has this name.")


@pytest.mark.parametrize("slash", ["", "/"])
def test_it_works_under_a_proxys_path(page, live, proxy, slash, capsys):
    live.feed(sensor("a", 119))
    page.goto(proxy.url + slash)
    expect(page.locator("#sampling")).to_contain_text("in 100 labels")
    assert page.url.startswith(f"{proxy.url}{slash}#stream=a")
    assert main(["status", "--url", proxy.url + slash]) == 0
    assert "119 predictions" in capsys.readouterr().out


def test_a_hung_pipeline_is_told_and_the_page_after_it_is_not_missed(page, live, proxy):
    live.feed(sensor("a", 600))
    page.clock.install()
    page.goto(proxy.url)
    expect(page.locator("#subtitle")).to_contain_text("running")
    expect(page.locator("#sampling")).to_contain_text("misses")
    proxy.flowing.clear()
    page.clock.run_for(25_000)
    expect(page.locator("#problem")).to_contain_text("does not answer. What is shown is from")
    expect(page.locator("#subtitle")).to_have_text(re.compile(r"^updated [2-5]\d s ago"))
    proxy.flowing.set()
    expect(page.locator("#problem")).to_be_hidden()
    live.service.observe(results(alerts=[alert("a", 35_000)]))
    expect(page.locator("#alerts")).to_contain_text("Errors have tripled.")


def test_silences_tags_and_an_alert_on_the_readings_are_shown(page, tmp_path):
    settings = settings_in(tmp_path, streams=[{"match": "pump*", "tags": {"team": "boilers"}}])
    spiked = sensor("pump", 900, noise=np.where(np.arange(900) < 880, 1, 300), model="m")
    with service_for(settings) as service:
        (live := Fed(service, settings)).feed(spiked, sensor("fan", 900, model="m"))
        live.processor.obey(Command("silence", "pu*", until=4_102_444_800_000), 0)
        page.goto(live.url)
        expect(page.locator("#notices")).to_contain_text("is silenced until 2100-01-01 00:00 UTC")
        expect(page.locator("#panel tbody tr", has_text="silenced")).to_have_text([re.compile("^pump")])
        expect(page.locator("#alerts li", has_text="anomaly")).to_have_text([re.compile("team: boilers")])


def test_a_wait_for_kafka_and_a_stop_are_told(page, tmp_path):
    with service_for(settings := settings_in(tmp_path)) as service:
        Fed(service, settings)
        service.on_wait("Kafka")
        page.goto(service.address.url)
        expect(page.locator("#problem")).to_contain_text("The pipeline is waiting for Kafka.")
    expect(page.locator("#problem")).to_contain_text("does not answer")


def test_a_refresh_goes_on_under_the_pointer_and_disturbs_nothing(page, live):
    live.feed(*(sensor(f"s{number:02}", 119, seed=number) for number in range(60)))
    page.goto(f"{live.url}#stream=s07")
    page.click(".layer.band")
    page.locator("#panel a", has_text="s40").focus()
    page.evaluate("byId('panel').scrollTop = 300")
    page.locator(".u-over").first.hover()
    live.feed(sensor("s07", 50, first=119), sensor("s40", 50, noise=np.linspace(1, 50, 50), first=119))
    expect(page.locator("#sampling")).to_contain_text("in 150 labels")
    expect(page.locator("#panel tbody tr").first).to_contain_text("s40")
    expect(page.locator(":focus")).to_have_text("s40")
    assert 300 <= page.evaluate("byId('panel').scrollTop") < 350  # the first row has grown
    assert not page.evaluate("charts.plots[0].series[2].show")
    assert 70 < page.evaluate("charts.index") < 100


def test_sorting_and_paging_reach_every_stream(page, tmp_path):
    names, listed = [f"s{number:03}" for number in range(700)], page.locator("#panel td:first-child")
    with contextlib.ExitStack() as stack:
        for process in (0, 1):
            service = stack.enter_context(service_for(settings_in(tmp_path), process, 2))
            service.adopt(FixedStreams(names[process::2]))
        page.goto(f"{service.address.url}#sort=-stream")
        expect(listed).to_have_text(names[:499:-1])
        page.click("#panel th >> text=Labels")
        for start in range(0, 700, 200):
            expect(listed).to_have_text(names[start : start + 200])
            if start < 600:
                page.click("text=Next")
        expect(page.locator("#listed")).to_have_text(re.compile("^601.700 of 700 streamsPrevious$"))
