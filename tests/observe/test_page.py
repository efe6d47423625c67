"""The report, in headless Chromium."""

import base64
import gzip
import itertools
import json
import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from driftband.cli import main
from driftband.dataflows.summary import Summary
from driftband.observe.report import Report
from tests.observe.samples import FixedStreams, alert, fleet, results, sensor, stream_stats

MARKUP = '</script><img src=x onerror="document.title=1"> a+b&c=%20#{x}'
LONG = "plant/north/hall-3/line-12/compressor-7/bearing/vibration/axis-"
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def write(path, batches, names, alerts=(), covered=90):
    report = Report(["made-up.csv"])
    for batch in batches:
        report.observe(results(batch, alerts=alerts, streams=len(names)))
        alerts = ()
    report.write(path / "report.html", stream_stats(names, covered), FixedStreams().inspector, Summary().as_dict())
    return path / "report.html"


def replay(folder, table, *flags):
    table.write_csv(folder / "table.csv")
    assert main(["replay", str(folder / "table.csv"), "--out", str(folder), *flags]) == 0
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two models at two levels. In the stream `pump`, the new one's errors grow fivefold and stay so."""
    folder, streams = tmp_path_factory.mktemp("models"), ("pump", f"{LONG}x", f"{LONG}y")
    old = pl.concat(sensor(stream, 1_500, seed=seed, model="old") for seed, stream in enumerate(streams))
    worse = np.random.default_rng(9).normal(0, [0.1] * 600 + [5] * 900 + [0.1] * 3_000)
    new = old.with_columns(model=pl.lit("new"), prediction=old["prediction"] + worse)
    replay(folder, pl.concat([old, new]), "--set", "level=[0.8, 0.95]", "--set", 'alerts.kinds=["drift"]')
    return folder


def unpacked(path):
    packed = re.search(r'type="text/plain">([^<]*)', path.read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def visible_seconds(page):
    return page.evaluate("charts.plots.map((plot) => (plot.scales.x.max - plot.scales.x.min) / 1000)")


def expect_zoom(page, seconds):
    script = "(s) => charts.plots.every(({scales: {x}}) => Math.abs((x.max - x.min) / 1000 / s - 1) < 0.03)"
    for _ in range(100):
        if page.evaluate(script, seconds):
            return
        page.wait_for_timeout(100)
    pytest.fail(f"the charts show {visible_seconds(page)} s, not {seconds}")


def naive_figures(outcomes):
    """Coverage, width, error, score and count, from the lines of outcomes.jsonl."""
    judged = [o for o in outcomes if o["status"] != "warmup"]
    outside = [max(o["lower"] - o["label"], o["label"] - o["upper"], 0) for o in judged]
    columns = [
        [o["covered"] for o in judged],
        [o["upper"] - o["lower"] for o in judged],
        [abs(o["label"] - o["value"]) for o in judged],
        [o["upper"] - o["lower"] + 2 * by / (1 - o["level"]) for o, by in zip(judged, outside, strict=True)],
    ]
    return [*np.mean(columns, axis=1), len(judged)]


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_figures_are_those_of_the_outcomes(page, models):
    outcomes, summary = lines_of(models / "outcomes.jsonl"), json.loads((models / "summary.json").read_text())
    page.goto(f"{(models / 'report.html').as_uri()}#tab=scores&stream=pump&model=old&level=0.95")
    expect(page.locator("#panel tbody tr")).to_have_count(4)
    expect(page.locator("#series tbody tr")).to_have_count(4)
    keys = ("coverage", "mean_width", "mean_error", "interval_score", "judged")
    for place, (level, model) in enumerate([(0.8, "new"), (0.8, "old"), (0.95, "new"), (0.95, "old")]):
        own = [o for o in outcomes if (o["level"], o["model"]) == (level, model)]
        assert [summary["breakdown"][place][key] for key in keys] == pytest.approx(naive_figures(own))
        for table, rows in (("#panel", own), ("#series", [o for o in own if o["stream"] == "pump"])):
            name, coverage, *rest = page.locator(f"{table} tbody tr").nth(place).locator("td").all_inner_texts()[:6]
            assert name.startswith(f"{model}, {level:.0%}")
            assert coverage == f"{naive_figures(rows)[0]:.1%}"
            assert [float(text.replace(",", "")) for text in rest] == pytest.approx(naive_figures(rows)[1:], rel=5e-3)
    for total in summary["levels"]:
        expected = naive_figures([o for o in outcomes if o["level"] == total["level"]])
        assert [total[key] for key in keys] == pytest.approx(expected)
        expect(page.locator("#totals")).to_contain_text(f"Coverage at {total['level']:.0%}{expected[0]:.1%}")

    def chosen(rows):
        return [row for row in rows if (row["stream"], row["model"], row["level"]) == ("pump", "old", 0.95)]

    covered = [o["covered"] for o in chosen(outcomes) if o["status"] != "warmup"]
    expect(page.locator("#sampling")).to_contain_text(f"{covered.count(False)} misses in {len(covered):,} labels")
    rolling = np.convolve(covered, np.ones(200) / 200, "valid")
    assert page.evaluate("charts.plots[1].data[1]")[-len(rolling) :] == pytest.approx(rolling)
    last = chosen(lines_of(models / "intervals.jsonl"))[-1]
    bounds = list(map(float, page.inner_text("#latest b").split(" to ")))
    assert bounds == pytest.approx([last["lower"], last["upper"]], abs=0.01)
    expect(page.locator("#subtitle")).to_have_text(re.compile(r"Report on table\.csv, written 20\d\d-"))


def test_an_alert_stays_with_its_series_and_says_that_it_settled(page, models):
    page.goto((models / "report.html").as_uri())
    expect(page.locator("#series [aria-current]")).to_contain_text("new, 80%")
    expect(page.locator("#alerts b").first).to_have_text("settled")
    expect(page.locator("#alerts")).to_contain_text("not returned but settled")
    expect(page.locator("#panel [aria-current]")).to_contain_text("settled")
    page.click("#series >> text=old, 80%")
    expect(page.locator("#alerts li")).to_have_count(0)
    page.locator("#others a").first.click()
    expect(page.locator("#series [aria-current]")).to_contain_text("new, 80%")


def test_a_link_holds_the_whole_view_and_back_undoes_each_step(page, browser, models):
    def view(page):
        page.wait_for_timeout(200)
        texts = [page.inner_text(part) for part in ("#name", "#series", "#panel", "#charts", "#readout")]
        drawn = page.evaluate("charts.plots[0].series.map((series) => series.show)")
        return texts, drawn, visible_seconds(page), page.input_value("#find")

    page.goto((models / "report.html").as_uri())
    expect(page.locator("#charts canvas")).to_have_count(3)
    views = [view(page)]
    for control in ("#panel >> text=axis-y", "#series >> text=old, 95%", "#in", "#errors", ".layer.band"):
        page.click(control)
        views.append(view(page))
    page.click("#panel th >> text=Stream")
    views.append(view(page))
    page.fill("#find", "axis ")
    expect(page.locator("#panel tbody tr")).to_have_count(2)
    views.append(view(page))
    assert all(one != other for one, other in itertools.pairwise(views))

    other = browser.new_page(viewport=page.viewport_size)
    other.goto(page.url)
    expect(other.locator("#charts canvas")).to_have_count(3)
    assert view(other) == views[-1]
    other.close()
    for earlier in reversed(views[:-1]):
        page.go_back()
        assert view(page) == earlier


def test_warm_up_is_not_coverage_and_says_what_it_needs(page, tmp_path):
    page.goto(replay(tmp_path, pl.DataFrame({"prediction": [1, 1, 1], "label": [1, 2, 900]})))
    expect(page.locator("#latest")).to_contain_text("needs 16 more labels")
    expect(page.locator("#sampling")).to_contain_text("No label has been judged. 3 labels in warm-up")
    assert page.evaluate("charts.plots[1].data[1]") == [None] * 3
    assert "100.0%" not in page.inner_text("#detail")

    page.goto("about:blank")
    page.goto(replay(tmp_path, pl.DataFrame({"prediction": 0.0, "label": [*np.sin(np.arange(19)), 900]})))
    expect(page.locator("#sampling")).to_contain_text("1 miss in 1 label.")
    assert page.evaluate("charts.plots[1].data[1]") == [None] * 19 + [0]


@pytest.mark.parametrize(("base", "wild"), [(20, 4_294_967_295), (123_456_382, 123_456_384.8)])
def test_the_keyboard_reads_exact_values(page, tmp_path, base, wild):
    labels = [*np.random.default_rng(0).normal(base, 0.3, 200), wild, base]
    page.goto(replay(tmp_path, pl.DataFrame({"prediction": float(base), "label": labels})))
    page.locator("#charts").press("End")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#readout")).to_contain_text("missed")
    found = re.search(r"label (\S+)\s+interval (\S+) to (\S+)", page.inner_text("#readout").replace(",", ""))
    outcome = lines_of(tmp_path / "outcomes.jsonl")[-2]
    assert list(map(float, found.groups())) == pytest.approx([wild, outcome["lower"], outcome["upper"]], abs=0.051)
    page.keyboard.press("+")
    expect_zoom(page, 0.102)


def test_a_file_without_times_has_no_dates(page, tmp_path):
    page.goto(replay(tmp_path, sensor("a", 700, np.where(np.arange(700) < 600, 1, 9)).drop("ts")))
    expect(page.locator("#alerts")).to_contain_text("since ts ")
    assert {"0", "200", "400"} <= set(page.evaluate("charts.plots[0].axes[0]._values"))
    assert "1970" not in page.inner_text("body") + (tmp_path / "alerts.jsonl").read_text()


def test_rejects_and_ids_that_never_meet_are_shown(page, tmp_path):
    for side, prefix in (("predictions", "order-"), ("labels", "")):
        lines = [json.dumps({"stream": "shop", "id": f"{prefix}{n}", "ts": 10**12 + n, "value": 1}) for n in range(9)]
        lines += [json.dumps({"stream": "till", "id": n, "ts": 10**12 + 9, "value": {"x": MARKUP}}) for n in range(2)]
        (tmp_path / f"{side}.jsonl").write_text("\n".join(lines))
    sides = [word for side in ("predictions", "labels") for word in (f"--{side}", str(tmp_path / f"{side}.jsonl"))]
    assert main(["replay", *sides, "--out", str(tmp_path)]) != 0
    page.goto((tmp_path / "report.html").as_uri())
    for place in ("#notices", "#unmatched"):
        expect(page.locator(place)).to_contain_text(
            re.compile('predictions: "shop" id "order-8".*labels: "shop" id "8"')
        )
    page.click("#totals a")
    expect(page.locator("#panel")).to_contain_text(re.compile("4 value: Input should be a number.*line 10.*onerror"))
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_a_phone_shows_it_all_and_zooms_by_touch(page, models):
    page.goto((models / "report.html").as_uri())
    page.locator("#panel a", has_text="axis-y").tap()
    expect(page.locator("#name")).to_have_text(f"{LONG}y")
    assert 0 <= page.locator("#name").bounding_box()["y"] < 100
    cut_off = "[document.documentElement, ...document.querySelectorAll('#panel, #series, #detail')]"
    assert page.evaluate(f"{cut_off}.map((part) => part.scrollWidth <= Math.min(part.clientWidth, 390))") == [True] * 4

    (chart := page.locator(".u-over").first).scroll_into_view_if_needed()
    box, session = chart.bounding_box(), page.context.new_cdp_session(page)
    for kind, share in (("touchStart", 0.25), ("touchMove", 0.5), ("touchMove", 0.75), ("touchEnd", None)):
        points = [{"x": box["x"] + share * box["width"], "y": box["y"] + 40}] if share else []
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect_zoom(page, 1_500 * 60 / 2)


def test_the_charts_follow_the_colour_scheme(page, models):
    page.goto((models / "report.html").as_uri())
    expect(page.locator("#charts canvas")).to_have_count(3)
    picture = "document.querySelector('canvas').toDataURL()"
    page.emulate_media(color_scheme="dark")
    page.wait_for_timeout(300)
    switched = page.evaluate(picture)
    page.reload()
    expect(page.locator("#readout")).to_contain_text("label")
    assert page.evaluate(picture) == switched


def test_the_report_ranks_sorts_finds_and_zooms_offline(page, tmp_path):
    names, requests = ["fine", "low", "paged", MARKUP], []
    page.on("request", lambda request: requests.append(request.url))
    path = write(tmp_path, [fleet(names, range(1_000))], names, [alert("paged", 700)], covered=[95, 70, 90, 89])
    page.goto(path.as_uri())
    listed = page.locator("#panel td:first-child")
    expect(listed).to_have_text(["paged", "low", MARKUP, "fine"])
    expect(page.locator("#alerts")).to_contain_text("Errors have tripled.")

    page.click("#alerts a")
    expect_zoom(page, 202)
    page.click("#reset")
    box = page.locator(".u-over").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 3 / 4, box["y"] + 50, steps=4)
    page.mouse.up()
    expect_zoom(page, 505)
    page.click("#errors")
    expect(page.locator("#charts h3").first).to_have_text("Label minus prediction")

    page.click("#panel th >> text=Coverage")
    expect(listed).to_have_text(["low", MARKUP, "paged", "fine"])
    page.fill("#find", " SCRIPT ")
    expect(listed).to_have_text([MARKUP])
    page.locator("#panel td").last.click()
    expect(page.locator("#name")).to_have_text(MARKUP)
    expect(page.locator("#sampling")).to_contain_text("in 1,000 labels")
    assert page.locator("img").count() == 0
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]

    page.goto(f"{path.as_uri()}#stream=pagde&sort=--x&from=9&to=x&tab=constructor&offset=-1")
    expect(page.locator("#sampling")).to_have_text("No stream has this name in this report.")
    expect(page.locator("#charts")).to_be_hidden()


def test_class_sets_have_a_rolling_size_and_a_latest_set(page, tmp_path):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([0.4] * 3, 400)
    probs = {f"probs.{name}": shares[:, column] for column, name in enumerate("abc")}
    page.goto(replay(tmp_path, pl.DataFrame(probs | {"label": [rng.choice([*"abc"], p=p) for p in shares]})))
    expect(page.locator("#charts h3").last).to_have_text("Mean set size of the last 100 labels")
    sizes = [len(outcome["classes"]) for outcome in lines_of(tmp_path / "outcomes.jsonl")]
    assert page.evaluate("charts.plots[2].data[1].at(-1)") == pytest.approx(np.mean(sizes[-100:]))
    expect(page.locator("#latest b")).to_have_text(
        f"{{{', '.join(lines_of(tmp_path / 'intervals.jsonl')[-1]['classes'])}}}"
    )


@pytest.mark.parametrize("shape", ["box", "ellipsoid"])
def test_joint_regions_have_the_coverage_of_their_outcomes(page, tmp_path, shape):
    table = pl.concat(sensor(f"{pump}/{field}", 600, seed=ord(field) + ord(pump)) for pump in "pq" for field in "abc")
    joint = f'joint={{over = "fields", shape = "{shape}", parts = ["a", "b", "c"]}}'
    page.goto(f"{replay(tmp_path, table, '--set', joint)}#stream=p/a")
    held = {}
    for outcome in lines_of(tmp_path / "outcomes.jsonl"):
        verdict = outcome["covered"] if shape == "box" else outcome.get("all_covered")
        if outcome["status"] != "warmup" and verdict is not None:
            region = outcome["stream"][0], outcome["ts"]
            held[region] = held.get(region, True) and verdict
    (level,) = json.loads((tmp_path / "summary.json").read_text())["levels"]
    assert (level["regions"], level["joint_coverage"]) == (len(held), pytest.approx(np.mean([*held.values()])))
    expect(page.locator("#totals")).to_contain_text(f"Joint at 90%{level['joint_coverage']:.1%}")
    own = [verdict for (pump, _), verdict in held.items() if pump == "p"]
    expect(page.locator("#joint")).to_contain_text(f"with p/b, p/c. {np.mean(own):.1%} of {len(own)} regions")
    page.click("#joint >> text=p/c")
    expect(page.locator("#name")).to_have_text("p/c")


def test_unbounded_intervals_and_streams_without_outcomes(page, tmp_path):
    unbounded = fleet(["wide"], [0])
    unbounded.label[:], unbounded.lower[:], unbounded.upper[:] = 1e308, -np.inf, np.inf
    page.goto(f"{write(tmp_path, [unbounded], ['wide', 'silent']).as_uri()}#stream=wide")
    expect(page.locator("#readout")).to_contain_text("interval unbounded")
    page.click("text=silent")
    expect(page.locator("#sampling")).to_contain_text("no prediction")


@pytest.mark.parametrize(("streams", "name_bytes"), [(1, 4), (10_000, 4), (11_000, 500)])
def test_a_large_report_is_small_and_keeps_each_spike(page, tmp_path, streams, name_bytes):
    rng, steps = np.random.default_rng(1), 600_000 if streams == 1 else 10
    names = [f"{index}-{rng.bytes(name_bytes).hex()}" for index in range(streams)]
    batches = [fleet(names, range(n * steps, (n + 1) * steps), seed=n) for n in range(6)]
    spikes = slice(3 * streams, 4 * streams)
    batches[2].label[spikes], batches[2].covered[spikes] = 9, False
    path = write(tmp_path, batches, names)
    assert path.stat().st_size < 10_000_000

    labels, data = np.concatenate([batch.label for batch in batches]).reshape(-1, streams), unpacked(path)
    assert len(data["details"]) >= (streams if name_bytes == 4 else 2_000)
    for row, detail in zip(data["overview"]["streams"], data["details"], strict=True):
        own, (series,) = np.abs(labels[:, int(row["stream"].split("-")[0])]), detail["series"]
        assert (sum(series["outcomes"]), sum(series["misses"])) == (len(own), (own > 1.645).sum())
        assert max(series["label"]) == 9
    page.goto(f"{path.as_uri()}#stream={data['overview']['streams'][-1]['stream']}")
    expect(page.locator("#sampling")).to_contain_text("an even sample")


def test_the_report_of_a_real_series(page, tmp_path, public_data):
    assert main(["replay", str(public_data / "nab/nyc_taxi.csv"), "--out", str(tmp_path)]) == 0
    page.goto((tmp_path / "report.html").as_uri())
    judged = [outcome for outcome in lines_of(tmp_path / "outcomes.jsonl") if outcome["status"] != "warmup"]
    misses = sum(not outcome["covered"] for outcome in judged)
    expect(page.locator("#sampling")).to_contain_text(f"{misses:,} misses in {len(judged):,} labels")
