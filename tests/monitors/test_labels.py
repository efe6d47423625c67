import numpy as np
import pytest
from pydantic import ValidationError

from driftband.operators.monitors import LabelMonitor
from driftband.operators.monitors.incidents import EVICTED
from driftband.schemas.batches import Clock
from driftband.schemas.settings.alerts import AlertSettings
from tests.monitors.feed import DAY, HOUR, SECOND, START, firing, position

MARKET = [
    {"start": "16:00", "end": "09:30", "timezone": "America/New_York"},
    {"days": ["sat", "sun"], "timezone": "America/New_York"},
    {"dates": ["2024-03-29"], "timezone": "America/New_York"},
]


def watcher(streams=1, **settings):
    monitor = LabelMonitor([AlertSettings(**settings)], [False])
    monitor.open(np.arange(streams))
    return monitor


def restarted(old, streams=1, **settings):
    monitor, slots = watcher(streams, **settings), np.arange(streams)
    monitor.set_clock(old.clock())
    monitor.restore(slots, old.snapshot(slots), old.clock())
    return monitor


def records(predicted=(), labelled=(), unmatched=()):
    """Times in seconds from START become rows in time order, labels first."""
    ts = START + (np.concatenate([labelled, unmatched, predicted]) * SECOND).astype(np.int64)
    kind = np.repeat([0, 1, 2], [len(labelled), len(unmatched), len(predicted)])
    order = np.argsort(ts, kind="stable")
    return np.zeros(len(ts), np.int32), ts[order], kind[order] < 2, kind[order] == 0


def replay(monitor, rows, clock=None):
    return monitor.observe(*rows, clock, str)


def tick(monitor, seconds, **clock):
    return [
        alert
        for second in seconds
        for alert in replay(monitor, records(), Clock(START + int(second) * SECOND, **{"live": True} | clock))
    ]


def live(monitor, rows, ticks, arrivals=None):
    """Deliver each row at the first tick after it arrives."""
    walls = START + np.asarray(ticks, np.int64) * SECOND
    ends = np.searchsorted(rows[1] if arrivals is None else arrivals, walls, "right")
    return [
        alert
        for wall, begin, end in zip(walls.tolist(), [0, *ends], ends, strict=False)
        for alert in replay(monitor, [column[begin:end] for column in rows], Clock(wall, True))
    ]


def steady(first, last):
    return records(np.arange(first, last), np.arange(first, last) + 1)


def story(alerts):
    return [(alert.state, alert.severity, alert.cause) for alert in alerts]


def test_labels_stop_while_predictions_go_on_in_a_replay():
    alerts = replay(watcher(), records(np.arange(3000), np.r_[1:1000, 2000:3000]))
    assert story(alerts) == [
        (state, severity, "stopped") for state in ("firing", "resolved") for severity in ("warning", "page")
    ]
    assert [position(alert) for alert in alerts] == pytest.approx([1029, 1599, 2000, 2000], abs=2)
    assert alerts[0].since == (START + 999 * SECOND) // 1_000_000
    assert alerts[0].figures["usual_gap_seconds"] == pytest.approx(1)


def test_total_silence_fires_from_the_clock_alone_and_resolves():
    monitor = watcher()
    assert not live(monitor, steady(0, 100), range(101))
    (alert,) = tick(monitor, range(101, 200))
    assert position(alert) == 130
    assert "predictions have stopped too" in alert.message
    (ending,) = live(monitor, steady(200, 300), range(200, 301))
    assert (ending.state, ending.alert_id) == ("resolved", alert.alert_id)


def test_a_few_seconds_of_traffic_show_a_rhythm():
    monitor, times = watcher(), np.arange(60) / 20
    assert story(live(monitor, records(times, times), range(60))) == [("firing", "warning", "stopped")]


@pytest.mark.parametrize("labels_first", [False, True])
def test_one_topic_read_ahead_of_the_other_is_quiet_while_live(labels_first):
    monitor, second = watcher(), np.repeat([False, True], 20)
    for poll in range(300):
        ts = START + np.tile(np.arange(20 * poll, 20 * poll + 20), 2) * 60 * SECOND
        clock = Clock(START + poll * SECOND // 10, live=poll % 3 == 0)
        assert not replay(monitor, (np.zeros(40, np.int32), ts, second ^ labels_first, second), clock)


def test_a_backlog_reports_what_a_replay_does():
    rows = records(np.arange(3000), np.r_[1:1000, 2000:3000])
    assert replay(watcher(), rows, Clock(START + DAY, False)) == replay(watcher(), rows) != []


def test_a_backlog_and_a_restart_are_not_silence():
    monitor = watcher()
    replay(monitor, steady(0, 100), Clock(START + DAY, False))
    assert not tick(monitor, range(86_400, 90_000, 10), live=False)
    assert not tick(monitor, range(90_000, 90_010))
    monitor = restarted(monitor)
    assert not tick(monitor, [200_000], resumed=True)
    (alert,) = tick(monitor, range(200_001, 200_100))
    assert position(alert) == 200_021


def test_an_alert_keeps_its_id_across_a_restart_with_other_settings():
    monitor = watcher()
    (alert,) = replay(monitor, records(np.arange(200), np.arange(1, 100)))
    monitor = restarted(monitor, min_silence="45s")
    assert monitor.open_alerts() == [alert]
    assert [(a.state, a.alert_id) for a in replay(monitor, steady(200, 300))] == [("resolved", alert.alert_id)]


def test_switching_the_kind_off_resolves_and_stays_quiet():
    monitor = watcher()
    replay(monitor, records(np.arange(200), np.arange(1, 100)))
    monitor = restarted(monitor, kinds=["drift"])
    assert [alert.state for alert in tick(monitor, range(200, 2000, 10))] == ["resolved"]


@pytest.mark.parametrize("delay", [1, 600, 20_000])
@pytest.mark.parametrize("share", [1, 0.1, 0.01])
def test_slow_or_sampled_labels_are_quiet(delay, share):
    rng = np.random.default_rng(delay)
    times = np.arange(50_000)
    rows = records(times, times[(rng.random(len(times)) < share) & (times + delay < len(times))] + delay)
    assert not replay(watcher(), rows)
    assert not live(watcher(), rows, range(0, 50_000, 20))


def test_random_arrivals_are_quiet_from_the_first_label():
    rng = np.random.default_rng(0)
    fired = 0
    for _ in range(1000):
        labelled = np.cumsum(rng.exponential(600, 100))
        fired += len(firing(replay(watcher(), records(np.arange(0, labelled[-1], 60), labelled))))
    assert fired <= 3


def test_labels_delivered_hourly_are_quiet_until_a_delivery_fails():
    times = np.arange(0, 36_000, 10)
    slots, ts, is_label, matched = records(np.arange(0, 60_000, 10), times + 1)
    arrivals = np.where(is_label, START + ((ts - START) // HOUR + 1) * HOUR, ts)
    order = np.argsort(arrivals, kind="stable")
    rows = [column[order] for column in (slots, ts, is_label, matched)]
    alerts = live(watcher(), rows, range(0, 50_000, 10), arrivals[order])
    assert [position(alert) for alert in alerts] == pytest.approx([36_000 + 3 * 3600], abs=60)


def test_a_weekly_series_is_quiet_until_three_weeks_pass():
    weeks = np.arange(20) * 604_800
    alerts = live(watcher(), records(weeks, weeks + 604_800), range(0, 24 * 604_800, 43_200))
    assert [round(position(alert, 7 * DAY)) for alert in alerts] == [23]


def test_a_nightly_pause_is_learnt_but_a_rare_outage_is_not():
    minutes = np.arange(0, 10 * 86_400, 60)
    working = minutes[minutes % 86_400 < 8 * 3600]
    alerts = live(watcher(), records(working, working + 60), minutes)
    assert {position(alert, DAY) for alert in firing(alerts)} == {0, 1}
    outages = replay(watcher(), records(minutes, minutes[minutes % 86_400 < 86_000][1:]))
    assert len(firing(outages)) == 10


def test_a_closed_market_is_quiet_across_a_clock_change_and_a_holiday():
    days = np.arange("2024-03-04", "2024-04-06", dtype="datetime64[D]")
    days = days[np.is_busday(days, holidays=["2024-03-29"])]
    opens = (days - np.datetime64("2024-01-01")).astype(int) * 86_400
    opens += np.where(days < np.datetime64("2024-03-10"), 52_200, 48_600)
    trades = (opens[:, None] + np.arange(0, 23_400, 120)).ravel()
    ticks = range(trades[0], trades[-1] + 4 * 86_400, 240)
    alerts = live(watcher(quiet=MARKET), records(trades, trades + 1), ticks)
    monday_open = opens[-1] + 3 * 86_400
    assert [alert.severity for alert in alerts] == ["warning", "page"]
    assert 0 < position(alerts[0]) - monday_open < 1000


def test_predictions_that_reopen_before_their_slow_labels_are_quiet():
    times = np.r_[0:5000, 86_400:91_400]
    assert not replay(watcher(), records(times, times + 300))


def test_ids_that_never_join_are_told_quickly_and_never_page():
    (alert,) = replay(watcher(), records(np.arange(5000), unmatched=np.arange(5000) + 1))
    assert (alert.cause, position(alert)) == ("never_joined", 50)


def test_ids_that_never_join_in_one_burst_are_told_within_seconds():
    monitor = watcher()
    times = np.arange(200) / 1e4
    assert not replay(monitor, records(times, unmatched=times), Clock(START, True))
    assert story(tick(monitor, range(1, 7))) == [("firing", "warning", "never_joined")]


def test_labels_from_before_the_first_prediction_are_quiet():
    assert not replay(watcher(), records(np.arange(500, 600), np.arange(505, 600), np.arange(505)))


def test_labels_that_stop_matching_say_so():
    alerts = replay(watcher(), records(np.arange(500), np.arange(1, 300), np.arange(300, 500)))
    assert story(alerts) == [("firing", "warning", "unmatched")]


def test_a_fall_in_the_share_that_matches_fires_once_and_resolves():
    times = np.arange(1, 3000)
    lost = (times > 1000) & (times < 1500) & (times % 10 > 0)
    alerts = replay(watcher(), records(times - 1, times[~lost], times[lost]))
    assert story(alerts) == [("firing", "warning", "few_match"), ("resolved", "warning", "few_match")]
    assert alerts[0].figures["match_rate"] == pytest.approx(0.1, abs=0.03)


def test_more_readings_than_predictions_are_quiet():
    times = np.arange(1, 100_000)
    wanted = np.random.default_rng(0).random(len(times)) < 0.1
    assert not replay(watcher(), records(times[wanted] - 1, times[wanted], times[~wanted]))


@pytest.mark.parametrize("wild", [0, START + 200 * 365 * DAY])
@pytest.mark.parametrize("row", [0, 1, 2, 5, 300, 301])
def test_one_wild_time_neither_fires_nor_blinds(row, wild):
    rows = records(np.arange(700), np.arange(1, 500))
    rows[1][row] = wild
    assert [position(alert) for alert in replay(watcher(), rows)] == pytest.approx([529], abs=2)


def test_streams_seen_once_are_quiet_unless_a_longest_silence_is_set():
    for settings, expected in (({}, 0), ({"max_silence": "1h"}, 1)):
        assert len(live(watcher(**settings), records([0]), range(0, 5000, 100))) == expected


def test_eviction_resolves_and_frees_the_slot():
    monitor = watcher()
    (alert,) = replay(monitor, records(np.arange(200), np.arange(1, 100)))
    (ending,) = monitor.close(np.array([0]), START + DAY, EVICTED)
    assert (ending.state, ending.alert_id) == ("resolved", alert.alert_id)
    assert not tick(monitor, range(0, 10_000, 100))
    assert not monitor.open_alerts()


def test_batches_and_restarts_change_nothing():
    rng = np.random.default_rng(1)
    times = np.arange(6000)
    _, ts, is_label, matched = records(times, times[times % 2000 < 1000] + 1)
    rows = rng.integers(0, 3, len(ts)), ts, is_label, matched
    whole = replay(watcher(3), rows)
    monitor, pieces = watcher(3), []
    for cut in np.array_split(np.arange(len(ts)), 97):
        pieces += replay(monitor, [column[cut] for column in rows])
        monitor = restarted(monitor, 3)
    assert pieces == whole != []


@pytest.mark.parametrize(
    "hours", [{"timezone": "Mars/Olympus", "days": ["sat"]}, {}, {"start": "16:00+02:00"}, {"days": ["sabbath"]}]
)
def test_senseless_quiet_hours_are_refused(hours):
    with pytest.raises(ValidationError):
        AlertSettings(quiet=[hours])
