"""Sensors that fail, and sensors that only look as if they did, through the whole processor."""

import csv
import json

import numpy as np
import pytest

from driftband.formats.stored import decode, encode
from tests.monitors.feed import DAY, SECOND, START, firing, position
from tests.monitors.fleet import MINUTE, SENSORS, alerts_of, cycle, events, minutes, pages, processor, story

AT, AFTER = 2_000, np.arange(2_000)
# The readings after the fault, the cause of the first alert, and the most readings until it.
FAULTS = {
    "stuck": (lambda x: 0 * x + x[0], "stuck", 16),
    "spike": (lambda x: x + 50 * (AFTER == 0), "spike", 0),
    "small step": (lambda x: x + 1, "step", 30),
    "ramp": (lambda x: x + 0.005 * AFTER, "ramp", 250),
}
either_way = pytest.mark.parametrize("modelled", [False, True])


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(80, 0.5, size)


def run(readings, modelled=False, **table):
    return alerts_of(readings, np.full(len(readings), 80.0) if modelled else None, **table)


def anomalies(alerts):
    return [alert for alert in alerts if alert.kind == "anomaly"]


def at(alert):
    return position(alert, MINUTE)


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_found_in_time_and_named(fault):
    change, cause, most = FAULTS[fault]
    runs = (anomalies(run(np.r_[noise(AT, seed), change(noise(len(AFTER), 99 + seed))])) for seed in range(20))
    firsts = [next(alert for alert in alerts if at(alert) >= AT) for alerts in runs]
    assert all(at(alert) <= AT + most for alert in firsts)
    assert np.mean([alert.cause == cause for alert in firsts]) >= 0.7


def test_the_message_gives_the_reading_and_what_was_usual():
    readings = np.r_[noise(AT), 130.25]
    (alert,) = run(readings)
    assert alert.message.startswith("The reading jumped to 130.25; it is usually between 78.")
    usual = [alert.figures[f"usual_{side}"] for side in ("low", "high")]
    assert usual == pytest.approx([readings[:-1].min(), readings[:-1].max()], abs=0.2)


@either_way
@pytest.mark.parametrize("value", [80.123, 0.0, -9_999.0, 65_535.0])
def test_a_dead_reading_pages_each_time_and_stays_open_until_it_recovers(value, modelled):
    readings = noise(14_000)
    readings[2_000:4_500] = readings[11_000:13_500] = value
    alerts = run(readings, modelled)
    assert [at(page) // 100 for page in pages(anomalies(alerts))] == [20, 110]
    assert {at(alert) // 200 for alert in alerts if alert.state == "resolved"} == {4_500 // 200, 13_500 // 200}


def test_a_mended_sensor_raises_no_coverage_page_while_its_intervals_recover():
    predictions = np.tile(80 + 10 * np.sin(np.arange(6_000) * np.pi / 720)[:, None], 8)
    readings = predictions + noise(predictions.shape) - 80
    readings[AT:4_500] = 0
    alerts = processor(True).process(events("abcdefgh", minutes(6_000), readings, predictions)).alerts
    assert [page.kind for page in pages(alerts) if at(page) >= 4_500 or page.kind == "anomaly"] == ["anomaly"] * 8


def test_a_device_that_repeats_its_last_message_time_and_all_pages_until_it_recovers():
    rows = np.r_[:AT, np.full(500, AT), AT + 500 : AT + 600]
    assert story(alerts_of(noise(3_000)[rows], times=minutes(3_000)[rows])) == [
        ("anomaly", "stuck", severity, state) for state in ("firing", "resolved") for severity in ("warning", "page")
    ]


def test_readings_that_always_come_many_times_are_not_stuck():
    rows = np.arange(400).repeat(np.random.default_rng(0).integers(50, 150, 400))
    assert not anomalies(alerts_of(noise(400)[rows], times=minutes(400)[rows]))


@pytest.mark.parametrize("value", [0.0, -9_999.0])
def test_glitches_in_a_dead_reading_do_not_end_its_page(value):
    readings = np.r_[noise(AT), np.where(np.arange(6_000) % 700 == 699, 80.0, value)]
    assert [alert.state for alert in run(readings)] == ["firing", "firing"]


def test_a_setpoint_that_turns_into_an_error_code_pages():
    (page,) = pages(run(np.r_[np.full(AT, 21.0), np.full(2_000, -9_999.0)]))
    assert at(page) < AT + 10


def test_a_sensor_that_freezes_is_found_although_its_machine_often_rests():
    readings = noise(5_000) * cycle(5_000, 120, 120)
    readings[4_830:] = 80.2
    warning, page = (alert for alert in run(readings) if at(alert) > 4_000)
    assert warning.cause == page.cause == "stuck" and at(warning) < 4_860 and at(page) < 4_900


@pytest.mark.parametrize("model", ["last", "ar", "theta"])
@pytest.mark.parametrize("size", [8, 50, -10_079])
@pytest.mark.parametrize("swing", [0, 10])
def test_one_spike_warns_and_never_pages(model, size, swing):
    readings = noise(5_000) + swing * np.sin(np.arange(5_000) / 30)
    readings[3_000] += size
    alerts = run(readings, forecast={"model": model, "horizon": [1, 5]})
    assert [(alert.cause, at(alert)) for alert in firing(alerts) if at(alert) >= 3_000] == [("spike", 3_000)]
    assert not pages(alerts)


@either_way
@pytest.mark.parametrize(("shift", "scale", "length"), [(50, 1, 1), (5, 1, 150), (0, 4, 150), (5, 1, 700), (0, 4, 700)])
def test_a_rare_fault_is_never_learnt(shift, scale, length, modelled):
    starts, errors = np.array([2_000, 4_700, 7_000, 9_850, 12_100, 14_750, 17_300]), noise(19_000) - 80
    for start in starts:
        errors[start : start + length] = shift + scale * errors[start : start + length]
    alerts = run(80 + errors, modelled)
    told = np.array([at(alert) for alert in (firing(alerts) if length == 1 else pages(alerts))])
    assert all(((start <= told) & (told < start + 100)).any() for start in starts)


def test_a_fault_a_quarter_of_the_time_is_not_learnt():
    steps = np.arange(9_600)
    errors = (noise(len(steps)) - 80) * np.where(steps % 1_200 >= 900, 4, 1)
    alerts = alerts_of(80 + errors, np.full(len(steps), 80.0), START + steps * SECOND // 10)
    assert len([page for page in pages(alerts) if page.kind == "drift"]) == 8


def test_a_nightly_job_is_learnt():
    readings = noise(14 * 1_440) + 20 * cycle(14 * 1_440, 30, 1_410, first=600)
    alerts = run(readings)
    assert [position(page, DAY) for page in pages(alerts)] == [0, 1, 2] and position(alerts[-1], DAY) <= 3


@either_way
@pytest.mark.parametrize("idle_noise", [0.0, 0.05])
@pytest.mark.parametrize(("on", "off"), [(120, 120), (480, 960), (30, 300), (300, 30), (60, 1_380), (700, 700)])
def test_a_duty_cycle_pages_only_until_it_has_shown_itself(on, off, idle_noise, modelled):
    running = cycle(12_000, on, off)
    readings = 30 * running + np.where(running, 1, 2 * idle_noise) * (noise(12_000) - 80)
    alerts = alerts_of(readings, 30.0 * running if modelled else None)
    shown_by = {700: 800, 60: 3 * 1_440}.get(on, 0)
    assert all(at(page) < shown_by for page in pages(alerts)) and len(pages(alerts)) <= 1


@either_way
@pytest.mark.parametrize("kind", SENSORS)
def test_healthy_sensors_never_page_and_steady_ones_hardly_warn(kind, modelled):
    rng = np.random.default_rng(5)
    predictions, errors = np.array([SENSORS[kind](rng, 6_000) for _ in range(8)]).transpose(1, 2, 0)
    rows = events("abcdefgh", minutes(6_000), predictions + errors, predictions if modelled else None)
    alerts = firing(processor(modelled).process(rows).alerts)
    assert not pages(alerts)
    if kind in ("normal noise", "coarse", "sparse counts", "setpoint", "meter"):
        assert len(alerts) <= 2


def test_sensitivity_moves_warnings_and_not_pages():
    readings = np.r_[80 + np.random.default_rng(1).standard_t(4, 20_000), np.zeros(100)]
    dull, usual, keen = (run(readings, alerts={"anomaly_sensitivity": value}) for value in (0.3, 1, 3))
    assert len(dull) < len(usual) < len(keen)
    assert [len(pages(anomalies(alerts))) for alerts in (dull, usual, keen)] == [1, 1, 1]


def test_a_new_level_settles_and_is_watched_as_closely():
    readings = noise(6_000)
    readings[AT:] += 5
    readings[5_000] += 4
    alerts = anomalies(run(readings))
    assert [(alert.state, at(alert)) for alert in alerts if alert.severity == "warning"] == [
        ("firing", 2_000),
        ("resolved", 2_500),
        ("firing", 5_000),
        ("resolved", 5_032),
    ]
    assert "settled" in alerts[2].message


def test_a_day_without_its_rise_is_odd_for_the_hour():
    steps = np.arange(12 * 288)
    readings = noise(len(steps)) + 30 * cycle(len(steps), 144, 144, first=216) * (steps < 11 * 288)
    alerts = anomalies(firing(alerts_of(readings, times=START + 5 * MINUTE * steps)))
    assert position(alerts[-1], DAY) == 11
    assert alerts[-1].figures["usual_for_hour"] == pytest.approx(110, abs=1)


@pytest.mark.parametrize("row", [0, 50])
def test_a_stray_reading_at_the_start_does_not_blind(row):
    readings = np.r_[noise(AT), 86]
    readings[row] = -9_999
    assert [at(alert) for alert in run(readings)] == [AT]


@pytest.mark.parametrize("model", ["last", "ar"])
@pytest.mark.parametrize("mixed", [True, False])
def test_buffered_readings_among_live_ones_do_not_page(model, mixed):
    readings = noise(6_000) + np.arange(6_000) / 20
    middle = np.c_[4_000:5_000, 3_000:4_000].ravel() if mixed else np.r_[4_500:4_600, 3_000:4_500, 4_600:5_000]
    order = np.r_[:3_000, middle, 5_000:6_000]
    assert not pages(alerts_of(readings[order], times=minutes(6_000)[order], forecast={"model": model}))


@pytest.mark.parametrize("wild", [0, START + 70 * 365 * DAY])
@pytest.mark.parametrize("row", [0, 1, 500])
def test_one_wild_time_does_not_blind(row, wild):
    times = minutes(AT + 100)
    times[row] = wild
    assert [page.cause for page in pages(alerts_of(np.r_[noise(AT), np.zeros(100)], times=times))] == ["step"]


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_scale_changes_nothing(scale):
    readings = np.r_[noise(AT), noise(200) + 5, noise(500), np.full(100, 80.0)]
    assert story(anomalies(run(readings * scale))) == story(anomalies(run(readings))) != []


def test_wild_readings_give_finite_figures():
    wild = np.random.default_rng(3).choice([1e300, -1e300, 5e-324, 0.0, 80.0], 300).repeat(20)
    alerts = anomalies(run(np.r_[np.full(3, 1e300), noise(AT), wild], method={"name": "aci"}))
    assert alerts
    for alert in alerts:
        json.dumps(alert.figures, allow_nan=False)
        assert "inf" not in alert.message and "nan" not in alert.message


def test_batches_and_restarts_change_nothing():
    readings = noise((4_000, 3))
    readings[1_500:1_700, 0] += 5
    readings[2_000:2_900, 1] = 0
    readings[1_000:, 2] += np.arange(3_000) / 100
    rows = events("abc", minutes(4_000), readings)
    whole, pieces, running = processor().process(rows).alerts, [], processor()
    for cut in np.array_split(np.arange(len(rows)), 37):
        pieces += running.process(rows.take(cut)).alerts
        header, stored = decode(encode([running.header(), list(running.snapshot(running.slots()[::-1]))]), "a test")
        running = processor()
        running.restore_header(header)
        running.restore(stored[0], header)
    assert sorted(map(str, pieces)) == sorted(map(str, whole))
    assert {alert.cause for alert in whole} >= {"spike", "step", "ramp"}


@pytest.mark.parametrize("horizon", [1, "1s"])
@pytest.mark.parametrize("symbol", ["aig", "bac", "ibm"])
def test_ordinary_trades_do_not_page(public_data, symbol, horizon):
    with (public_data / f"ticks/{symbol}.csv").open() as file:
        times, prices = zip(*((int(r["timestamp"]), float(r["value"])) for r in csv.DictReader(file)), strict=True)
    assert not pages(alerts_of(prices, times=np.array(times) * 1_000_000, forecast={"horizon": horizon}))
