"""The report and the live view, in headless Chromium."""

import base64
import gzip
import json
import re
import shutil
from dataclasses import asdict

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from driftband.cli import main
from driftband.observe.report import Report
from driftband.schemas.batches import Totals
from driftband.schemas.columns import objects
from tests.conftest import lacking
from tests.observe.samples import FixedStreams, alert, fleet, outcomes, results, service_for, settings_in, stream_stats

MARKUP = '</script><img src=x onerror="document.title=1"> a+b&c=%20#{x}'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or lacking("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
    yield page
    page.close()
    assert not errors


def write(path, batches, names, alerts=(), covered=90):
    report = Report()
    for batch in batches:
        report.observe(results(batch, alerts=alerts, streams=len(names)))
        alerts = ()
    report.write(path / "report.html", stream_stats(names, covered), {"books": asdict(Totals())})
    return path / "report.html"


def unpacked(path):
    packed = re.search(r'type="text/plain">([^<]*)', path.read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def visible_seconds(page):
    return page.evaluate("charts.plots.map((plot) => (plot.scales.x.max - plot.scales.x.min) / 1000)")


def test_the_report_ranks_sorts_finds_and_zooms_offline(page, tmp_path):
    names, requests = ["fine", "low", "paged", MARKUP], []
    page.on("request", lambda request: requests.append(request.url))
    path = write(tmp_path, [fleet(names, range(1_000))], names, [alert("paged", 700)], covered=[95, 70, 90, 89])
    page.goto(path.as_uri())
    listed = page.locator("#rows td:first-child")
    expect(listed).to_have_text(["paged", "low", MARKUP, "fine"])
    expect(page.locator("#charts canvas")).to_have_count(3)
    expect(page.locator("#alerts")).to_contain_text("Errors have tripled.")

    page.click("#alerts button")
    assert visible_seconds(page) == pytest.approx([202] * 3)
    page.click("#reset")
    box = page.locator(".u-over").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 3 / 4, box["y"] + 50, steps=4)
    page.mouse.up()
    assert visible_seconds(page) == pytest.approx([505] * 3, rel=0.03)
    page.check("#errors")
    expect(page.locator("#charts h3").first).to_have_text("Label minus prediction")

    page.click("th >> text=Coverage")
    expect(listed).to_have_text(["low", MARKUP, "paged", "fine"])
    page.fill("#find", "SCRIPT")
    expect(listed).to_have_text([MARKUP])
    listed.click()
    expect(page.locator("#name")).to_have_text(MARKUP)
    expect(page.locator("#sampling")).to_contain_text("in 1,000 labels")
    assert page.locator("img").count() == 0
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]


def test_rolling_coverage_is_that_of_the_labels(page, tmp_path):
    batch = fleet(["a"], range(500))
    page.goto(write(tmp_path, [batch], ["a"]).as_uri())
    expect(page.locator("#charts h3").nth(1)).to_have_text("Coverage of the last 100 labels")
    expected = np.convolve(batch.covered, np.ones(100) / 100, "valid")
    assert page.evaluate("charts.plots[1].data[1]")[99:] == pytest.approx(expected)


def test_class_sets_unbounded_intervals_and_streams_without_labels(page, tmp_path):
    sets = outcomes(["sets"] * 2, [0, 1], [np.nan] * 2, classes=objects([["a"], ["a", "b"]]))
    sets.lower[:] = sets.upper[:] = np.nan
    unbounded = outcomes(["wide"], [0], [1e308])
    unbounded.lower[:], unbounded.upper[:] = -np.inf, np.inf
    url = write(tmp_path, [sets, unbounded], ["sets", "wide", "silent"]).as_uri()
    page.goto(f"{url}#stream=sets")
    expect(page.locator("#charts h3").last).to_have_text("Classes in the set")
    assert page.evaluate("charts.plots[1].data[1]") == [1, 2]
    page.click("text=wide")
    expect(page.locator("#charts canvas")).to_have_count(3)
    page.click("text=silent")
    expect(page.locator("#sampling")).to_contain_text("No outcome")


@pytest.mark.parametrize(("streams", "name_bytes"), [(1, 4), (10_000, 4), (11_000, 500)])
def test_a_large_report_is_small_and_keeps_each_worst_miss(page, tmp_path, streams, name_bytes):
    rng, steps = np.random.default_rng(1), 600_000 if streams == 1 else 10
    names = [f"{index}-{rng.bytes(name_bytes).hex()}" for index in range(streams)]
    batches = [fleet(names, range(n * steps, (n + 1) * steps), seed=n) for n in range(6)]
    path = write(tmp_path, batches, names)
    assert path.stat().st_size < 10_000_000

    labels, data = np.concatenate([batch.label for batch in batches]).reshape(-1, streams), unpacked(path)
    assert len(data["details"]) >= (streams if name_bytes == 4 else 2_000)
    for row, detail in zip(data["overview"]["streams"], data["details"], strict=True):
        own, (series,) = np.abs(labels[:, int(row["stream"].split("-")[0])]), detail["series"]
        assert (sum(series["outcomes"]), sum(series["misses"])) == (len(own), (own > 1.645).sum())
        assert not any(series["misses"]) or np.abs(series["label"]).max() == own.max()
    page.goto(f"{path.as_uri()}#stream={data['overview']['streams'][-1]['stream']}")
    expect(page.locator("#sampling")).to_contain_text("the worst miss of each stretch")


def test_the_live_view_follows_the_pipeline_and_says_when_it_is_gone(page, tmp_path):
    with service_for(settings_in(tmp_path)) as service:
        service.adopt(FixedStreams(["a", MARKUP]))
        service.observe(results(fleet(["a", MARKUP], range(50)), alerts=[alert(MARKUP, 40)]))
        page.goto(service.address.url)
        expect(page.locator("#name")).to_have_text(MARKUP)
        expect(page.locator("#alerts")).to_contain_text("still open")
        service.observe(results(fleet([MARKUP], range(50, 80)), alerts=[alert(MARKUP, 70, "resolved")]))
        expect(page.locator("#sampling")).to_contain_text("in 80 labels")
        expect(page.locator("#alerts")).to_contain_text("resolved 2026-01-01 00:01:10")
    expect(page.locator("#problem")).to_contain_text("does not answer")


def test_the_report_of_a_real_series(page, tmp_path, public_data):
    assert main(["replay", str(public_data / "nab/nyc_taxi.csv"), "--out", str(tmp_path)]) == 0
    page.goto((tmp_path / "report.html").as_uri())
    judged = [json.loads(line) for line in (tmp_path / "outcomes.jsonl").read_text().splitlines()]
    misses = sum(not outcome["covered"] for outcome in judged)
    expect(page.locator("#sampling")).to_contain_text(f"{misses:,} misses in {len(judged):,} labels")
