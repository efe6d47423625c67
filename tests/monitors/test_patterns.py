"""Settings by stream pattern, and what people tell a pipeline."""

import numpy as np
import pytest

from driftband.dataflows.summary import Summary
from driftband.errors import UserError
from driftband.observe.alert_log import AlertLog
from driftband.observe.ranking import by_stream, ranked
from driftband.schemas.batches import Clock, Events
from driftband.schemas.commands import Command
from driftband.schemas.settings import parse_settings
from tests.monitors.feed import DAY, HOUR, START, firing, position
from tests.monitors.fleet import MINUTE, alerts_of, events, minutes, pages, processor, story


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(80, 0.5, shape)


def restarted(old, **table):
    new = processor(**table)
    new.restore_header(old.header())
    for piece in old.snapshot(old.slots()):
        new.restore(piece, old.header())
    return new


def feed(running, streams, readings, first=0, modelled=False):
    predictions = np.full(readings.shape, 80.0) if modelled else None
    return running.process(events(streams, minutes(len(readings), first), readings, predictions))


def test_a_pattern_has_its_own_alerts_and_tags():
    streams = [{"match": "boiler-*", "tags": {"team": "boilers"}}, {"match": "lab-*", "alerts": {"kinds": []}}]
    running, readings = processor(True, streams=streams), np.r_[noise(1_000, 3), np.zeros((100, 3))]
    alerts = feed(running, ["boiler-1", "lab-1", "pump"], readings, modelled=True).alerts
    assert {a.stream: a.tags for a in alerts} == {"boiler-1": {"team": "boilers"}, "pump": None}
    assert sorted(map(str, restarted(running, modelled=True, streams=streams).open_alerts())) == sorted(
        map(str, alerts)
    )


def test_a_pattern_has_its_own_forecaster_also_after_a_restart():
    streams = [
        {"match": "a", "forecast": {"model": "seasonal", "season": 3}},
        {"match": "b", "forecast": {"horizon": 2}},
    ]
    readings = np.tile(np.arange(30.0)[:, None], 3)
    running = processor(streams=streams)
    feed(running, "abc", readings[:20])
    outcomes = feed(restarted(running, streams=streams), "abc", readings[20:], first=20).outcomes
    lags = {(name, lag) for o in outcomes for name, lag in zip(o.stream.tolist(), o.label - o.value, strict=True)}
    assert lags == {("a", 3), ("b", 2), ("c", 1)}


def test_some_streams_may_be_forecast_while_others_have_a_model():
    running, readings = processor(True, streams=[{"match": "bare", "forecast": {}}]), np.arange(10.0)
    rows = Events.concat([events(["bare"], minutes(10), readings), events(["own"], minutes(10), readings, readings)])
    outcomes = running.process(rows).outcomes
    lags = {(name, lag) for o in outcomes for name, lag in zip(o.stream.tolist(), o.label - o.value, strict=True)}
    assert lags == {("bare", 1), ("own", 0)}


def test_a_pattern_has_its_own_quiet_hours_also_after_a_restart():
    streams = [{"match": "shop", "alerts": {"quiet": [{"start": "02:00", "end": "06:00"}]}}]
    running, alerts = processor(streams=streams), []
    for minute in range(600):
        rows = events(["shop", "plant"], minutes(1, minute), noise(2, seed=minute)) if minute < 120 else Events.empty()
        alerts += running.process(rows, Clock(START + minute * MINUTE, True)).alerts
        running = restarted(running, streams=streams) if minute == 200 else running
    assert [(a.stream, position(a, HOUR)) for a in pages(alerts)] == [("plant", 2), ("shop", 6)]


@pytest.mark.parametrize(
    "keys",
    [
        {"tags": {"stream": "x"}},
        {"tags": {"my team": "x"}},
        {"tags": {"team": ""}},
        {"alerts": {"kind": []}},
        {"forecast": {"model": "seasonal"}},
        {"forecast": {"horizon": "1s"}},
    ],
)
def test_senseless_keys_of_a_pattern_are_refused(keys):
    with pytest.raises(UserError):
        parse_settings({"forecast": {}, "streams": [{"match": "a", **keys}]})


def test_a_message_names_its_model_and_horizon():
    readings = 80 + (noise(2_000) - 80) * np.where(np.arange(2_000) // 100 == 15, 5, 1)
    drifts = [alert for alert in alerts_of(readings, forecast={"horizon": [1, 3]}) if alert.kind == "drift"]
    assert {(a.state, a.message[-13:]) for a in drifts} == {
        (state, f" (horizon {horizon}).") for state in ("firing", "resolved") for horizon in (1, 3)
    }


def test_a_warning_and_its_page_count_once():
    running, log, summary = processor(), AlertLog(), Summary()
    results = feed(running, "s", np.r_[noise(1_000), np.zeros(100)])
    warning, page = results.alerts
    assert page.escalates == warning.alert_id
    log.record(results.alerts)
    summary.observe(results)
    assert [counts for counts in log.open_counts() if counts[2]] == [("anomaly", "page", 1)]
    (row,) = ranked(running.stream_stats(), by_stream(log.entries()), 1)
    assert (row["alerts"], len(row["open"]), summary.as_dict()["alerts"]) == (1, 1, {"anomaly": 1})


@pytest.mark.parametrize("settings", [{}, {"max_silence": "2m"}])
@pytest.mark.parametrize("size", [7, 10_000])
def test_a_replay_notices_one_stream_falling_silent(settings, size):
    rows = events("abc", minutes(300), noise(300, 3))
    minute, running = (rows.ts - START) // MINUTE, processor(replaying=True, alerts=settings)
    rows = rows.take((np.array(rows.stream.tolist()) != "b") | (minute < 100) | (minute >= 200))
    alerts = [a for at in range(0, len(rows), size) for a in running.process(rows.take(slice(at, at + size))).alerts]
    first = 101 if settings else 102
    assert [(a.stream, a.cause, position(a, MINUTE)) for a in alerts] == [
        ("b", "stopped", m) for m in (first, 109, 200, 200)
    ]


@pytest.mark.parametrize("trouble", ["pause", "wild time", "stream by stream"])
def test_a_replay_takes_none_of_these_for_silence(trouble):
    rows = events("abc", minutes(300) + DAY * (np.arange(300) >= 150) * (trouble == "pause"), noise(300, 3))
    rows.ts[450] += 3_650 * DAY * (trouble == "wild time")
    if trouble == "stream by stream":
        rows = rows.take(np.argsort(rows.stream.tolist(), kind="stable"))
    assert not processor(replaying=True).process(rows).alerts


@pytest.mark.parametrize(("age", "severities"), [(HOUR, ["warning", "page"]), (700 * DAY, ["warning"])])
def test_a_stream_that_ended_long_before_a_first_start_does_not_page(age, severities):
    running, wall = processor(), START + 100 * MINUTE + age
    running.process(events("s", minutes(100), noise(100)), Clock(wall, False))
    alerts = [a for m in range(60) for a in running.process(Events.empty(), Clock(wall + m * MINUTE, True)).alerts]
    assert [alert.severity for alert in alerts] == severities


@pytest.mark.parametrize("broken", [noise(3_000) + 5, np.zeros(3_000), np.full(3_000, -9_999.0)])
def test_ack_resolves_with_a_reason_and_what_goes_on_is_quiet(broken):
    running, readings = processor(True), np.r_[noise(2_000), broken][:, None].repeat(2, 1)
    fired = feed(running, ["a-1", "b-1"], readings[:2_100], modelled=True).alerts
    ended = running.obey(Command("ack", "a-*"), START + 2_100 * MINUTE).alerts
    assert {a.alert_id for a in ended} == {a.alert_id for a in fired if a.stream == "a-1"} != set()
    assert {(a.state, a.message) for a in ended} == {("resolved", "This was acknowledged as the new normal.")}
    assert {alert.stream for alert in running.open_alerts()} == {"b-1"}
    assert not feed(restarted(running, modelled=True), ["a-1"], readings[2_100:, 0], 2_100, True).alerts


def test_a_sensor_that_was_acknowledged_dead_and_mended_pages_when_it_dies_again():
    running, dead = processor(), np.full(100, -9_999.0)
    feed(running, "s", np.r_[noise(2_000), dead])
    running.obey(Command("ack", "s"), START)
    alerts = feed(running, "s", np.r_[dead, noise(1_000), dead], first=2_100).alerts
    assert [(a.severity, position(a, MINUTE) // 100) for a in alerts] == [("warning", 32), ("page", 32)]


def test_an_acknowledged_silence_stays_quiet():
    running = processor()
    running.process(events("s", minutes(100), noise(100)))

    def wait(first):
        clocks = (Clock(START + minute * MINUTE, True) for minute in range(first, first + 100))
        return [alert for clock in clocks for alert in running.process(Events.empty(), clock).alerts]

    assert len(firing(wait(100))) == len(running.obey(Command("ack", "*"), START).alerts) == 2
    assert not wait(200)


def test_reset_forgets_a_stream_and_leaves_the_others():
    running = processor()
    feed(running, "ab", np.r_[noise(1_000, 2), np.zeros((100, 2))])
    ended = running.obey(Command("reset", "a"), START).alerts
    assert {(a.stream, a.state, "reset" in a.message) for a in ended} == {("a", "resolved", True)}
    later = feed(running, "a", 1_000 * noise(500), first=1_100)
    assert not later.alerts
    (fresh,) = feed(processor(), "a", 1_000 * noise(500), first=1_100).intervals
    assert later.intervals[0].upper.tolist() == fresh.upper.tolist()
    assert story(running.open_alerts()) == [
        ("anomaly", "spike", "warning", "firing"),
        ("anomaly", "step", "page", "firing"),
    ]
